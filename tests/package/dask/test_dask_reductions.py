"""Reductions of Dask arrays, whose blocks' results are merged."""

import numpy as np
import pytest
from support import draw
from support.backends import arrays_in
from support.reductions import assert_reduced, every_fold, topk

import cgemm

dask, da = pytest.importorskip("dask"), pytest.importorskip("dask.array")


def check(a, b, epilogue, *arguments):
    __tracebackhide__ = True
    lazy = cgemm.gemm(a, b, epilogue=epilogue, epilogue_args=arguments)
    found, a, b = dask.compute(lazy, a, b, scheduler="synchronous")
    for x, y in zip(arrays_in(lazy), arrays_in(found), strict=True):
        assert x.dtype == y.dtype
        assert x.shape == y.shape or np.isnan(x.shape).any()
    with np.errstate(invalid="ignore"):
        assert_reduced(found, epilogue, np.asarray(a @ b), *arguments)


@pytest.mark.parametrize("depth", [6, 3], ids=["whole sums", "sums in parts"])
@pytest.mark.parametrize("axis", [0, 1, None])
def test_ties_nan_and_ragged_chunks(axis, depth):
    a, b = draw((9, 6), "float32", "whole"), draw((6, 23), "float32", "whole", 1)
    for b[2, 17] in 1, np.nan:
        lazy = da.from_array(a, ((4, 5), depth)), da.from_array(b, (depth, (2, 9, 1, 5, 6)))
        for epilogue in every_fold(axis, 5, keepdims=depth == 3):
            check(*lazy, epilogue)


def test_batches_vectors_and_arguments():
    a, b = draw((4, 9, 6), "int64", "whole"), draw((6, 11), "int64", "whole", 1)
    lazy_a, lazy_b = da.from_array(a, (2, 5, 6)), da.from_array(b, (6, 4))
    check(lazy_a, lazy_b, lambda d, j: (topk(d * j, 3, 1), (d > j).mean(1)), np.arange(11))
    check(lazy_a, lazy_b, lambda d: (d.sum((1, 2)), d.min((1, 2), keepdims=True)))
    check(lazy_a, lazy_b[:, 0], every_fold(-1)[2])
    check(lazy_a[0, 0], lazy_b, every_fold(None)[0])
    check(lazy_a[0, 0], lazy_b[:, 0], every_fold(None)[0])


def test_chunks_of_unknown_size_some_empty():
    a, b = draw((30, 4), "float64", "whole"), draw((4, 5), "float64", "whole", 1)
    kept = da.from_array(a, (6, 4))[da.arange(30, chunks=6) % 17 < 5]
    for epilogue in every_fold(0, 7):
        check(kept, b, epilogue)
    with pytest.raises(ValueError, match="k is 11, but the axis has 10"):
        cgemm.gemm(kept, b, epilogue=lambda d: cgemm.topk(d, 11, 0))[0].compute()


def test_out_dtype_rounds_once():
    a, b = da.ones((2, 1), dtype="float32"), da.full((1, 40), 1 + 2.0**-10, dtype="float32", chunks=3)
    total, last = dask.compute(
        *cgemm.gemm(a, b, epilogue=lambda d: (d.sum(1), d.argmax(1)), out_dtype="float16")
    )
    np.testing.assert_array_equal(total, np.full(2, 40 * (1 + 2.0**-10), "float16"), strict=True)
    assert last.dtype == "int64"


def test_errors_come_before_any_work():
    a, b = da.ones((2, 3, 4), chunks=2), da.ones((4, 5), chunks=2)
    with pytest.raises(TypeError, match="batch axis"):
        cgemm.gemm(a, b, epilogue=lambda d: d.sum(0))
    with pytest.raises(ValueError, match="k is 6"):
        cgemm.gemm(a, b, epilogue=lambda d: cgemm.topk(d, 6))
