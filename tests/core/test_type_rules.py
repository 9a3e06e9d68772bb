"""Which type a result has, and which type its sums are made in."""

import itertools

import _cgemm
import ml_dtypes
import numpy as np
import pytest
from support import ALL_TYPES, result_type

import cgemm

NUMPY_TYPES = [name for name in ALL_TYPES if not hasattr(ml_dtypes, name)]


def ones(dtype, shape=(1, 1)):
    return np.ones(shape, dtype)


def test_every_pair_with_every_kind_of_scalar():
    for a, b, alpha in itertools.product(ALL_TYPES, ALL_TYPES, [None, True, 2, 2.0, 2j]):
        assert cgemm.gemm(ones(a), ones(b), alpha).dtype == result_type(a, b, alpha), (a, b, alpha)


def test_every_triple_of_numpys_types_whatever_beta_is():
    for a, b, c in itertools.product(NUMPY_TYPES, repeat=3):
        assert cgemm.gemm(ones(a), ones(b), None, False, ones(c)).dtype == np.result_type(a, b, c), (a, b, c)


@pytest.mark.parametrize(
    ("a", "b", "c", "expected"),
    [
        ("bfloat16", "int8", "uint8", "bfloat16"),
        ("bfloat16", "bfloat16", "float16", "float32"),
        ("bfloat16", "bfloat16", "int16", "float32"),
        ("bfloat16", "bfloat16", "float8_e5m2", "bfloat16"),
        ("int8", "int8", "float8_e4m3fn", "float16"),
        ("float8_e4m3fn", "float8_e5m2", "bfloat16", "float32"),
        ("float8_e4m3fn", "float8_e5m2", "complex64", "complex64"),
    ],
)
def test_triples_with_narrow_floats(a, b, c, expected):
    assert cgemm.gemm(ones(a), ones(b), c=ones(c)).dtype == expected


@pytest.mark.parametrize(
    "scalar", [np.float64(2), np.float16(2), np.longdouble(2), np.array(2.0), 2**63, np.uint64(2)]
)
def test_a_scalars_width_never_counts(scalar):
    result = cgemm.gemm(ones("float32"), ones("float32"), scalar)
    assert (result.dtype, result.item()) == ("float32", scalar)


def test_beta_counts_only_beside_c():
    x = ones("int8")
    assert cgemm.gemm(x, x, 3, 0.5j).dtype == "int8"
    assert cgemm.gemm(x, x, 3, 0.5, x).dtype == "float64"
    assert cgemm.gemm(x, x, 3, np.clongdouble(1j), x).tolist() == [[3 + 1j]]


@pytest.mark.parametrize("dtype", ["bool", "int8", "float16", "float32"])
@pytest.mark.parametrize("c", [True, 2, 2.5, 2j])
def test_a_python_number_as_c_promotes_as_in_numpy(dtype, c):
    x = ones(dtype)
    np.testing.assert_array_equal(cgemm.gemm(x, x, c=c), x @ x + c, strict=True)


@pytest.mark.parametrize("code", "lqLQ")
def test_long_long_stays_itself(code):
    assert cgemm.gemm(ones(code), ones(code)).dtype.char == code
    assert cgemm.gemm(ones("B"), ones("B"), out_dtype=code).dtype.char == code


@pytest.mark.parametrize(
    ("out_dtype", "expected"),
    [
        ("bfloat16", "bfloat16"),
        (ml_dtypes.float8_e5m2, "float8_e5m2"),
        (np.dtype("float16"), "float16"),
        (np.int16, "int16"),
        ("f8", "float64"),
        (complex, "complex128"),
    ],
)
def test_out_dtype_is_spelled_in_any_way(out_dtype, expected):
    result = cgemm.gemm(ones("float32", (1, 3)), ones("float32", (3, 1)), out_dtype=out_dtype)
    assert (result.dtype, result.item()) == (expected, 3)


@pytest.mark.parametrize(
    ("a", "b", "options", "sums"),
    [
        ("float16", "bfloat16", {}, "float32"),
        ("float16", "float16", {"out_dtype": "float64"}, "float64"),
        ("float64", "float32", {"out_dtype": "float16"}, "float64"),
        ("float32", "float32", {"c": ones("float64")}, "float64"),
        ("float32", "float32", {"alpha": 1j}, "float32"),
        ("float16", "int32", {}, "float64"),
        ("float16", "complex64", {"out_dtype": "complex128"}, "complex128"),
        ("int8", "uint8", {"alpha": 0.5}, "int64"),
        ("uint32", "uint64", {"alpha": 0.5}, "uint64"),
        ("int64", "uint64", {}, "float64"),
        ("int64", "uint64", {"out_dtype": "int64"}, "int64"),
    ],
)
def test_the_type_summed_in(a, b, options, sums):
    assert _cgemm._types(ones(a), ones(b), **options)[0] == sums


def test_integer_sums_wrap_only_in_a_narrow_result():
    x = np.full((1, 300), 100, np.int8)
    np.testing.assert_array_equal(cgemm.gemm(x, x.T), x @ x.T, strict=True)
    assert cgemm.gemm(x, x.T, out_dtype="int32").item() == 3_000_000
    assert cgemm.gemm(x, x.T, out=np.empty((1, 1), "int32")).item() == 3_000_000
    assert cgemm.gemm(x, x.T, 0.02, out_dtype="int8").item() == 127
    assert cgemm.gemm(x > 0, x.T > 0, 1).item() == 300


def test_scalars_use_all_64_bits():
    assert cgemm.gemm(ones("uint64"), ones("uint64"), 2**64 - 1).item() == 2**64 - 1
    assert cgemm.gemm(ones("int64"), ones("int64"), -(2**63)).item() == -(2**63)
    assert cgemm.gemm(ones("float64"), ones("float64"), 2**64 - 1).item() == 2.0**64
    assert cgemm.gemm(np.array([2**63], "uint64"), np.array([1], "uint64"), 0.5) == 2.0**62


def test_c_keeps_its_precision_beside_a_narrow_result():
    x = ones("float32")
    assert cgemm.gemm(x, x, c=np.array([-1 + 2.0**-40]), out_dtype="float32").item() == 2.0**-40


def test_out_of_a_lower_kind_is_allowed_on_request():
    out = np.empty((1, 1), "int16")
    assert cgemm.gemm(ones("float32"), ones("float32"), 2.5, out=out, out_dtype="int16").item() == 2
