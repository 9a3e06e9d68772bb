"""The coded and levels sources: weights of 4 or 8 bits, decoded in registers on both main loops."""

import _cgemm
import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import draw, place
from support.candidates import output
from support.hardware import HARDWARE
from support.quantized import draw_quantized, elements_of, grouped_product
from support.stand_ins import only_stand_ins

import cgemm

# A format, its block, the types of its scales and zeros, and the other factor's type.
CODINGS = [
    pytest.param("int4", (1, 128), "float32", None, "bfloat16", marks=pytest.mark.small),
    ("float4_e2m1fn", (1, 32), "uint8", None, "bfloat16"),
    ("int4", (3, 64), "float16", "uint8", "float16"),
    ("int8", (1, 4096), "bfloat16", "float32", "bfloat16"),
    ("float8_e4m3fn", (128, 128), "float32", None, "bfloat16"),
    ("int8", (1, 32), "bfloat16", None, "bfloat16"),
    ("float4_e2m1fn", (1, 16), "float8_e4m3fn", None, "float16"),
]
TILES = {
    "hopper": ["128x16", "64x16_twin", "64x32_twin", "128x64", "64x64_twin", "128x128", "128x256_cluster"],
    "portable": ["64x16", "64x32", "64x64", "128x64"],
}


@pytest.fixture(params=["hopper", "portable"])
def family(request, gpu):
    if request.param == "hopper" and _cgemm._hardware(0)["generation"] != 90:
        pytest.skip("this is the Hopper kernel's")
    return request.param


def narrowest(family, source="coded"):
    return f"{family}_half_{TILES[family][0]}_{source}"


