"""Paths of the GPU kernels that only particular shapes reach. Whole numbers make every result exact."""

import re

import _cgemm
import numpy as np
import pytest
from support import LAYOUTS, draw, operands, place
from support.candidates import output

import cgemm

pytestmark = pytest.mark.small

OUTER = "outer_scalar_4x1"
FORM_PAIRS = 8192


@pytest.fixture
def multiprocessors(gpu):
    hardware = _cgemm._hardware(0)
    if hardware["generation"] != 90:
        pytest.skip("this is the Hopper kernel's")
    return hardware["multiprocessors"]


def check_with(backend, kernel, *arguments, **options):
    backend.check(*arguments, kernel=kernel, bound="exact", **options)


# With one stage, a tile's backlog must all leave at once. The last column of tiles has only part of one.
@pytest.mark.parametrize("k", [32, 528])
@pytest.mark.parametrize(
    ("dtype", "out_dtype", "batch", "n", "tile"),
    [
        ("bfloat16", "bfloat16", (), 392, "half_128x256"),
        ("bfloat16", "bfloat16", (3,), 263, "half_128x192"),
        ("int8", "int32", (3,), 440, "integer_128x256"),
        ("float8_e4m3fn", "float32", (), 392, "float8_128x256"),
    ],
)
def test_blocks_that_take_several_large_tiles(gpu, multiprocessors, dtype, out_dtype, batch, n, tile, k):
    m = 128 * multiprocessors // (2 if batch else 1) + 37
    a, b = operands(m, n, k, dtype, layout="nt", batch=batch, values="whole", align=16)
    c = place(draw((*batch, m, n), out_dtype, "whole"), align=16)
    check_with(gpu, f"hopper_{tile}_cluster", a, b, 1, 2, c, out=output(c.shape, out_dtype, align=16))


@pytest.mark.parametrize("kernel", ["hopper_half_128x160", "portable_half_64x64"])
def test_results_whose_rows_are_aligned_only_to_pairs(gpu, multiprocessors, kernel):
    """An odd row ends in half a pair, and what pads it must stay. From an odd column there are no pairs."""
    for first, n in (0, 166), (0, 165), (1, 164):
        a, b = operands(137, n, 12, "float16", layout="nn", values="whole")
        expected = np.full((137, 166), -1, "float16")
        padded, factors = cgemm.to_device(expected), [cgemm.to_device(x) for x in (a, b)]
        options = {"out": padded[:, first : first + n], "kernel": kernel}
        multiply = _cgemm._plan(_cgemm._hardware(0), *factors, **options)["steps"][-1]
        assert bool(int(re.search(r" OUT_FORM (\d+)", multiply["definitions"])[1]) & FORM_PAIRS) == (
            first == 0
        )
        cgemm.gemm(*factors, **options)
        expected[:, first : first + n] = a @ b
        np.testing.assert_array_equal(padded.numpy(), expected)


