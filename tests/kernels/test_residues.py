"""float64 and complex128 by residues on the 8-bit tensor cores: the arithmetic, the promise and the guard."""

import math
import re

import _cgemm
import numpy as np
import pytest
from support import draw, operands, place, run_python
from support.hardware import HARDWARE
from support.mutants import mutant_environment

import cgemm

small = pytest.mark.small
DTYPES = pytest.mark.parametrize("dtype", ["float64", "complex128"])
M, N, K = 40, 52, 256


def forced(gpu, *arguments, **options):
    """The options that make this product go by residues."""
    candidates = gpu.explain(*arguments, **options).candidates
    return options | {"kernel": next(name for name in candidates if name.startswith("residues"))}


def whole_lines(lines):
    """The real and imaginary parts of the rows, scaled and rounded to Python's integers, and their shifts."""
    squares = (abs(lines) ** 2).sum(axis=1)
    shifts = np.array([math.floor(math.log2(35 * 2.0**104 / x) / 2) if x else 0 for x in squares])
    parts = (np.rint(np.ldexp(part, shifts[:, None])) for part in (lines.real, lines.imag))
    return *map(np.frompyfunc(int, 1, 1), parts), shifts


def by_whole_numbers(a, b):
    """The method's result, bit for bit: the exact product of the rounded lines, rounded in two steps."""
    (x, xi, row_shifts), (y, yi, column_shifts) = whole_lines(a), whole_lines(b.T)
    rounded = np.vectorize(lambda n: float((int(float(n >> 32)) << 32) + n % 2**32))
    sums = [x @ y.T - xi @ yi.T, x @ yi.T + xi @ y.T] if np.iscomplexobj(a) else [x @ y.T]
    parts = [np.ldexp(rounded(part), -row_shifts[:, None] - column_shifts) for part in sums]
    return parts[0] + 1j * parts[1] if np.iscomplexobj(a) else parts[0]


def powers(shape, most, seed):
    return np.exp2(np.random.default_rng(seed).uniform(-most, most, shape))


