"""The slim kernel: its ways to load an operand, and to share a tile's depth among warps and blocks."""

import _cgemm
import numpy as np
import pytest
from support import draw, operands, place
from support.hardware import HARDWARE


@pytest.fixture
def slim(gpu):
    hardware = _cgemm._hardware(0)
    if hardware["generation"] < 80 or hardware["float64_slowdown"] > 2:
        pytest.skip("this needs the float64 tensor cores")
    gpu.proves_stand_ins = True
    return gpu


@pytest.mark.small
@pytest.mark.parametrize(
    ("dtype", "layout", "align", "kernel"),
    [
        ("float16", "tn", 16, "slim_half_32x16"),
        ("bfloat16", "nt", 2, "slim_half_8x32"),
        ("float32", "nn", 16, "slim_double_16x32"),
        ("float64", "tt", 8, "slim_double_16x8"),
    ],
)
def test_one_warp_many_and_a_cluster(slim, dtype, layout, align, kernel):
    rows, columns = map(int, kernel.split("_")[2].split("x"))
    for wide, narrow, k in (1208, 24, 8), (72, 16, 200), (40, 8, 1000), (16, 8, 2504):
        m, n = (wide, narrow) if rows > columns else (narrow, wide)
        odd = align < 16
        a, b = operands(m - odd, n - odd, k - odd, dtype, layout=layout, values="whole", align=align)
        slim.check(a, b, out_dtype="float32", kernel=kernel, bound="exact")


@pytest.mark.small
def test_strides_batches_parts_and_c(slim):
    a = place(draw((2, 13, 9000), "float32", seed=1), step=2, flip=[1])
    b, c = draw((9000, 3), "float32", seed=2), draw(3, "float32", seed=3)
    a[1, 5, -1], b[7, 2] = np.inf, np.nan
    for kernel in "slim_double_16x8", "slim_double_16x8_parts3":
        slim.check(a, b, 2, 3, c, kernel=kernel)


@pytest.mark.parametrize(
    ("shape", "dtype"), [((40, 112, 464), "float32"), ((3, 102, 3058), "float16"), ((448, 8, 976), "float64")]
)
def test_a_small_deep_product_takes_one_launch(shape, dtype):
    m, n, k = shape
    plan = _cgemm._plan(HARDWARE["h100"], np.empty((m, k), dtype), np.empty((k, n), dtype))
    assert [step["name"] for step in plan["steps"]] == ["slim"]


@pytest.mark.parametrize("m", range(880, 1104, 32))
def test_clusters_of_four_fit_in_one_wave(m):
    """An H100 has room for 30 of them where a block fills a multiprocessor."""
    a, b = np.empty((12000, m), "float16").T, np.empty((12000, 8), "float16")
    (step,) = _cgemm._plan(HARDWARE["h100"], a, b, kernel="slim_half_32x8")["steps"]
    assert step["blocks"] == 4 * -(-m // 32)
    assert 120 * 256 < step["blocks"] * step["threads"] <= 120 * 512
