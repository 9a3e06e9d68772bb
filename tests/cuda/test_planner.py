"""The planner on described hardware: what it chooses, and that every plan could be launched."""

import math
import random
import re

import _cgemm
import numpy as np
import pytest
from support import ALL_TYPES
from support.hardware import B300, GTX1660, HARDWARE

from cgemm._bench.cases import middling_cases

H100 = HARDWARE["h100"]
COMMON_TILE = re.compile(r"hopper_half_(64|128)x(64|128|160|192|256)(_cluster|_twin)?(_parts\d+)?")


def stand_in(shape, dtype, layout="n"):
    """Aligned as GPU memory is. Planning reads no element, so its pages are never touched."""
    memory = np.empty(math.prod(shape) * np.dtype(dtype).itemsize + 256, np.uint8)
    stored = (*shape[:-2], shape[-1], shape[-2]) if layout == "t" else shape
    array = np.ndarray(stored, dtype, memory, -memory.ctypes.data % 256)
    return array.mT if layout == "t" else array


def plan(dtype, m, n, k, layout="nn", batch=(), hardware=H100, b_dtype=None, **options):
    a = stand_in((*batch, m, k), dtype, layout[0])
    b = a.mT if layout == "gram" else stand_in((*batch, k, n), b_dtype or dtype, layout[1])
    return _cgemm._plan(hardware, a, b, **options)


def steps(found):
    return [step["name"] for step in found["steps"]]


@pytest.mark.parametrize(
    ("model", "dtype", "options", "kernel"),
    [
        ("h100", "bfloat16", {}, "hopper_half"),
        ("h100", "float16", {"b_dtype": "int8"}, "hopper_half"),
        ("h100", "bool", {}, "hopper_integer"),
        ("h100", "float8_e5m2", {}, "hopper_float8"),
        ("h100", "float32", {}, "hopper_split"),
        ("h100", "float32", {"b_dtype": "complex64"}, "hopper_split"),
        ("h100", "float32", {"precision": "tf32"}, "hopper_tf32"),
        ("h100", "float32", {"precision": "native"}, "portable_double"),
        ("h100", "float32", {"b_dtype": "float64", "precision": "native"}, "portable_double"),
        ("a100", "bfloat16", {}, "portable_half"),
        ("a100", "float32", {}, "portable_split"),
        ("a100", "float64", {"precision": "native"}, "portable_double"),
        ("rtx4090", "float32", {"precision": "native"}, "portable_scalar"),
        ("rtx5090", "float8_e4m3fn", {}, "portable_half"),
        ("t4", "float16", {}, "portable_half"),
        ("t4", "uint8", {}, "portable_integer"),
        ("t4", "bfloat16", {}, "portable_scalar"),
        ("t4", "float32", {"precision": "tf32"}, "portable_scalar"),
    ],
)
def test_each_type_gets_its_fastest_unit(model, dtype, options, kernel):
    assert plan(dtype, 3000, 5000, 4000, hardware=HARDWARE[model], **options)["kernel"].startswith(kernel)


@pytest.mark.parametrize(
    ("hardware", "dtype", "least", "most"),
    [
        (GTX1660, "float16", 1, 5.1),
        (GTX1660, "int8", 1, 20),
        (B300, "int8", 50, 200),
        (B300, "float16", 300, 2250),
    ],
)
def test_estimates_are_rates_that_the_card_has(hardware, dtype, least, most):
    """In 10^12 operations a second."""
    candidates = plan(dtype, 8192, 8192, 8192, "nt", hardware=hardware)["candidates"]
    own = [seconds for name, seconds in candidates if dtype != "int8" or "integer" in name]
    assert least < 2 * 8192**3 / min(own) / 1e12 < most


def test_a_scheme_can_be_named_however_many_kernels_are_faster():
    names = [name for name, _ in plan("float64", 150, 150, 259, "gram")["candidates"]]
    assert len(names) > 90
    assert any(name.startswith("residues") for name in names)


def test_tf32_is_never_offered_unasked():
    assert not any("tf32" in name for name, _ in plan("float32", 2048, 2048, 2048)["candidates"])


@pytest.mark.parametrize("layout", ["nn", "nt", "tn", "tt"])
def test_aligned_halves_take_one_launch_and_no_workspace(layout):
    found = plan("float16", 3008, 5056, 4032, layout)
    assert (steps(found), found["workspace_bytes"]) == (["hopper"], 0)


def test_only_the_operand_with_odd_rows_is_packed():
    assert steps(plan("bfloat16", 3000, 5001, 4000)) == ["pack", "hopper"]


def test_a_deep_product_is_cut_to_fill_the_gpu():
    found = plan("bfloat16", 200, 100, 500_000, "nt")
    assert steps(found)[-1] == "finish"
    assert found["steps"][0]["blocks"] > H100["multiprocessors"] * 3 // 4


