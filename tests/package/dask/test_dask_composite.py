"""Dask arrays beside a Quantized, and in groups."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import draw
from support.quantized import draw_quantized, grouped_product

import cgemm

da = pytest.importorskip("dask.array")
SIZES = [3, 0, 5]


def test_a_quantized_is_expanded_in_chunks(monkeypatch):
    monkeypatch.setattr("cgemm._composite.lazy._CHUNK_ELEMENTS", 100)
    w, elements = draw_quantized((2, 11, 16), block=(3, 8), zeros="uint8", ordered=True)
    x = draw((9, 16), "float32", "whole")
    found = cgemm.gemm(da.from_array(x, (4, 6)), w.mT, c=1, epilogue="relu")
    assert isinstance(found, da.Array) and found.dtype == "float32" and found.numblocks == (2, 3, 2)
    assert_array_equal(found.compute(), np.maximum(x @ elements.mT + 1, 0))
    assert_array_equal((da.from_array(x[:, :11]) @ w).compute(), x[:, :11] @ elements)
    w, elements = draw_quantized((2, 7, 2, 16))
    found = da.from_array(x) @ w.mT
    assert found.chunks[:2] == ((1, 1), (3, 3, 1))
    assert_array_equal(found.compute(), x @ elements.mT)


def test_groups():
    w, elements = draw_quantized((3, 7, 16))
    x, bias = draw((9, 16), "float32", "whole"), draw((3, 1, 7), "float32", "whole")
    lazy, expected = da.from_array(x, 4), grouped_product(x, elements.mT, SIZES, bias)
    assert_array_equal(cgemm.gemm(lazy, w.mT, c=bias, group_sizes=SIZES).compute(), expected)
    found = cgemm.gemm(lazy, w.mT, c=bias, group_sizes=SIZES, epilogue=lambda d: (d.max(1), d.argmax(1)))
    assert_array_equal(da.compute(*found), [expected.max(1), expected.argmax(1)])
    found = cgemm.gemm(lazy.T, x[:, :7], c=bias, group_sizes=da.from_array(np.array(SIZES)))
    assert_array_equal(found.compute(), grouped_product(x.T, x[:, :7], SIZES, bias))
    with pytest.raises(TypeError, match="which group_sizes cuts"):
        cgemm.gemm(lazy, w.mT, group_sizes=SIZES, epilogue=lambda d: d.max(0))
    with pytest.raises(ValueError, match="adds up to more"):
        cgemm.gemm(lazy, w.mT, group_sizes=[9, 1, 0])


def test_a_reduction_counts_the_axis_of_the_groups():
    x, y = draw((4, 9), "float32", "whole"), draw((9, 4), "float32", "whole")
    lazy, c = da.from_array(x, 4), draw((3, 1, 4), "float32", "whole")
    for axis in 1, 2, (1, 2):
        found = cgemm.gemm(lazy, y, c=c, group_sizes=SIZES, epilogue=lambda d, axis=axis: d.sum(axis))
        assert_array_equal(found.compute(), grouped_product(x, y, SIZES, c).sum(axis))
    for axis in 0, None:
        with pytest.raises(TypeError, match="batch axis"):
            cgemm.gemm(lazy, y, group_sizes=SIZES, epilogue=lambda d, axis=axis: d.sum(axis))


def test_xarray_in_dask_is_read_as_in_any_other_call():
    xarray = pytest.importorskip("xarray")
    w, elements = draw_quantized((3, 7, 16))
    x = draw((9, 16), "float32", "whole")
    found = cgemm.gemm(xarray.DataArray(da.from_array(x, 4)), w.mT, group_sizes=SIZES)
    assert isinstance(found, np.ndarray)
    assert_array_equal(found, grouped_product(x, elements.mT, SIZES))
