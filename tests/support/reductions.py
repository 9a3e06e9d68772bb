"""What a reduction must give: its function on the NumPy array of sums, with references of the tests' own."""

import warnings

import numpy as np
import scipy.special

import cgemm

from .backends import arrays_in
from .operands import operands


def topk(d, k, axis=-1, largest=True):
    if not isinstance(d, np.ndarray):
        return cgemm.topk(d, k, axis, largest)
    ranks = np.unique(d, return_inverse=True)[1].reshape(d.shape)  # All NaNs are one, and the largest.
    indices = np.argsort(-ranks if largest else ranks, axis, kind="stable").take(range(k), axis)
    return np.take_along_axis(d, indices, axis), indices


def logsumexp(d, axis=-1, keepdims=False):
    if not isinstance(d, np.ndarray):
        return cgemm.logsumexp(d, axis, keepdims)
    wide = scipy.special.logsumexp(d.astype("float64"), axis, keepdims=keepdims)
    return wide.astype(d.dtype if d.dtype.kind == "f" else "float64")


def every_fold(axis, k=3, keepdims=False):
    """Epilogues that between them use every reduction. Whole numbers make their sums exact."""
    along = {"axis": axis, "keepdims": keepdims}
    epilogues = [
        lambda d: (d.sum(**along), d.argmax(**along), np.min(d, **along), np.count_nonzero(d, **along)),
        lambda d: (logsumexp(d, **along), np.mean(d, **along), (d > 30).any(**along), np.argmin(d, **along)),
    ]
    if axis is None:
        return [*epilogues, lambda d: (d.max(**along), np.all(d > -30, **along))]
    return [
        *epilogues,
        lambda d: (topk(d, k, axis), topk(d, k, axis, False), d.max(**along), np.all(d > -30, **along)),
    ]


def structure_of(result):
    return tuple(map(structure_of, result)) if isinstance(result, tuple) else None


def assert_reduced(found, epilogue, sums, *arguments):
    """Floats may differ by the last rounding of a mean or a logarithm, and by nothing else."""
    __tracebackhide__ = True
    with warnings.catch_warnings(action="ignore"):  # Of empty axes, NaN and infinity.
        expected = epilogue(sums, *arguments)
    assert structure_of(found) == structure_of(expected)
    for number, (x, y) in enumerate(zip(arrays_in(found), arrays_in(expected), strict=True)):
        x, y, note = np.asarray(x), np.asarray(y), f"result {number} of sums of shape {sums.shape}"
        if y.dtype.kind in "fc" and (y != np.rint(y))[np.isfinite(y)].any():
            eps = np.finfo(y.dtype).eps
            np.testing.assert_allclose(x, y, 4 * eps, 4 * eps, err_msg=note, strict=True)
        else:
            np.testing.assert_array_equal(x, y, note, strict=True)


def check(route, a, b, epilogue, *arguments, c=None, **options):
    __tracebackhide__ = True
    wide = {"i": "int64", "u": "int64", "b": "int64", "c": a.dtype}.get(a.dtype.kind, "float32")
    wide = "float64" if a.dtype == "float64" else wide
    with np.errstate(invalid="ignore"):
        sums = np.asarray(a.astype(wide) @ b.astype(wide) + (0 if c is None else c))
    found = route.gemm(a, b, c=c, epilogue=epilogue, epilogue_args=arguments, **options)
    assert_reduced(found, epilogue, sums, *arguments)


def aligned(m, n, k, dtype="float32", **options):
    """Operands for which a GPU needs few kernels, whatever their sizes."""
    return operands(m, n, k, dtype, values="whole", align=16, **options)