@pytest.mark.parametrize(("format", "block", "scales", "zeros", "dtype"), CODINGS)
def test_every_code_has_the_value_that_dequantize_gives(gpu, family, format, block, scales, zeros, dtype):
    """Scales use all their bits, so a product that is rounded twice would show."""
    random, k = np.random.default_rng(0), 384 if block[1] <= 32 else 96
    values = random.integers(0, 256, (37, k // 2 if "4" in format.partition("_")[0] else k), np.uint8)
    if format == "float8_e4m3fn":
        values[values % 128 == 127] = 0  # A NaN would spread along its row.
    values = values.view(format) if values.shape[1] == k else values
    shape = -(-37 // block[0]), -(-k // block[1])
    arrays = [values, (random.uniform(0.01, 1, shape) * (200 if scales == "uint8" else 1)).astype(scales)]
    arrays += [random.uniform(0, 16, shape).astype(zeros)] if zeros else []
    expected = cgemm.Quantized(*arrays, format=format, block=block).dequantize(dtype)
    exact = elements_of(*arrays, format=format, block=block)
    assert np.allclose(expected.astype(float), exact, rtol=float(ml_dtypes.finfo(dtype).eps), atol=1e-7)
    w = cgemm.Quantized(*map(gpu.put, arrays), format=format, block=block)
    assert_array_equal(gpu.gemm(np.eye(k, dtype=dtype), w.T, kernel=narrowest(family)), expected.T)


@pytest.mark.small
@pytest.mark.parametrize(
    ("format", "zeros", "dtype"),
    [("int4", None, "bfloat16"), ("int4", "uint8", "float16"), ("int8", "int8", "bfloat16")],
)
def test_scaled_sums_are_more_accurate_than_rounded_weights(gpu, family, format, zeros, dtype):
    random = np.random.default_rng(0)
    values = random.integers(0, 256, (37, 192 if format == "int4" else 384), np.uint8)
    arrays = [
        values if format == "int4" else values.view(format),
        random.uniform(0.01, 1, (37, 3)).astype("f"),
    ]
    arrays += [random.integers(0, 256, (37, 3), np.uint8).view(zeros)] if zeros else []
    w = cgemm.Quantized(*map(gpu.put, arrays), format=format, block=(1, 128))
    x, exact = draw((5, 384), dtype), elements_of(*arrays, format=format, block=(1, 128))
    found = gpu.gemm(x, w.T, out_dtype="float32", kernel=narrowest(family, "levels"))
    assert (abs(found - x.astype(float) @ exact.T) < 2**-19 * (abs(x.astype(float)) @ abs(exact.T))).all()


@pytest.mark.small
def test_the_extremes_of_powers_of_two(gpu, family):
    powers = np.uint8([0, 1, 127, 128, 129, 200, 254, 255])
    values, scales = np.zeros((8, 64), np.uint8), powers[:, None].repeat(4, 1)
    values[:, 33] = 0xB0  # Only column 67 is not 0, but -1.5.
    w = cgemm.Quantized(gpu.put(values), gpu.put(scales), format="float4_e2m1fn", block=(1, 32))
    found = gpu.gemm(np.ones((2, 128), "bfloat16"), w.T, out_dtype="float32", kernel=narrowest(family))
    assert_array_equal(found, [[*(-1.5 * 2.0 ** (powers[:-1] - 127.0)), np.nan]] * 2)


def test_sums_of_levels_do_not_overflow_before_they_are_scaled(gpu, family):
    values, scales = np.full((3, 128), -128, np.int8), np.float32([[2**-20], [np.nan], [0]])
    w = cgemm.Quantized(gpu.put(values), gpu.put(scales), format="int8", block=(1, 128))
    found = gpu.gemm(np.full((1, 128), 2.0**127, "bfloat16"), w.T, kernel=narrowest(family, "levels"))
    assert_array_equal(found.astype(float), [[-(2.0**121), np.nan, 0]])


def test_each_tile_with_partial_blocks_and_odd_sizes(gpu, family):
    w, elements = draw_quantized((261, 352), block=(1, 128), put=gpu.put)
    for tile in TILES[family]:
        size, _, variant = tile.partition("_")
        columns = int(size.split("x")[1])
        source = "coded" if columns > 64 or (family, size) == ("portable", "128x64") else "levels"
        kernel = f"{family}_half_{size}_{source}_{variant}".rstrip("_")
        x = draw((columns + 11, 352), "bfloat16", "whole")
        found = gpu.gemm(x, w.T, out=output((len(x), 261), "float32"), kernel=kernel)
        assert_array_equal(found, x.astype(float) @ elements.T, kernel)


@pytest.mark.parametrize(
    ("block", "scales", "zeros", "parts"),
    [
        pytest.param(256, "float32", None, "", marks=pytest.mark.small),
        (256, "bfloat16", "uint8", "_parts2"),
        (128, "float32", "uint8", "_parts3"),
        (512, "float32", None, "_parts3"),
    ],
)
def test_scales_that_last_for_several_stages(gpu, family, block, scales, zeros, parts):
    """They come in vectors, inside which a part of the depth may begin. Three parts begin inside blocks."""
    w, elements = draw_quantized((38, 2048), block=(1, block), scales=scales, zeros=zeros, put=gpu.put)
    x, tile = draw((9, 2048), "bfloat16", "whole"), "128x256" if family == "hopper" else "64x64"
    out = output((9, 38), "float32", align=16)
    gpu.gemm(x, w.T, out=out, kernel=f"{family}_half_{tile}_coded{parts}")
    assert_array_equal(out, x.astype(float) @ elements.T)


@pytest.mark.small
def test_weights_first_in_a_batch_with_an_epilogue(gpu, family):
    w, elements = draw_quantized((2, 70, 288), block=(2, 32), zeros="uint8", put=gpu.put)
    x, c = draw((288, 20), "float16", "whole"), draw((70, 1), "float32", "whole")
    out = output((2, 70, 20), "float32", align=16)
    gpu.gemm(w, x, 2, -1, c, out=out, epilogue="relu", kernel=narrowest(family))
    assert_array_equal(out, np.maximum(2 * elements @ x.astype(float) - c, 0))


@pytest.mark.small
def test_groups_and_parts_of_the_depth(gpu, family):
    w, elements = draw_quantized((4, 150, 608), "float4_e2m1fn", scales="uint8", put=gpu.put)
    x, sizes = draw((70, 608), "bfloat16", "whole"), np.array([37, 0, 1, 29])
    c = draw((4, 1, 150), "float32", "whole")
    for parts in "", "_parts3":
        found = gpu.gemm(x, w.mT, c=c, group_sizes=sizes, kernel=f"{narrowest(family)}_ragged{parts}")
        assert_array_equal(found, grouped_product(x, elements.mT, sizes, c))


@pytest.mark.small
@pytest.mark.parametrize("layout", ["n", "t"])
def test_groups_that_begin_at_odd_rows_with_a_term_for_each_row(gpu, family, layout):
    w, elements = draw_quantized((3, 40, 64), put=gpu.put)
    x, sizes = draw((24, 64), "bfloat16", "whole"), np.array([5, 6, 9])
    c, out = place(np.arange(24, dtype="float32"))[:, None], output((24, 40), "float32", layout, align=16)
    gpu.gemm(x, w.mT, c=c, out=out, group_sizes=sizes, kernel=f"{narrowest(family, 'levels')}_ragged")
    assert_array_equal(out, grouped_product(x, elements.mT, sizes, c))


@pytest.mark.small
@pytest.mark.sampled(2)
@pytest.mark.parametrize("dtype", ["int8", "uint8", "float8_e5m2", "float8_e4m3fn"])
def test_plain_bytes(gpu, dtype):
    w = place(np.arange(256, dtype=np.uint8).repeat(83).reshape(256, 83).view(dtype), align=16)
    x = place(np.ones((3, 83), "float16"), align=16)
    kernel = narrowest("hopper" if _cgemm._hardware(0)["generation"] == 90 else "portable")
    assert_array_equal(gpu.gemm(x, w.T, out_dtype="float32", kernel=kernel), [w[:, 0].astype(float) * 83] * 3)


@pytest.mark.small
def test_padding_past_the_depth_stays_finite(gpu, family):
    """Its codes of 0 mean -8, and float16 cannot hold 8 of these scales."""
    values, scales = np.full((3, 48), 0x98, np.uint8), np.float16([[2**14] * 2, [np.inf] * 2, [np.nan] * 2])
    w = cgemm.Quantized(
        *map(gpu.put, (values, scales, np.full((3, 2), 8, np.uint8))), format="int4", block=(1, 64)
    )
    found = gpu.gemm(np.ones((1, 96), "float16"), w.T, out_dtype="float32", kernel=narrowest(family))
    assert_array_equal(found, [[48 * 2**14, np.nan, np.nan]])


@pytest.mark.parametrize("gpu_model", ["t4", "a100", "rtx4090", "h100"])
def test_the_planner_takes_them(gpu_model):
    hardware, (w, _) = HARDWARE[gpu_model], draw_quantized((2880, 2880), block=(1, 128))
    for rows in 1, 7, 16, 100, 1000:
        kernel = _cgemm._plan(hardware, np.empty((rows, 2880), "float16"), w.T)["kernel"]
        assert "_levels" in kernel or (rows > 16 and "_coded" in kernel)
    plain = np.empty((14336, 4096), "int8")
    assert "_coded" in _cgemm._plan(hardware, np.empty((16, 4096), "float16"), plain.T)["kernel"]


def test_one_stand_in_serves_every_count_of_rows():
    w, _ = draw_quantized((4096, 1024), block=(1, 128))
    with only_stand_ins():
        plans = [
            _cgemm._plan(HARDWARE["h100"], np.empty((rows, 1024), "bfloat16"), w.T) for rows in range(1, 300)
        ]
    assert (
        len(
            {
                step["definitions"]
                for plan in plans
                for step in plan["steps"]
                if "DECODING" in step["definitions"]
            }
        )
        == 1
    )


@pytest.mark.parametrize("depth", [256, 208])
def test_the_sign_of_a_zero_is_the_stand_ins(gpu, family, depth):
    """On a real GPU, `gemm` compares their bits."""
    x, w = np.zeros((200, depth), "float16"), np.full((256, depth), -1, "int8")
    assert not gpu.gemm(x, w.T, kernel=narrowest(family)).any()
