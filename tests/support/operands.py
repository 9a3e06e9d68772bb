"""Operands: seeded values, laid out in any way inside a buffer of sentinels."""

import numpy as np

from .dtypes import BOOL, COMPLEX, INTEGER, kind

SENTINEL = 0xFF  # A NaN in every float type, so that reading one spoils the result.
GUARD_BYTES = 256
LAYOUTS = ["nn", "nt", "tn", "tt"]


def draw(shape, dtype, values="normal", seed=0):
    """A C-order array of random values. `seed` may be a Generator.

    "whole" is small whole numbers that every type holds, whose sums are exact in any order. For floats,
    "normal" and "uniform" are those distributions; for integers, both span the type's whole range.
    """
    random, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if kind(dtype) == BOOL:
        return np.asarray(random.random(shape) < 0.3)
    if kind(dtype) == INTEGER and values != "whole":
        return np.asarray(random.integers(0, 2**64, shape, dtype=np.uint64)).astype(dtype)
    part = {
        "whole": lambda: random.integers(0 if dtype.kind == "u" else -4, 5, shape),
        "normal": lambda: random.standard_normal(shape),
        "uniform": lambda: random.random(shape),
    }[values]
    return np.asarray(part() + 1j * part() if kind(dtype) == COMPLEX else part()).astype(dtype)


def strided(array, strides, offset=0):
    """A copy of `array` with these strides, whose lowest byte lies `offset` bytes past an aligned address."""
    reaches = [stride * max(size - 1, 0) for size, stride in zip(array.shape, strides, strict=True)]
    below, above = -sum(min(reach, 0) for reach in reaches), sum(max(reach, 0) for reach in reaches)
    buffer = np.full(3 * GUARD_BYTES + offset + below + above + array.itemsize, SENTINEL, np.uint8)
    start = -buffer.ctypes.data % GUARD_BYTES + GUARD_BYTES + offset + below
    copy = np.ndarray(array.shape, array.dtype, buffer, start, strides)
    copy[...] = array
    return copy


def place(array, layout="n", *, align=1, pad=0, step=1, flip=(), offset=0):
    """A copy of `array` among sentinels.

    `layout` is "n" for C order, "t" for each matrix transposed, or "f" for Fortran order. Along the fastest
    axis, elements are `step` apart; its lines are lengthened to a multiple of `align` bytes, then by `pad`
    elements. The axes in `flip` run backwards, and the base is misaligned by `offset` bytes.
    """
    array = np.asarray(array)
    fastest_first = list(range(array.ndim))[:: 1 if layout == "f" else -1]
    if layout == "t":
        fastest_first[:2] = fastest_first[1::-1]
    strides, stride = [0] * array.ndim, step * array.itemsize
    for axis in fastest_first:
        strides[axis] = stride
        stride *= max(array.shape[axis], 1)
        if axis == fastest_first[0]:
            stride += -stride % align + pad * array.itemsize
    for axis in flip:
        strides[axis] *= -1
    return strided(array, strides, offset)


def operands(m, n, k, dtype, b_dtype=None, *, layout="nn", batch=(), values="normal", seed=0, **placement):
    """`a` and `b` of one product, drawn and placed."""
    random = np.random.default_rng(seed)
    a = draw((*batch, m, k), dtype, values, random)
    b = draw((*batch, k, n), dtype if b_dtype is None else b_dtype, values, random)
    return place(a, layout[0], **placement), place(b, layout[1], **placement)
