"""Two quantised float8 factors, on Hopper's tensor cores."""

import _cgemm
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import draw
from support.quantized import elements_of, grouped_product

import cgemm


@pytest.fixture
def hopper(gpu):
    if _cgemm._hardware(0)["generation"] != 90:
        pytest.skip("this is the Hopper kernel's")
    return gpu


def draw_scaled(gpu, shape, block, scales="float32", seed=0):
    """Codes and scales are small enough that every sum is exact."""
    random = np.random.default_rng(seed)
    values = random.integers(-4, 5, shape).astype("float8_e4m3fn")
    blocks = (*shape[:-2], *(-(-size // step) for size, step in zip(shape[-2:], block, strict=True)))
    powers = random.integers(-2, 2, blocks)
    arrays = values, (powers + 127 if scales == "uint8" else 2.0**powers).astype(scales)
    settings = {"format": "float8_e4m3fn", "block": block}
    return cgemm.Quantized(*map(gpu.put, arrays), **settings), elements_of(*arrays, **settings)


@pytest.mark.parametrize(
    ("tile", "a_block", "b_block", "scales"),
    [
        pytest.param("128x256_cluster", (1, 128), (128, 128), "float32", marks=pytest.mark.small),
        ("64x64_parts2", (1, 128), (128, 128), "bfloat16"),
        ("128x128", (3, 256), (1, 128), "uint8"),
        ("64x128", (1, 1000), (1, 1000), "float32"),
    ],
)
def test_each_block_has_its_scale(hopper, tile, a_block, b_block, scales):
    x, a = draw_scaled(hopper, (2, 270, 720), a_block, scales)
    w, b = draw_scaled(hopper, (301, 720), b_block, scales, seed=1)
    assert_array_equal(hopper.gemm(x, w.T, kernel=f"hopper_float8_{tile}"), a @ b.T)


@pytest.mark.small
@pytest.mark.parametrize("tile", ["128x128_cluster", "64x64_parts2", "64x64_parts3"])
def test_scales_that_come_in_vectors(hopper, tile):
    """Three parts begin inside them."""
    x, a = draw_scaled(hopper, (2, 133, 1024), (1, 128))
    w, b = draw_scaled(hopper, (40, 1024), (128, 128), seed=1)
    assert_array_equal(hopper.gemm(x, w.T, kernel=f"hopper_float8_{tile}"), a @ b.T)


def test_a_huge_scale_and_a_tiny_one_cancel(hopper):
    codes, scales = np.full((16, 128), 256, "float8_e4m3fn"), np.full((16, 1), 2.0**110, "float32")
    x, w = (
        cgemm.Quantized(hopper.put(codes), hopper.put(own), format="float8_e4m3fn", block=(1, 128))
        for own in (scales, 1 / scales)
    )
    assert_array_equal(hopper.gemm(x, w.T, kernel="hopper_float8_64x64"), np.full((16, 16), 2.0**23))


def test_weights_summed_over_their_rows(hopper):
    x, a = draw_scaled(hopper, (5, 1, 300), (1, 128))
    w, b = draw_scaled(hopper, (300, 200), (128, 128), seed=1)
    assert hopper.explain(x, w).kernel.startswith("hopper_float8")
    assert_array_equal(hopper.gemm(x, w), a @ b)


def test_a_stage_that_would_span_two_blocks_is_expanded(hopper):
    x, a = draw_scaled(hopper, (20, 96), (1, 32))
    assert "float8" not in hopper.explain(x, x.T).kernel
    assert_array_equal(hopper.gemm(x, x.T), a @ a.T)


def test_codes_with_no_room_to_be_packed_are_expanded_in_panels(hopper):
    x, a = draw_scaled(hopper, (20, 300), (1, 128))
    w, b = draw_scaled(hopper, (300, 200), (128, 128), seed=1)
    assert (
        hopper.explain(x, w, memory_limit=60_000).workspace_bytes
        <= 60_000
        < hopper.explain(x, w).workspace_bytes
    )
    assert_array_equal(hopper.gemm(x, w, memory_limit=60_000), a @ b)


@pytest.mark.parametrize("kind", [np.array, list])
def test_experts(hopper, kind):
    x, a = draw_scaled(hopper, (300, 256), (1, 128))
    w, b = draw_scaled(hopper, (4, 136, 256), (128, 128), seed=1)
    bias, sizes = draw((4, 1, 136), "float32", "whole"), [7, 0, 190, 90]
    assert hopper.explain(x, w.mT, c=bias, group_sizes=kind(sizes)).kernel.startswith("hopper_float8")
    found = hopper.gemm(x, w.mT, c=bias, group_sizes=kind(sizes))
    assert_array_equal(found, grouped_product(a, b.mT, sizes, bias))
