"""The checks that every other test relies on accept right results and reject wrong ones."""

import numpy as np
import pytest
from support import ALL_TYPES, assert_product, draw, operands, place, result_type
from support.backends import Buffer, allocation_of


def numpy_product(a, b):
    dtype = result_type(a.dtype, b.dtype)
    wide = dtype if dtype.kind in "biuc" or dtype.itemsize >= 4 else np.float32
    return (a.astype(wide) @ b.astype(wide)).astype(dtype)


@pytest.mark.parametrize("dtype", ALL_TYPES)
def test_one_wrong_element_is_rejected(dtype):
    a, b = operands(9, 7, 33, dtype, layout="tn", pad=1)
    result = numpy_product(a, b)
    assert_product(result, a, b, bound="typical")
    result[4, 5] = not result[4, 5] if dtype == "bool" else result[4, 5] ^ 1 if "int" in dtype else 100
    with pytest.raises(AssertionError):
        assert_product(result, a, b)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64", "complex64", "complex128"])
@pytest.mark.parametrize("spoiled", [np.nan, np.inf])
def test_nan_and_infinity_pass_only_where_they_belong(dtype, spoiled):
    a, b = operands(3, 3, 5, dtype)
    finite = numpy_product(a, b)
    wrong = finite.copy()
    wrong[1, 1] = spoiled
    with pytest.raises(AssertionError, match="1 of 9"):
        assert_product(wrong, a, b)
    a[0, 0] = spoiled
    with np.errstate(invalid="ignore"):
        assert_product(numpy_product(a, b), a, b)
    with pytest.raises(AssertionError, match="3 of 9"):
        assert_product(finite, a, b)


@pytest.mark.parametrize(("dtype", "narrower"), [("float32", "float16"), ("float64", "float32")])
def test_a_narrower_sum_is_rejected(dtype, narrower):
    a, b = operands(8, 8, 64, dtype)
    with pytest.raises(AssertionError):
        assert_product(a.astype(narrower).astype(dtype) @ b, a, b)


def test_rounding_is_to_nearest_even_and_saturates():
    a, b = np.array([[1], [3], [5], [127], [-128]], np.int8), np.array([[1, 127]], np.int8)
    right = np.array([[0, 64], [2, 127], [2, 127], [64, 127], [-64, -128]], np.int8)
    assert_product(right, a, b, 0.5, bound="exact")
    right[2, 0] = 3
    with pytest.raises(AssertionError):
        assert_product(right, a, b, 0.5, bound="exact")


def test_placement_keeps_values():
    values = draw((2, 3, 5), "float32")
    placed = place(values, "t", align=16, pad=1, flip=(0,), offset=2)
    assert placed.strides == (-100, 4, 20)
    assert placed[-1].ctypes.data % 256 == 2
    np.testing.assert_array_equal(placed, values)


def test_a_write_beside_out_is_noticed():
    out = place(np.zeros((3, 3), np.float32), pad=1)
    buffer = Buffer(allocation_of(out))
    out[...] = 1
    buffer.settle(out)
    buffer.memory[buffer.offset_of(out) + 12] = 0
    with pytest.raises(AssertionError, match="outside out"):
        buffer.settle(out)
