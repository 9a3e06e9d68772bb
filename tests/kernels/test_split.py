"""float32 and complex64 as two float16 halves: the accuracy promise on every kind of input, and its guard."""

import _cgemm
import numpy as np
import pytest
from support import draw, run_python
from support.mutants import mutant_environment

M, N, K = 136, 144, 256


def scales(count, decades, seed):
    return (10.0 ** np.random.default_rng(seed).uniform(-decades, decades, count)).astype(np.float32)


def ordinary(kind, dtype="float32"):
    values = "uniform" if kind == "uniform" else "normal"
    a, b = draw((M, K), dtype, values, 1), draw((K, N), dtype, values, 2)
    if kind == "relu":
        a, b = np.maximum(a, 0), np.maximum(b, 0)
    if kind == "units":
        a, b = a * scales(K, 2, 3), b * scales(K, 2, 4)[:, None]
    if kind == "scaled_lines":
        a, b = a * scales(M, 12, 3)[:, None], b * scales(N, 12, 4)
    if kind == "extreme_lines":
        a[::3], b[:, ::2] = a[::3] * np.float32(1e30), b[:, ::2] * np.float32(1e-32)
    if kind == "zero_lines":
        a[::7], b[:, ::5] = 0, 0
    return a, b


def opposed_scales(a, b):
    """Every term counts, though most of each line is far below its largest value."""
    powers = np.exp2(np.linspace(-30, 30, K).round()).astype(np.float32)
    return a * powers, b / powers[:, None], "classical"


def one_lost_value(a, b):
    """Spoils one sum alone, which is repaired on the spot."""
    a[5, 7], b[:, 9], b[7, 9] = 1.2345678e-12, 0, 1.5
    return a, b, "classical"


def subnormals(a, b):
    return a * np.float32(1e-41), b * np.float32(1e30), "classical"


def near_overflow(a, b):
    """The largest values never meet."""
    a, b = a * np.float32(1e17), b * np.float32(1e17)
    a[:, :2], b[:2] = [1e24, 0], [[0], [1e24]]
    return a, b, "classical"


def near_underflow(a, b):
    return a * np.float32(1e-30), b * np.float32(1e-8), "classical"


def not_finite(a, b):
    a[3, 0], a[100, 200], b[70, 135], b[71, 135], b[5, 64], a[9, 5] = (
        np.nan,
        np.inf,
        np.inf,
        -np.inf,
        np.inf,
        0,
    )
    return a, b, "classical"


def one_hot_rows(a, b):
    return np.eye(K, dtype=a.dtype)[np.random.default_rng(5).integers(0, K, M)], b, "exact"


def identity_columns(a, b):
    return a, np.eye(K, N, dtype=b.dtype), "exact"


def large_whole_numbers(a, b):
    a, b = np.rint(a.real * 2).astype(a.dtype), np.rint(b.real * 2).astype(b.dtype)
    a[:, 0], b[0] = 2049 + 2 * np.arange(M), 2051 + 2 * np.arange(N)
    return a, b, "exact"


HARD = {
    family.__name__: family
    for family in (
        *(opposed_scales, one_lost_value, subnormals, near_overflow, near_underflow, not_finite),
        *(one_hot_rows, identity_columns, large_whole_numbers),
    )
}
FAMILIES = pytest.mark.parametrize("family", ["hopper", "portable"])


def split_kernel(family, variant="64x64"):
    generation = _cgemm._hardware(0)["generation"]
    if generation < 80 or (family == "hopper" and generation != 90):
        pytest.skip(f"this GPU has no such {family} kernel")
    return f"{family}_split_{variant}"


def check_hard(gpu, family, name, dtype="float32"):
    a, b, bound = HARD[name](*ordinary("normal", dtype))
    gpu.check(a, b, bound=bound, kernel=split_kernel(family))


