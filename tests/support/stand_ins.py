"""Running the general kernels that stand in until the best ones are compiled."""

import contextlib

import _cgemm
import numpy as np


@contextlib.contextmanager
def only_stand_ins():
    _cgemm._only_stand_ins(True)
    try:
        yield
    finally:
        _cgemm._only_stand_ins(False)


def count(what):
    return _cgemm._compilations()[what]


def assert_same_bits(stand_in, best):
    """Only which NaN a NaN is may differ."""
    __tracebackhide__ = True
    assert (stand_in.dtype, stand_in.shape) == (best.dtype, best.shape)
    real = best.real.dtype if best.dtype.kind == "c" else best.dtype
    x, y = (np.ascontiguousarray(array).reshape(-1).view(real) for array in (stand_in, best))
    bits = f"u{real.itemsize}"
    with np.errstate(invalid="ignore"):
        differ = np.flatnonzero((x.view(bits) != y.view(bits)) & ((x == x) | (y == y)))
    assert differ.size == 0, f"at {differ} of {x.size} the stand-in gives {x[differ]}, not {y[differ]}"