@pytest.mark.parametrize("layout", ["nt", "tn"])
@pytest.mark.parametrize("tile", ["128x256_cluster", "128x160_cluster", "128x192", "64x128"])
def test_boxes_outside_an_operand_are_left_out(gpu, multiprocessors, tile, layout):
    """The last tile ends in its first box, between two, or in its second; a cluster's last may be empty."""
    columns = int(tile.split("_")[0].split("x")[1])
    for m, edge in (263, 3), (320, columns // 2), (377, columns // 2 + 9), (400, columns - 3):
        a, b = operands(m, columns + edge, 640, "float16", layout=layout, values="whole", align=128)
        gpu.check(a, b, out_dtype="float32", kernel=f"hopper_half_{tile}", bound="exact")


@pytest.mark.parametrize(
    ("tile", "layout", "out_dtype", "align"),
    [
        ("192x168_square", "nt", "float16", 16),
        ("192x104_abreast4", "tn", "float32", 16),
        ("256x136_cluster", "tt", "float16", 2),  # Its rows are not for the copy engine to store.
        ("256x176_square", "nn", "float16", 16),
        ("64x24_abreast", "nn", "float16", 16),
    ],
)
def test_fitted_tiles(gpu, multiprocessors, tile, layout, out_dtype, align):
    """In one wave and in several, in place, and with depths that end anywhere in the last stage."""
    rows, columns = map(int, tile.split("_")[0].split("x"))
    for m, n, k in [
        (rows + 8, 2 * columns - 8, 520),
        (2 * rows - 8, columns + 8, 88),
        (rows * multiprocessors // 2 + 72, 2 * columns + 16, 424),
    ]:
        a, b = operands(m, n, k, "float16", layout=layout, values="whole", align=16)
        c = place(draw((m, n), out_dtype, "whole"), align=align)
        check_with(gpu, f"hopper_half_{tile}", a, b, 1, 2, c, out=c)


@pytest.mark.parametrize(
    ("tile", "layout"), [("128x216_abreast", "nn"), ("256x72_cluster4", "nt"), ("64x40", "tn")]
)
def test_turned_tiles(gpu, multiprocessors, tile, layout):
    """Rows end inside a box, columns inside a warpgroup, and the last shape has several waves."""
    columns, rows = map(int, tile.split("_")[0].split("x"))
    for m, n, k in (2 * rows - 3, columns + 24, 520), (2 * rows + 16, columns * multiprocessors // 2 + 8, 88):
        a, b = operands(m, n, k, "float16", layout=layout, values="whole", align=16)
        bias = place(draw((n,), "float16", "whole"), align=16)
        check_with(
            gpu, f"hopper_half_{tile}_turned", a, b, 1, 2, bias, out=output((m, n), "float16", align=16)
        )


@pytest.mark.parametrize(("tile", "layout"), [("64x128_twin", "nn"), ("128x72_abreast_turned", "nt")])
def test_blocks_that_look_ahead(gpu, multiprocessors, tile, layout):
    if multiprocessors < 32:
        pytest.skip("their grid must be one wave")
    a, b = operands(320, 384, 1984, "float16", layout=layout, values="whole", align=128)
    check_with(gpu, f"hopper_half_{tile}", a, b, out=output((320, 384), "float16", align=16))


def test_turning_a_tile_changes_no_bit(gpu, multiprocessors):
    a, b = operands(72, 136, 520, "float16", layout="tn", align=16)
    turned, upright = (
        gpu.gemm(a, b, out=output((72, 136), "float16", align=16), kernel=f"hopper_half_64x24{suffix}")
        for suffix in ("_turned", "")
    )
    np.testing.assert_array_equal(turned, upright)


@pytest.mark.parametrize("m", [300, 385])
@pytest.mark.parametrize("tile", ["128x128", "128x256"])
def test_clusters_of_a_triangle_that_have_nothing_to_share(gpu, multiprocessors, tile, m):
    a = place(draw((multiprocessors // 8 + 1, m, 576), "float16", "whole"), align=16)
    gpu.check(a, a.mT, out_dtype="float32", kernel=f"hopper_half_{tile}_cluster_triangle", bound="exact")


def test_stale_lines_stay_out_of_the_guard(gpu, multiprocessors):
    gpu.check(*operands(131, 67, 130, "complex64"), kernel="hopper_split_128x128_cluster", bound="typical")


def test_a_backlog_with_a_program_and_in_place(gpu, multiprocessors):
    a, b = operands(128 * multiprocessors + 37, 392, 200, "float16", layout="nt", values="whole", align=16)
    c = place(draw((len(a), 392), "float32", "whole"), align=16)
    expected = np.maximum(a.astype(float) @ b.astype(float) + c, 0)
    gpu.gemm(a, b, c=c, out=c, out_dtype="float32", epilogue="relu", kernel="hopper_half_128x256_cluster")
    np.testing.assert_array_equal(c, expected)


def test_tf32_rounds_both_operands_alike(gpu, multiprocessors):
    """Crowded rows invite the copiers, which would leave their operand to be truncated."""
    a = place(draw((136, 44), "float32", "uniform"), align=16)
    for kernel in gpu.explain(a, a.T, precision="tf32").candidates:
        if "tf32_64x64" in kernel:
            result = gpu.gemm(a, a.T, precision="tf32", kernel=kernel)
            np.testing.assert_array_equal(result, result.T, kernel)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("variant", ["64x64_twin_copya_parts5", "64x64_copyb", "64x128_cluster_copya"])
def test_rows_that_share_sectors_are_copied_by_threads(gpu, multiprocessors, variant, layout):
    # Each row is padded to an odd multiple of 16 bytes, and ends inside its last piece.
    a, b = operands(261, 197, 613, "float16", layout=layout, values="whole", align=16)
    check_with(gpu, f"hopper_half_{variant}", a, b, out_dtype="float32")


@pytest.mark.parametrize(
    ("dtype", "out_dtype", "kernel"),
    [
        ("bfloat16", "float32", "hopper_half_64x64_copya"),
        ("int8", "int32", "hopper_integer_64x64_twin_copyb"),
    ],
)
def test_copying_threads_take_several_tiles(gpu, multiprocessors, dtype, out_dtype, kernel):
    a, b = operands(40, 24, 328, dtype, layout="nt", batch=(3 * multiprocessors,), values="whole", align=16)
    check_with(gpu, kernel, a, b, out_dtype=out_dtype)


@pytest.mark.parametrize(
    ("dtype", "layout", "k", "placement"),
    [
        ("float64", "nt", 1, {}),
        ("float32", "nn", 3, {"align": 16}),
        ("bfloat16", "tt", 8, {"align": 16}),
        ("complex64", "tn", 2, {"flip": (-1,)}),
        ("int8", "nn", 4, {"align": 16}),
    ],
)
def test_sums_of_outer_products(gpu, dtype, layout, k, placement):
    for m, n in (1, 5), (70, 1), (203, 301):
        a, b = operands(m, n, k, dtype, layout=layout, batch=(2,), values="whole", **placement)
        c = place(draw((2, m, n), dtype, "whole"), **placement)
        check_with(gpu, OUTER, a, b, 3, 2, c, out=output(c.shape, dtype, **placement))


def test_outer_products_of_broadcast_operands_with_a_program(gpu):
    a, b = operands(1, 301, 2, "float32", values="whole")
    a = np.broadcast_to(a, (70, 2))
    result = gpu.gemm(a, b, epilogue="relu", kernel=OUTER)
    np.testing.assert_array_equal(result, np.maximum(a @ b, 0))


def test_an_outer_product_in_long_strips(gpu):
    rows = 64 * _cgemm._hardware(0)["multiprocessors"] + 3
    check_with(gpu, OUTER, *operands(rows, 301, 1, "float64", layout="nt", values="whole"))


@pytest.mark.parametrize(
    "kernel", ["hopper_half_128x256", "hopper_half_128x128_parts3", "portable_half_64x64_parts2"]
)
def test_a_kernel_may_be_named_that_the_planner_would_not_list(gpu, multiprocessors, kernel):
    a, b = operands(3, 5, 1100, "float16", values="whole")
    assert kernel not in gpu.explain(a, b).candidates
    assert gpu.explain(a, b, kernel=kernel).kernel == kernel
    check_with(gpu, kernel, a, b)


@pytest.mark.parametrize(
    ("kernel", "m", "n"),
    [
        ("hopper_half_64x64_twin", 136, 200),
        ("hopper_half_64x64_copyb", 136, 200),
        ("hopper_half_64x128_packb", 136, 200),
        ("hopper_half_64x64_twin_copyb_parts5", 1032, 8),
        ("portable_half_32x32", 136, 200),
        ("direct_scalar_1x1", 16, 200),
        (OUTER, 8, 200),
    ],
)
def test_each_kernel_waits_for_the_product_before_it(gpu, multiprocessors, kernel, m, n):
    """Kernels start before their predecessor ends. Each here moves that one's rows down by one."""
    start = draw((m, n), "float16", "whole")
    shift = cgemm.to_device(np.roll(np.eye(m, dtype=np.float16), 1, axis=0))
    x, y = cgemm.to_device(start), cgemm.to_device(np.zeros_like(start))
    steps = multiprocessors + 1  # Few where the GPU is emulated, and nothing overlaps.
    for _ in range(steps):
        x, y = cgemm.gemm(shift, x, out=y, kernel=kernel), x
    np.testing.assert_array_equal(x.numpy(), np.roll(start, steps, axis=0))
