"""The tails schedule: idle multiprocessors sum the end of each coded tile's depth."""

import _cgemm
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import draw
from support.candidates import output
from support.hardware import HARDWARE
from support.quantized import draw_quantized

import cgemm


@pytest.fixture
def hopper(gpu):
    if _cgemm._hardware(0)["generation"] != 90:
        pytest.skip("this is the Hopper kernel's")
    return gpu


def most_of_a_wave():
    """Rows of weights, with an odd edge, that give a helper up to three tails."""
    return 128 * (_cgemm._hardware(0)["multiprocessors"] * 3 // 4) - 27


@pytest.mark.parametrize(
    ("tile", "format", "zeros", "rows", "depth"),
    [
        pytest.param("128x256_coded", "int4", None, 130, 2048, marks=pytest.mark.small),
        pytest.param("128x256_coded", "int8", None, 130, 2080, marks=pytest.mark.small),  # In four pieces.
        ("128x256_coded", "int4", "uint8", 200, 1408),  # A tail of one stage.
        ("128x128_coded", "int4", "uint8", 100, 4096),
        ("128x64_levels", "int8", "int8", 50, 2048),
        ("128x16_levels", "int4", None, 1, 2336),
    ],
)
def test_each_product_adds_its_own_tails(hopper, tile, format, zeros, rows, depth):
    """The second finds the first's sums in its workspace, and must not take them."""
    w, elements = draw_quantized((most_of_a_wave(), depth), format, (1, 128), zeros=zeros, put=hopper.put)
    x = draw((rows, depth), "bfloat16", "whole")
    sums = x.astype(float) @ elements.T
    for sign in 1, -1:
        signed = (sign * x).astype(x.dtype)
        found = hopper.gemm(signed, w.T, out_dtype="float32", kernel=f"hopper_half_{tile}_tails")
        assert_array_equal(found, sign * sums)


def test_the_epilogue_runs_once_on_whole_sums(hopper):
    w, elements = draw_quantized((300, 2048), "float4_e2m1fn", scales="uint8", put=hopper.put)
    x, c = draw((20, 2048), "bfloat16", "whole").T, draw((300, 20), "float32", "whole")
    out = output((300, 20), "float32")
    hopper.gemm(w, x, 2, -1, c, out=out, epilogue="relu", kernel="hopper_half_128x32_coded_tails")
    assert_array_equal(out, np.maximum(2 * elements @ x.astype(float) - c, 0))


@pytest.mark.parametrize("tile", ["128x256_coded", "128x32_levels"])
def test_sums_that_round_have_the_stand_ins_bits(hopper, tile):
    """On a real GPU, `gemm` compares them."""
    x = draw((32, 2048), "float16")
    weights = cgemm.quantize(draw((300, 2048), "float32"), "int4")
    w = cgemm.Quantized(*map(hopper.put, weights.arrays()[:2]), format="int4", block=(1, 128))
    found = hopper.gemm(x, w.T, out_dtype="float32", kernel=f"hopper_half_{tile}_tails")
    exact = weights.dequantize().astype(float).T
    assert (abs(found - x.astype(float) @ exact) <= 2**-11 * (abs(x.astype(float)) @ abs(exact))).all()


def test_sums_that_underflow_have_the_stand_ins_sign(hopper):
    values, scales = np.full((128, 2048), -1, "int8"), np.full((128, 16), 2.0**-100, "float32")
    w = cgemm.Quantized(hopper.put(values), hopper.put(scales), format="int8", block=(1, 128))
    x = np.full((16, 2048), 2.0**-100, "bfloat16")
    found = hopper.gemm(x, w.T, out_dtype="float32", kernel="hopper_half_128x16_coded_tails")
    assert not found.view("uint32").any()


def test_the_planner_takes_them_where_multiprocessors_would_idle():
    def plan(rows, outputs, **options):
        values, scales = np.empty((outputs, 2048), "uint8"), np.empty((outputs, 32), "float32")
        w = cgemm.Quantized(values, scales, format="int4", block=(1, 128))
        return _cgemm._plan(HARDWARE["h100"], np.empty((rows, 4096), "bfloat16"), w.T, **options)

    for rows in 1, 64, 256:
        (step,) = (chosen := plan(rows, 11008))["steps"]
        assert chosen["kernel"].endswith("_tails") and step["blocks"] == 132
        assert "_tails" not in plan(rows, 132 * 128)["kernel"]
    assert "_tails" not in plan(256, 11008, memory_limit=1 << 20)["kernel"]


def test_a_head_ends_with_a_block():
    w = cgemm.Quantized(
        np.empty((11008, 2048), "uint8"), np.empty((11008, 16), "float32"), format="int4", block=(1, 256)
    )
    x = np.empty((256, 4096), "bfloat16")
    (step,) = _cgemm._plan(HARDWARE["h100"], x, w.T, kernel="hopper_half_128x256_coded_tails")["steps"]
    assert "LONGEST_SPAN 256" in step["definitions"]
