"""The GPU kernels that reduce their own tiles."""

import _cgemm
import numpy as np
import pytest
from support import draw, operands, place
from support.backends import arrays_in
from support.reductions import aligned, assert_reduced, check, logsumexp, topk
from support.stand_ins import count


def fused(gpu, a, b, epilogue, *arguments, limit=1 << 19, **options):
    """The options that make a multiply reduce its own tiles, in several panels."""
    options |= {"memory_limit": limit}
    plan = gpu.explain(a, b, epilogue=epilogue, epilogue_args=arguments, **options)
    assert plan.workspace_bytes <= limit
    (kernel,) = (name for name in plan.candidates if name.endswith("_reducing"))
    return options | {"kernel": kernel}


FUSED = {
    "selections": lambda d: (topk(d, 5), topk(d, 40, largest=False)),
    "choices": lambda d: (d.argmax(1), d.argmin(1), topk(d, 1, largest=False)),
    "sums": lambda d: (d.sum(1), logsumexp(d)),
    "both axes": lambda d: (d.argmin(), d.mean()),
    "mixed": lambda d: (topk(d, 3, 0), d.argmin(0), d.sum(0)),
}


@pytest.mark.small
@pytest.mark.parametrize("name", FUSED)
def test_a_multiply_that_reduces(gpu, name):
    a, b = aligned(141, 4003, 16, "float16", layout="nt")
    a[3], a[4, 0], a[5, 0], b[:, 1500:1800] = 0, np.nan, -np.inf, b[:, :300]
    if name == "both axes":
        a[4:6] = 1
    if name == "mixed":
        a, b = b.T, a.T
    check(gpu, a, b, FUSED[name], **fused(gpu, a, b, FUSED[name]))


@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
def test_it_takes_batches_c_and_arguments(gpu, dtype):
    a, b = aligned(70, 702, 16, dtype, layout="nt", batch=(11,))
    labels, c = np.random.default_rng(0).integers(702, size=(11, 70, 1)), draw(702, "float32", "whole")

    def loss(d, j, t):
        return logsumexp(d), np.where(j == t, d, 0).sum(-1), d.argmax(-1)

    check(gpu, a, b, loss, np.arange(702), labels, **fused(gpu, a, b, loss, np.arange(702), labels, c=c))


def skip_slow_doubles(gpu):
    if "double" not in str(gpu.explain(*aligned(99, 99, 99)).candidates):
        pytest.skip("this GPU's float64 is slow")


def test_a_long_cell_does_not_drift(gpu):
    """Equal terms round the same way at each addition."""
    skip_slow_doubles(gpu)
    a, b = place(draw((130, 1), "float32", "uniform")), place(np.ones((1, 4096), "float32"))
    gpu.proves_stand_ins = True
    options = {"kernel": "shallow_double_128x4096_reducing", "memory_limit": 8 << 20}
    found = gpu.gemm(a, b, epilogue=lambda d: d.sum(1), **options)
    np.testing.assert_allclose(found, 4096 * a[:, 0], np.finfo("float32").eps)


@pytest.mark.parametrize(
    ("depth", "layout"), [(3, "nn"), (32, "nt"), pytest.param(61, "tn", marks=pytest.mark.small)]
)
def test_the_shallow_kernel(gpu, depth, layout):
    skip_slow_doubles(gpu)
    a, b = operands(141, 1103, depth, "float32", layout=layout, values="whole")
    a[3], a[4, 0], a[5, 0], b[:, 700:1000] = 0, np.nan, -np.inf, b[:, :300]
    c, weights = draw((2, 1103), "float32", "whole")

    def epilogue(d, w):
        return d.argmin(1), (d * w).sum(1), logsumexp(d)

    gpu.proves_stand_ins = True
    check(gpu, a, b, epilogue, weights, c=c, kernel="shallow_double_64x512_reducing", memory_limit=1 << 20)