def ordinary(kind="normal", dtype="float64"):
    values = "uniform" if kind == "uniform" else "normal"
    a, b = draw((M, K), dtype, values, 1), draw((K, N), dtype, values, 2)
    if kind == "scaled_lines":
        a, b = a * powers(M, 300, 3)[:, None], b * powers(N, 300, 4)
    if kind == "zero_lines":
        a[::7], b[:, ::5] = 0, 0
    if kind == "log_normal":
        a, b = np.exp(a / 2), np.exp(b / 2)
    if kind == "cancelling":
        a[:, K // 2 :], b[K // 2 :] = a[:, : K // 2], -b[: K // 2] * (1 + 2.0**-40)
    if kind == "parallel":  # Sums of either sign that come as near as any can to the end of their range.
        a = a[0] / np.linalg.norm(a[0]) * np.sqrt(35 - 2.0 ** -np.arange(M)[:, None])
        b = np.resize(a.conj(), (N, K)).T.copy() * (-1) ** np.arange(N)
    if kind == "peaks":  # Scaled values on either side of 2^54.
        a, b = a / abs(a), b / abs(b)
        a[:, 0] *= 16 + np.arange(-M, M, 2) / 10
    return a, b


@small
@DTYPES
def test_ordinary_data_goes_by_residues_and_is_accurate(gpu, dtype):
    for kind in (
        "normal",
        "uniform",
        "scaled_lines",
        "zero_lines",
        "log_normal",
        "cancelling",
        "parallel",
        "peaks",
    ):
        a, b = ordinary(kind, dtype)
        result = gpu.check(a, b, bound=2, **forced(gpu, a, b))
        np.testing.assert_array_equal(result, by_whole_numbers(a, b), kind)


@small
@DTYPES
def test_whole_numbers_are_exact(gpu, dtype):
    a, b = (np.rint(x * 2.0**21) for x in ordinary("normal", dtype))
    gpu.check(a, b, bound="exact", **forced(gpu, a, b))


def uneven(kind, dtype="float64"):
    """Data whose spreads settle nothing."""
    a, b = ordinary("normal", dtype)
    if kind == "relu":
        a, b = a * (a.real > 0), b * (b.real > 0)
    if kind == "softmax":
        a = np.exp(2 * a) / abs(np.exp(2 * a)).sum(1, keepdims=True)
    if kind == "counts":
        a = np.floor(abs(a) ** 2).astype(dtype)
    if kind == "units":
        a = a * powers(K, 10, 3)
    if kind == "spikes":  # Lines that get more bits, and sums near the end of their range.
        a[:, 5], b = a[:, 5] / abs(a[:, 5]) * np.linspace(100, 800, M), b / abs(b)
    return a, b


def by_native_sums(gpu, a, b):
    """What the fallback would give."""
    kernels = gpu.explain(a, b, precision="native").candidates
    kernel = next(name for name in kernels if re.fullmatch(r"portable_[a-z]+_\d+x\d+(_triangle)?", name))
    return gpu.gemm(a, b, precision="native", kernel=kernel)


@small
@DTYPES
def test_uneven_data_is_admitted_on_appeal(gpu, dtype):
    for kind in "relu", "softmax", "counts", "units", "spikes":
        a, b = uneven(kind, dtype)
        for x, y in (a, b), (b.T.copy(), a.T.copy()):
            result = gpu.check(x, y, bound="typical", **forced(gpu, x, y))
            assert (result != by_native_sums(gpu, x, y)).mean() > 0.3, kind


@small
def test_an_appeal_covers_each_matrix_of_a_batch(gpu):
    a, b = uneven("relu")
    a, b = np.stack([a, a[::-1]]), b[:, :-1]
    assert (gpu.check(a, b, bound=4, **forced(gpu, a, b)) != by_native_sums(gpu, a, b)).any()
    a[1, -1, 7:9], b[7:9, -1] = 1e9, 0
    gpu.check(a, b, bound="typical", **forced(gpu, a, b))


def opposed_scales(a, b):
    scales = powers(K, 40, 5)
    return a * scales, b / scales[:, None], "classical"


def wide_log_normal(a, b):
    return (
        a * np.exp(10 * draw(a.shape, float, seed=6)),
        b * np.exp(10 * draw(b.shape, float, seed=7)),
        "classical",
    )


def one_outlier(a, b):
    a[-1, 7], b[7] = 1e9, 0
    return a, b, "classical"


def two_outliers(a, b):
    """They spoil one sum alone, which only the appeal finds."""
    a[-1, 7:9], b[7:9, -1] = 1e9, 0
    return a, b, "classical"


def subnormals(a, b):
    return a * 1e-315, b * 1e100, "classical"


def near_overflow(a, b):
    return a * 1e307, b * 1e-3, "classical"


def one_nan(a, b):
    a[-1, -1] = np.nan
    return a, b, "classical"


def infinities(a, b):
    b[70, 35], b[71, 35], b[5, 4], a[9, 5] = np.inf, -np.inf, np.inf, 0
    return a, b, "classical"


def one_hot_rows(a, b):
    """Beside magnitudes that are nearly all alike, which alone would raise no doubt."""
    b = np.sign(b)
    b[3] = 0.1
    return np.eye(M, K, dtype=a.dtype), b, "exact"


def identity_columns(a, b):
    return a, np.eye(K, N, dtype=b.dtype), "exact"


def large_whole_numbers(a, b):
    """Their spreads pass, and their sums fit the significand, but the rows would be halved."""
    a[:], b[:] = 0, 0
    a[:, :238], b[234:] = 13 * 2**47 + 1 + 2 * np.arange(M)[:, None], 1
    return a, b, "exact"


def large_whole_columns(a, b):
    a, b, bound = large_whole_numbers(a, b)
    return b.T.copy(), a.T.copy(), bound


HARD = {
    family.__name__: family
    for family in (
        *(
            opposed_scales,
            wide_log_normal,
            one_outlier,
            two_outliers,
            subnormals,
            near_overflow,
            one_nan,
            infinities,
        ),
        *(one_hot_rows, identity_columns, large_whole_numbers, large_whole_columns),
    )
}


def check_hard(gpu, name, dtype="float64"):
    a, b, bound = HARD[name](*ordinary("normal", dtype))
    gpu.check(a, b, bound=bound, **forced(gpu, a, b))


@small
@DTYPES
def test_hard_data_keeps_the_promise(gpu, dtype):
    for name in HARD if dtype == "float64" else list(HARD)[:8]:
        check_hard(gpu, name, dtype)


WITHOUT_GUARD = """
import support, test_residues
for name in test_residues.HARD:
    try:
        test_residues.check_hard(support.GPU(), name)
    except AssertionError:
        print(name)
"""


def test_all_the_hard_data_fails_without_the_guard(tmp_path):
    environment = mutant_environment(
        tmp_path,
        "kernels/emulation/verdict.cu",
        "*parameters.verdict = verdict",
        "*parameters.verdict = (Ruling){true, false}",
    )
    assert run_python("-c", WITHOUT_GUARD, **environment).split() == list(HARD)


@small
@pytest.mark.parametrize(
    ("count", "m", "n", "share"), [(1, 200, 135, 0.78), (3, 20, 24, 0.8), (2, 200, 24, 0.4)]
)
def test_panels_update_c_in_place_once(gpu, count, m, n, share):
    a, b = draw((count, m, K), "float64", seed=1), draw((count, K, n), "float64", seed=2)
    a, b = a * powers((count, m, 1), 9, 3), b * powers((count, 1, n), 9, 4)
    a, b, x = place(a, pad=1, flip=[1]), place(b, "t", step=2), draw((count, m, n), "float64")
    whole = gpu.explain(a, b, 2, 3, x, **forced(gpu, a, b, 2, 3, x, out=x)).workspace_bytes
    options = forced(gpu, a, b, 2, 3, x, out=x, memory_limit=int(share * whole))
    assert gpu.explain(a, b, 2, 3, x, **options).workspace_bytes <= options["memory_limit"]
    expected = 2 * by_whole_numbers(a[-1, -9:], b[-1]) + 3 * x[-1, -9:]
    np.testing.assert_array_equal(gpu.check(a, b, 2, 3, x, bound="typical", **options)[-1, -9:], expected)
    a[-1, 0, 0] = np.inf
    gpu.check(a, b, 2, 3, x, **options)


@small
@DTYPES
def test_a_gram_matrix_is_symmetric_whatever_the_guard_says(gpu, dtype):
    a = draw((150, K + 3), dtype) * powers(150, 9, 1)[:, None]
    for first in 1, 20, 1e30:
        a[0, 0] *= first
        result = gpu.check(a, a.T, bound="typical", **forced(gpu, a, a.T))
        np.testing.assert_array_equal(result, result.T)


@small
def test_mixed_types_with_conjugates_and_an_epilogue(gpu):
    a, b = operands(M + 1, N + 1, K + 9, "complex64", "float64", layout="tt", offset=1)
    bias = draw(N + 1, "float64")
    options = {
        "conj_a": True,
        "epilogue": lambda x, y: x.imag + y,
        "epilogue_args": (bias,),
        "out_dtype": "float64",
    }
    expected = by_whole_numbers(a.astype(complex).conj(), b).imag + bias
    np.testing.assert_array_equal(gpu.gemm(a, b, **forced(gpu, a, b, **options)), expected)


@DTYPES
def test_the_deepest_sums_of_like_residues(gpu, dtype):
    """Constant lines make every product of residues the same, so that none cancels."""
    a, b = (np.repeat(draw((16, 1), dtype, seed=seed), 2**16, axis=1) for seed in (1, 2))
    result = gpu.gemm(a, b.T, **forced(gpu, a, b.T))
    # Each value is rounded to about 46 bits, and all of them the same way.
    np.testing.assert_allclose(result, 2**16 * a[:, :1] * b[:, 0], rtol=2**8 * np.finfo(float).eps)


@pytest.mark.parametrize("is_gram", [False, True])
def test_residues_add_up_over_panels_of_the_depth(gpu, is_gram):
    a, b = operands(16, 16, 2**17 + 1000, "float64", layout="tn")
    b = a.T if is_gram else b
    result = gpu.check(a, b, bound="typical", **forced(gpu, a, b))
    np.testing.assert_array_equal(result[:1, :2], by_whole_numbers(a[:1], b[:, :2]))


@pytest.mark.gpu
@pytest.mark.parametrize("draw_name", ["randn", "rand"])
@DTYPES
def test_a_large_product_is_as_accurate_as_cublas(dtype, draw_name):
    torch = pytest.importorskip("torch")
    a, b = (getattr(torch, draw_name)(6144, 6144, dtype=getattr(torch, dtype), device="cuda") for _ in "ab")
    assert cgemm.explain(a, b).kernel.startswith("residues")
    ours, theirs = cgemm.gemm(a, b), a @ b
    assert ((ours - theirs).abs() <= 6144**0.5 * 2.0**-52 * (a.abs() @ b.abs())).all()
    rows, columns = a[::256].cpu().numpy(), b[:, ::256].cpu().numpy()
    exact = rows.astype(np.result_type(rows, np.longdouble)) @ columns
    ours, theirs = (result[::256, ::256].cpu().numpy() for result in (ours, theirs))
    np.testing.assert_array_equal(ours[:4, :4], by_whole_numbers(rows[:4], columns[:, :4]))
    assert np.linalg.norm(ours - exact) <= 1.25 * np.linalg.norm(theirs - exact)


def plan(model, m, n, k, **options):
    a, b = np.broadcast_to(0.0, (m, k)), np.broadcast_to(0.0, (k, n))
    return _cgemm._plan(HARDWARE[model], a, b, **options)


def test_residues_need_room_and_depth_and_permission():
    assert plan("h100", 8192, 8192, 8192)["kernel"].startswith("residues_hopper")
    assert plan("rtx4090", 2048, 2048, 256)["kernel"].startswith("residues_portable")
    for found in (
        plan("rtx4090", 2048, 2048, 255),
        plan("rtx4090", 1024, 1024, 1024, precision="native"),
        plan("rtx4090", 1024, 1024, 1024, memory_limit=1 << 20),
    ):
        assert not any(name.startswith("residues") for name, _ in found["candidates"])


@pytest.mark.parametrize("limit", [None, 2 << 30])
def test_panels_bound_the_workspace(limit):
    found = plan("h100", 16384, 16384, 16384, memory_limit=limit)
    assert found["kernel"].startswith("residues")
    assert found["workspace_bytes"] <= (limit or HARDWARE["h100"]["memory_bytes"] / 12)
