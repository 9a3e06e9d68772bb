"""Stencils, differences, scalings and selections: every fast method makes them as well as natively."""

import re

import numpy as np
import pytest
from support import draw, place

M, N = 72, 88
FAST_METHODS = pytest.mark.parametrize(
    ("method", "dtype"),
    [
        ("hopper_split", "float32"),
        ("hopper_split", "complex64"),
        ("portable_split", "float32"),
        ("portable_split", "complex64"),
        ("residues", "float64"),
        ("residues", "complex128"),
        ("slices", "int32"),
    ],
)


def banded(weights, k, rows=M):
    a = np.zeros((rows, k), np.result_type(*weights, float))
    for offset, weight in enumerate(weights):
        a[np.arange(rows), (7 * np.arange(rows) + offset) % k] = weight
    return a


def scattered(count, k, dtype):
    """Rows of 1 to `count` values, anywhere."""
    order = np.random.default_rng(3).random((M, k)).argsort(axis=1)
    return np.where(order <= np.arange(M)[:, None] % count, 5 * draw((M, k), dtype, "normal", 4), 0)


def short_lines(k, dtype):
    yield "difference", banded([1, -1], k)
    yield "doubling", banded([2], k)
    yield "selection", banded([1], k)
    yield "laplacian", banded([1, -2, 1], k)
    yield "longest", banded([1, -1] * 16, k)
    if np.dtype(dtype).kind != "i":
        yield "scaling", banded([1], k) * draw((M, 1), dtype, "normal", 5)
        yield "wide", banded([1e-9, 0.3, -1e-3], k)
        yield "scattered", scattered(32, k, dtype)


def far_from_zero(shape, dtype):
    values = np.random.default_rng(1).random((2, *shape))
    if np.dtype(dtype).kind == "c":
        return (1000 + values[0] + 1j * (values[1] - 1000)).astype(dtype)
    return ((1000 + values[0]) * (10_000 if np.dtype(dtype).kind == "i" else 1)).astype(dtype)


def fast_kernel(gpu, method, a, b, parts=False):
    names = gpu.explain(a, b).candidates
    found = [name for name in names if name.startswith(method) and ("parts" in name) == parts]
    return found[0] if found else pytest.skip(f"this GPU has no {method} kernel")


def assert_as_accurate_as_native(gpu, a, b, kernel, name, chosen=...):
    """Exact where one rounding would be, if the native kernel is; and with no larger error in any case."""
    wide = np.result_type(a, np.longdouble)
    exact = (a.astype(wide) @ b.astype(wide))[chosen]
    fast = gpu.gemm(a, b, kernel=kernel)[chosen]
    candidates = gpu.explain(a, b, precision="native").candidates
    native = next(x for x in candidates if re.fullmatch(r"portable_[a-z]+_\d+x\d+", x))
    native = gpu.gemm(a, b, precision="native", kernel=native)[chosen]
    if (native == exact).all():
        np.testing.assert_array_equal(fast, native, name)
    # Two native kernels may add in different orders, and so differ by chance.
    if np.linalg.norm(fast - exact) > 1.05 * np.linalg.norm(native - exact):
        others = (gpu.gemm(a, b, precision="native", kernel=other)[chosen] for other in candidates)
        assert any((fast == other).all() for other in others), f"{name} is worse, and no native kernel's bits"


@FAST_METHODS
@pytest.mark.parametrize("k", [*(pytest.param(k, marks=pytest.mark.small) for k in (256, 640)), 5120])
def test_short_lines_on_either_side(gpu, method, dtype, k):
    x = far_from_zero((k, N), dtype)
    for name, lines in short_lines(k, dtype):
        lines = lines.astype(dtype)
        for a, b in (lines, x), (x.T.copy(), lines.T.copy()):
            assert_as_accurate_as_native(gpu, a, b, fast_kernel(gpu, method, a, b), name)


@pytest.mark.small
@FAST_METHODS
def test_a_few_short_lines_among_full_ones(gpu, method, dtype):
    a, b = far_from_zero((M, 256), dtype), far_from_zero((256, N), dtype)
    a[5::20], b[:, 3::30] = banded([1, -1], 256, 4), banded([-1, 1], 256, 3).T
    chosen = np.zeros((M, N), bool)
    chosen[5::20] = chosen[:, 3::30] = True
    assert_as_accurate_as_native(gpu, a, b, fast_kernel(gpu, method, a, b), "few", chosen)


@pytest.mark.small
@pytest.mark.parametrize("method", ["hopper_split", "portable_split"])
def test_differences_across_parts_of_a_strided_batch(gpu, method):
    a = np.stack([banded([1, -1], 1024), banded([2] + [0] * 600 + [-2], 1024)]).astype(np.float32)
    a, b = place(a, "t", pad=1), place(far_from_zero((1024, N), "float32"), step=2, flip=[0])
    result = gpu.gemm(a, b, kernel=fast_kernel(gpu, method, a, b, parts=True))
    np.testing.assert_array_equal(result, a.astype(float) @ b.astype(float))


@pytest.mark.small
@pytest.mark.parametrize("method", ["hopper_split", "portable_split"])
def test_the_zeros_of_a_short_line_still_meet_infinities(gpu, method):
    a, b = banded([1, -1], 256).astype(np.float32), far_from_zero((256, N), "float32")
    b[200, 7], b[0, 70], a[9, 100] = np.inf, np.nan, np.inf
    gpu.check(a, b, bound="exact", kernel=fast_kernel(gpu, method, a, b))


@pytest.mark.small
def test_the_gram_matrix_of_short_lines(gpu):
    a = banded([1000.123, -1000.456, 3.3], 256, 200).astype(np.float32)
    assert_as_accurate_as_native(gpu, a, a.T, fast_kernel(gpu, "portable_split", a, a.T), "gram")


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_large_differences_are_exact_by_default(gpu, dtype):
    identity, x = np.eye(4096, dtype=dtype), far_from_zero((4096, 4096), dtype)
    np.testing.assert_array_equal(gpu.gemm(identity - np.roll(identity, 1, 1), x), x - np.roll(x, -1, 0))
    np.testing.assert_array_equal(gpu.gemm(2 * identity, x), 2 * x)
    np.testing.assert_array_equal(gpu.gemm(x, identity / 3), x * (identity[0, 0] / 3))
