"""NumPy's and SciPy's products under `accelerate`, with every one forced through cgemm."""

import ctypes
import itertools
import warnings

import numpy as np
import pytest
from scipy.linalg import blas, cython_blas
from support import draw

import cgemm

BLAS_TYPES = ["float32", "float64", "complex64", "complex128"]


def whole(shape, dtype, seed=0):
    """Small whole numbers, whose products are exact in any order."""
    random = np.random.default_rng([seed, *shape])
    real, imaginary = random.integers(-3, 4, (2, *shape))
    return (real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(dtype)


def assert_taken_and_same(compute):
    expected = compute()
    with cgemm.accelerate() as acceleration:
        result = compute()
    assert acceleration.taken > 0 and acceleration.declined == 0, acceleration.report()
    assert type(result) is type(expected)
    assert result.strides == expected.strides
    np.testing.assert_array_equal(result, expected, strict=True)


PRODUCTS = {
    "operator": lambda a, b: a @ b,
    "method": lambda a, b: a.dot(b),
    "fortran": lambda a, b: np.dot(np.asfortranarray(a), np.asfortranarray(b)),
    "padded": lambda a, b: a[1:, 2:] @ b[2:, :-1],
    "out": lambda a, b: np.matmul(a, b, out=np.full((20, 20), np.nan, a.dtype).T[:9, :7]),
    "gram": lambda a, b: a @ a.T,
    "covariance": lambda a, b: np.dot(a.T, a),
    "tensordot": lambda a, b: np.tensordot(a.reshape(3, 3, 11), b, 1),
    "einsum": lambda a, b: np.einsum("ij,jk->ki", a, b, optimize=True),
    "subclass": lambda a, b: np.ma.dot(np.ma.array(a), b),
    "outer": lambda a, b: a[:, :1] @ b[:1],
}


@pytest.mark.parametrize("dtype", BLAS_TYPES)
@pytest.mark.parametrize("name", PRODUCTS)
def test_what_numpy_hands_to_blas(forced, name, dtype):
    assert_taken_and_same(lambda: PRODUCTS[name](whole((9, 11), dtype), whole((11, 7), dtype)))


@pytest.mark.parametrize("dtype", "?bBhHiIlLqQefdFD")
def test_matmuls_own_loops(forced, dtype):
    a, b = whole((2, 1, 9, 22), dtype)[..., ::-2], whole((3, 7, 11), dtype).mT
    assert_taken_and_same(lambda: a @ b)
    assert_taken_and_same(lambda: a[0, 0, 0] @ b)


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int32", "int64", "uint64"])
def test_integers_wrap_as_numpys_do(forced, dtype):
    limits = np.iinfo(dtype)
    a, b = np.random.default_rng(0).integers(limits.min, limits.max, (2, 40, 40), dtype)
    assert_taken_and_same(lambda: a @ b)


def test_other_types_are_not_touched(acceleration):
    for dtype in object, np.longdouble:
        assert (np.ones((3, 3), dtype) @ np.ones((3, 3), dtype) == 3).all()
    assert acceleration.taken + acceleration.declined == 0


def test_frames_and_labelled_arrays(forced):
    pandas, xarray = pytest.importorskip("pandas"), pytest.importorskip("xarray")
    a, b = whole((9, 11), "float64"), whole((11, 7), "float64")
    assert_taken_and_same(lambda: (pandas.DataFrame(a) @ pandas.DataFrame(b)).to_numpy())
    x, y = xarray.DataArray(a, dims=("i", "j")), xarray.DataArray(b, dims=("j", "k"))
    assert_taken_and_same(lambda: xarray.dot(x, y, optimize=True).values)


def coefficients(dtype):
    return (2 - 1j, 3j) if np.dtype(dtype).kind == "c" else (2, -3)


@pytest.mark.parametrize("dtype", BLAS_TYPES)
def test_scipys_gemm(forced, dtype):
    gemm, (alpha, beta) = blas.get_blas_funcs("gemm", dtype=dtype), coefficients(dtype)
    for a_form, b_form in itertools.product(range(3), repeat=2):
        a, b = whole((11, 9) if a_form else (9, 11), dtype), whole((70, 11) if b_form else (11, 70), dtype)
        for c, scale in (whole((9, 70), dtype), beta), (np.full((9, 70), np.nan, dtype), 0):
            assert_taken_and_same(lambda: gemm(alpha, a, b, scale, c, a_form, b_form))  # noqa: B023


@pytest.mark.parametrize("dtype", BLAS_TYPES)
def test_syrk_writes_one_triangle(forced, dtype):
    syrk, (alpha, beta) = blas.get_blas_funcs("syrk", dtype=dtype), coefficients(dtype)
    for transposed, lower in itertools.product(range(2), repeat=2):
        a = whole((11, 70) if transposed else (70, 11), dtype)
        for c, scale in (whole((70, 70), dtype), beta), (np.full((70, 70), np.nan, dtype), 0):
            assert_taken_and_same(lambda: syrk(alpha, a, scale, c, transposed, lower))  # noqa: B023


def cython_function(name):
    """As scikit-learn and Numba call it."""
    capsule, python = cython_blas.__pyx_capi__[name], ctypes.pythonapi
    name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", python))(capsule)
    read = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", python)
    )
    return ctypes.c_void_p(read(capsule, name))


def cython_dgemm(*arguments):
    kinds = {int: np.int32, float: np.float64, bytes: "S1", np.ndarray: None}
    arrays = [np.asarray(x, kinds[type(x)]) for x in arguments]
    ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 13)(cython_function("dgemm").value)(
        *(x.ctypes.data for x in arrays)
    )


def test_cythons_gemm_keeps_to_its_leading_dimensions(forced):
    def compute():
        a, b, c = (whole((12, 12), "float64", seed) for seed in range(3))
        cython_dgemm(b"t", b"n", 5, 6, 7, 2.0, a, 12, b, 12, 1.0, c, 12)
        return c

    assert_taken_and_same(compute)


def test_what_blas_refuses_is_left_to_it(acceleration):
    a, c = np.ones((12, 12)), np.ones((12, 12))
    cython_dgemm(b"n", b"n", 5, 6, 7, 1.0, a, 4, a, 12, 0.0, c, 12)
    cython_dgemm(b"x", b"n", 5, 6, 7, 1.0, a, 12, a, 12, 0.0, c, 12)
    assert (c == 1).all()
    assert (acceleration.taken, acceleration.declined) == (0, 2)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_only_declined_products_raise_floating_point_warnings(forced, dtype):
    a = np.full((4, 4), np.finfo(dtype).max)
    with pytest.warns(RuntimeWarning, match="overflow"):
        a @ a
    with cgemm.accelerate(), warnings.catch_warnings(action="error"):
        assert np.isposinf(a @ a).all()


def test_real_values_are_gemms(acceleration):
    a, b = draw((50, 300), "float32"), draw((300, 40), "float32")
    np.testing.assert_array_equal(a @ b, cgemm.gemm(a, b, device="cpu"))
