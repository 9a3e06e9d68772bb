"""Integers of 16 to 64 bits as shifted 8-bit products, bit for bit."""

import _cgemm
import numpy as np
import pytest
from support import draw, operands, place
from support.hardware import HARDWARE

small = pytest.mark.small


def forced(gpu, *arguments, **options):
    """The options that make this product go by slices."""
    candidates = gpu.explain(*arguments, **options).candidates
    return options | {"kernel": next(name for name in candidates if name.startswith("slices"))}


@pytest.mark.parametrize(
    ("a_type", "b_type", "out_dtype"),
    [
        pytest.param("int16", "int16", None, marks=small),
        pytest.param("int32", "int32", None, marks=small),
        pytest.param("int64", "int64", None, marks=small),
        pytest.param("int32", "int16", "int64", marks=small),
        pytest.param("int8", "uint32", None, marks=small),
        ("uint16", "uint16", "uint64"),
        ("uint64", "uint64", None),
        ("int16", "uint8", "int32"),
        ("int64", "bool", None),
        ("int64", "int32", "int8"),
        ("int32", "int32", "float64"),
        ("int16", "int16", "bool"),
    ],
)
def test_every_bit_of_the_result(gpu, a_type, b_type, out_dtype):
    a, b = operands(37, 45, 53, a_type, b_type, align=16)
    for x in a, b.T:
        if x.dtype != bool:
            x[0], x[1], x[2] = np.iinfo(x.dtype).min, np.iinfo(x.dtype).max, 0
    gpu.check(a, b, **forced(gpu, a, b, out_dtype=out_dtype))


@pytest.mark.parametrize(
    ("dtype", "out_dtype", "depth"),
    [
        pytest.param("uint64", None, 8400, marks=small),
        ("uint64", None, 70001),
        ("int32", "int64", 70001),
        ("uint32", None, 70001),
    ],
)
def test_sums_of_slices_past_32_bits(gpu, dtype, out_dtype, depth):
    a, b = operands(16, 16, depth, dtype, align=16)
    a[0], b[:, 0] = ~np.zeros((), dtype), ~np.zeros((), dtype)
    gpu.check(a, b, **forced(gpu, a, b, out_dtype=out_dtype))


@small
def test_an_epilogue_gets_the_unwrapped_sum(gpu):
    a, b = operands(37, 45, 53, "int32", "int16", align=16)
    shifts = np.arange(45) % 9 + 24
    options = {"epilogue": lambda x, shift: x >> shift, "epilogue_args": (shifts,)}
    expected = a.astype(np.int64) @ b >> shifts
    np.testing.assert_array_equal(gpu.gemm(a, b, **forced(gpu, a, b, **options)), expected, strict=True)


@small
def test_panels_of_a_batch_update_c_in_place_once(gpu):
    a, b = draw((2, 200, 70), "int32", seed=1), draw((70, 135), "int32", seed=2)
    a, b = place(a, "t", flip=[1], offset=1), place(b, "t", step=2)
    x = draw((2, 200, 135), "int32")
    whole = gpu.explain(a, b, 2, 3, x, **forced(gpu, a, b, 2, 3, x, out=x)).workspace_bytes
    options = forced(gpu, a, b, 2, 3, x, out=x, memory_limit=whole * 4 // 10)
    assert gpu.explain(a, b, 2, 3, x, **options).workspace_bytes <= options["memory_limit"]
    gpu.check(a, b, 2, 3, x, **options)


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_a_product_of_many_tiles(gpu, dtype):
    """Checked by its action on a few vectors, since NumPy would take seconds over it."""
    a, b = operands(2048, 2048, 2048, dtype)
    vectors = draw((2048, 8), dtype) | 1
    np.testing.assert_array_equal(gpu.gemm(a, b, **forced(gpu, a, b)) @ vectors, a @ (b @ vectors))


@pytest.mark.parametrize("model", HARDWARE)
@pytest.mark.parametrize(("dtype", "products"), [("int16", 2), ("uint32", 4), ("int64", 8)])
def test_large_products_take_one_multiply_for_each_byte(model, dtype, products):
    hardware, a, larger = HARDWARE[model], np.empty((4096, 4096), dtype), np.empty((8192, 8192), dtype)
    assert _cgemm._plan(hardware, larger, larger)["kernel"].startswith("slices")
    kernel = next(name for name, _ in _cgemm._plan(hardware, a, a)["candidates"] if name.startswith("slices"))
    found = _cgemm._plan(hardware, a, a, kernel=kernel)
    assert sum(step["name"] in ("hopper", "portable") for step in found["steps"]) == products