@pytest.mark.parametrize(
    ("tile", "name"),
    [
        pytest.param("half_128x256_cluster", "choices", marks=pytest.mark.small),
        ("half_128x256_cluster", "selections"),
        ("half_128x256_cluster", "sums"),
        ("split_128x128", "choices"),
    ],
)
def test_blocks_that_sweep_along_their_rows(gpu, tile, name):
    """There are enough tiles for a block to take several at a time, and the last sweep of a row is short."""
    hardware = _cgemm._hardware(0)
    if hardware["generation"] != 90:
        pytest.skip("only Hopper's kernel sweeps")
    rows, columns = 1015, 2 * hardware["multiprocessors"] * int(tile.split("x")[1][:3]) - 77
    a, b = aligned(rows, columns, 128, "float16" if "half" in tile else "float32", layout="nt")
    a[4, 0], a[5, 0], b[:, -300:] = np.nan, -np.inf, b[:, :300]
    limit = (7 if name == "selections" else 12) * rows * columns  # A selection needs two panels.
    options = {"epilogue": FUSED[name], "kernel": f"hopper_{tile}_reducing", "memory_limit": limit}
    assert "#define SWEEPS 1" in str(_cgemm._plan(hardware, a, b, **options)["steps"])
    found, some = gpu.gemm(a, b, **options), np.r_[:8, 8:rows:53]
    with np.errstate(invalid="ignore"):
        sums = a[some].astype("float32") @ b.astype("float32")
    assert_reduced(tuple(x[some] for x in arrays_in(found)), lambda d: tuple(arrays_in(FUSED[name](d))), sums)


@pytest.mark.small
def test_a_long_logsumexp_is_relayed(gpu):
    """Blocks take several tiles in a relay, some of them ragged."""
    hardware = _cgemm._hardware(0)
    if hardware["generation"] != 90:
        pytest.skip("only Hopper's kernel does")
    rows, columns = 300, hardware["multiprocessors"] * 256 - 77
    a, b = operands(rows, columns, 320, "float16", layout="nt", align=16)
    options = {"epilogue": logsumexp, "kernel": "hopper_half_128x256_cluster_reducing"}
    options["memory_limit"] = 12 * rows * columns
    assert "#define RELAYS 1" in str(_cgemm._plan(hardware, a, b, **options)["steps"])
    gpu.proves_stand_ins = True
    expected = logsumexp(a.astype("float32") @ b.astype("float32"))
    np.testing.assert_allclose(gpu.gemm(a, b, **options), expected, 1e-5)


def test_a_probe_goes_ahead_of_a_few_long_rows(gpu):
    a, b = aligned(120, 53_001, 16, "float16", layout="nt")
    b[:, -300:] = b[:, :300]

    def epilogue(d):
        return topk(d, 2), d.sum(1)

    check(gpu, a, b, epilogue, **fused(gpu, a, b, epilogue, limit=64 << 20))


@pytest.mark.parametrize(("dtype", "depth"), [("float16", 16), ("float32", 24), ("float32", 128)])
def test_its_stand_in_adds_in_the_same_order(gpu, dtype, depth):
    a, b = operands(270, 3001, depth, dtype, layout="nt", align=16)
    b[5, 1000:1100] = np.inf  # Which a guard refuses.

    def epilogue(d):
        return np.tanh(d).sum(1), logsumexp(np.minimum(d, 9)), d.argmin(1)

    options = fused(gpu, a, b, epilogue, limit=16 << 20)
    gpu.proves_stand_ins, before = True, count("stand_ins")
    gpu.gemm(a, b, epilogue=epilogue, **options)
    assert count("stand_ins") > before


@pytest.mark.parametrize("name", ["selections", "choices"])
def test_what_the_guard_refuses_is_counted_once(gpu, name):
    """The halves cannot hold such whole numbers exactly, so the warps that meet them give up."""
    a, b = aligned(600, 3001, 128, layout="nt")
    a[100:140, 5], b[7, 1000:1100], a[300, 9], b[9, 2500] = 4097, 4099, 2049, 2051
    a[:, 7], b[5] = np.where(a[:, 5] > 4, 2049, 0), 0

    def epilogue(d):
        return FUSED[name](d), np.sign(d).sum(1)

    options = fused(gpu, a, b, epilogue, limit=8 << 20)
    if _cgemm._hardware(0)["generation"] == 90:
        options["kernel"] = "hopper_split_128x128_reducing"
    check(gpu, a, b, epilogue, **options)


@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
def test_nearest_centres_of_many_points(gpu, dtype):
    a, b = aligned(40_001, 1000, 128, dtype, layout="nt")
    norms = (b.astype("float32") ** 2).sum(0)
    options = {"alpha": -2, "c": norms, "epilogue": lambda d: (d.argmin(1), logsumexp(-d))}
    options |= fused(gpu, a, b, limit=1 << 30, **options)
    sums = norms - 2 * (a.astype("float32") @ b.astype("float32"))
    nearest, totals = gpu.gemm(a, b, **options)
    np.testing.assert_array_equal(nearest, sums.argmin(1))
    np.testing.assert_allclose(totals[::40], logsumexp(-sums[::40]), 1e-6, 1e-6)