@pytest.mark.small
@FAMILIES
def test_ordinary_data_is_accurate_and_stays_split(gpu, family):
    for kind in "normal", "uniform", "relu", "units", "scaled_lines", "extreme_lines", "zero_lines":
        a, b = ordinary(kind)
        result = gpu.check(a, b, bound="typical", kernel=split_kernel(family))
        # Whatever the guard has made again is, on this scale, rounded correctly.
        remade = result == (a.astype(np.float64) @ b.astype(np.float64)).astype(np.float32)
        assert not remade[:128].reshape(8, 16, 9, 16).all(axis=(1, 3)).any(), kind


@pytest.mark.small
@FAMILIES
def test_hard_data_keeps_the_promise(gpu, family):
    for name in HARD:
        check_hard(gpu, family, name)


@pytest.mark.small
@FAMILIES
def test_hard_complex_data_keeps_the_promise(gpu, family):
    for name in "opposed_scales", "one_lost_value", "not_finite", "large_whole_numbers":
        check_hard(gpu, family, name, "complex64")


@pytest.mark.small
def test_results_that_are_made_again_read_c_before_it_is_overwritten(gpu):
    a, b, bound = not_finite(*ordinary("normal"))
    a[40:50] *= np.float32(1e-36)
    x = draw((M, N), "float32")
    gpu.check(a, b, 2, 3, x, out=x, bound=bound, kernel=split_kernel("hopper"))


@pytest.mark.small
def test_the_guard_covers_each_part_of_a_batch(gpu):
    a, b, bound = opposed_scales(*ordinary("normal"))
    a = np.stack([np.tile(ordinary("normal")[0][:40], 4), np.tile(a[:40], 4)])
    b = np.stack([np.tile(ordinary("normal")[1][:, :48], (4, 1)), np.tile(b[:, :48], (4, 1))])
    gpu.check(a, b, bound=bound, kernel=split_kernel("hopper", "64x64_parts8"))


@pytest.mark.small
@FAMILIES
def test_a_guarded_gram_matrix_is_symmetric(gpu, family):
    a = draw((200, K), "float32")
    a[3, 0], a[150] = np.inf, a[150] * np.float32(1e-36)
    result = gpu.check(a, a.T, kernel=split_kernel(family, "64x64_triangle"))
    np.testing.assert_array_equal(result, result.T)


@pytest.mark.small
def test_a_complex_triangle_stays_within_its_summaries(gpu):
    a = draw((300, 128), "complex64")
    result = gpu.check(a, a.T, kernel=split_kernel("hopper", "128x128_cluster_triangle"))
    np.testing.assert_array_equal(result, result.T)


def test_the_split_needs_room_and_depth_and_permission(gpu):
    a, b = np.zeros((2048, 1024), np.float32), np.zeros((1024, 2048), np.float32)
    if not any("split" in kernel for kernel in gpu.explain(a, b).candidates):
        pytest.skip("this GPU has no split")
    for plan in (
        gpu.explain(a, b, memory_limit=1 << 20),
        gpu.explain(a[:, :127], b[:127]),
        gpu.explain(a, b, precision="native"),
    ):
        assert not any("split" in kernel for kernel in plan.candidates)


WITHOUT_GUARD = """
import support, test_split
for name in test_split.HARD:
    try:
        test_split.check_hard(support.GPU(), "portable", name)
    except AssertionError:
        print(name)
"""


def test_all_the_hard_data_fails_without_the_guard(tmp_path):
    environment = mutant_environment(
        tmp_path, "kernels/source/split.h", "uint64_t doubts = 0;", "uint64_t doubts = needed = false;"
    )
    assert run_python("-c", WITHOUT_GUARD, **environment).split() == list(HARD)


@pytest.mark.gpu
@pytest.mark.parametrize("draw_name", ["randn", "rand"])
def test_the_error_is_near_sgemms(draw_name):
    torch = pytest.importorskip("torch")
    import cgemm

    for size, depth in (4096, 128), (4096, 256), (2048, 512), (1024, 1024), (2048, 2048), (512, 32768):
        a, b = (getattr(torch, draw_name)(*shape, device="cuda") for shape in [(size, depth), (depth, size)])
        exact = a.double() @ b.double()
        ours, theirs = ((result - exact).norm() for result in (cgemm.gemm(a, b), a @ b))
        assert ours <= 1.25 * theirs, (size, depth)