def test_a_gram_matrix_is_packed_once_and_costs_about_half():
    gram, general = plan("int8", 6001, 6001, 6001, "gram"), plan("int8", 6001, 6001, 6001, "nt")
    assert "triangle" in gram["kernel"] and steps(gram) == ["pack", "hopper"]
    assert gram["seconds"] < 0.65 * general["seconds"]


def test_a_broadcast_operand_is_folded_into_one_product():
    folded = _cgemm._plan(H100, stand_in((512, 8, 1024), "float16"), stand_in((1024, 1024), "float16"))
    assert folded["steps"] == plan("float16", 4096, 1024, 1024)["steps"]


def test_many_values_of_m_share_a_few_kernels():
    a, b = stand_in((5000, 4096), "bfloat16"), stand_in((4096, 4096), "bfloat16")
    plans = []
    for m in range(1, 5001, 10):  # A shape that does not recur runs on the best common tile.
        names = (name for name, _ in _cgemm._plan(H100, a[:m], b)["candidates"])
        plans.append(_cgemm._plan(H100, a[:m], b, kernel=next(filter(COMMON_TILE.fullmatch, names))))
    assert len({(step["name"], step["definitions"]) for found in plans for step in found["steps"]}) <= 14


def test_middling_products_fill_their_last_wave_and_seldom_pack():
    fills, packs = [], 0
    for case in middling_cases(60, 9):
        found = plan(case.dtype, case.m, case.n, case.k, case.layout)
        packs += "pack" in steps(found)
        if case.m * case.n > 2e6:
            rows, columns = map(int, re.search(r"(\d+)x(\d+)", found["kernel"]).groups())
            if "turned" in found["kernel"]:
                rows, columns = columns, rows
            waves = math.ceil(math.ceil(case.m / rows) * math.ceil(case.n / columns) / 132)
            fills.append(case.m * case.n / (waves * 132 * rows * columns))
    assert np.mean(fills) > 0.88 and packs < 6


@pytest.mark.parametrize("model", HARDWARE)
def test_every_plan_fits_the_hardware_and_the_limit(model):
    hardware, draw = HARDWARE[model], random.Random(0)
    for _ in range(150):
        m, n, k = (int(2 ** draw.uniform(0, 13)) for _ in range(3))
        dtype, layout = draw.choice(ALL_TYPES), draw.choice(["nn", "nt", "tn", "tt"])
        arguments = (
            dtype,
            m,
            n,
            k,
            layout,
            draw.choice([(), (3,)]),
            hardware,
            draw.choice([dtype, *ALL_TYPES]),
        )
        limit = draw.choice([1, 1 << 20, 1 << 40])
        candidates = plan(*arguments, memory_limit=limit)["candidates"]
        assert len(dict(candidates)) == len(candidates) and 0 < candidates[0][1] < math.inf
        for kernel, _ in candidates[0], draw.choice(candidates):
            found = plan(*arguments, memory_limit=limit, kernel=kernel)
            assert found["workspace_bytes"] <= limit
            for step in found["steps"]:
                assert 0 < step["blocks"] < 2**31 and 0 < step["threads"] <= 1024
                assert step["shared_bytes"] <= hardware["block_shared_bytes"]
                assert step["name"] != "hopper" or model == "h100"


def test_huge_integer_products_stay_on_tensor_cores():
    a = np.broadcast_to(np.zeros(24576, np.int64), (24576, 24576))
    assert _cgemm._plan(H100, a, a)["kernel"].startswith("slices")


def test_an_endless_sum_is_refused():
    a = np.broadcast_to(np.int8(1), (2**62 + 1,))
    with pytest.raises(ValueError, match=r"at most 2\^60"):
        _cgemm._plan(H100, a, a)


def test_an_unknown_kernel_is_refused_with_the_known_ones():
    with pytest.raises(ValueError, match=r"'fastest' is not among.*hopper_half"):
        plan("float16", 512, 512, 512, kernel="fastest")


@pytest.mark.parametrize(
    "kernel",
    [
        "hopper_integer_128x256",
        "hopper_half_128x256_triangle",
        *(f"hopper_half_64x64_parts{count}" for count in (0, 1, -2, 5, 10**30)),
    ],
)
def test_so_is_one_that_cannot_make_the_product(kernel):
    with pytest.raises(ValueError, match="is not among"):
        plan("float16", 512, 512, 512, kernel=kernel)


@pytest.mark.parametrize("shape", [(20, 24, 256), (16, 16, 2**16)])
def test_residues_are_offered_where_slim_kernels_lead(shape):
    assert any(name.startswith("residues") for name, _ in plan("float64", *shape)["candidates"])
