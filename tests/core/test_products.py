"""Products against numpy.matmul, on every back end and every candidate kernel.

Whole numbers make every order of summation give the same bits, so they test indexing exactly.
"""

import numpy as np
import pytest
from support import ALL_TYPES, LAYOUTS, draw, operands, place
from support.candidates import check_candidates, main_loop, methods, output, tiles_and_methods

small = pytest.mark.small

# One type for each kind of multiply-add, with a result that holds its sums.
UNITS = {
    "bfloat16": "bfloat16",
    "float16": "float32",
    "float8_e4m3fn": "bfloat16",
    "int8": "int32",
    "int32": "int32",
    "float32": "float32",
    "float64": "float64",
    "complex64": "complex64",
    "complex128": "complex128",
}


@small
@pytest.mark.parametrize("dtype", ALL_TYPES)
def test_every_type(backend, dtype):
    backend.check(*operands(150, 136, 144, dtype, layout="nt", align=16), bound="typical")
    backend.check(*operands(133, 136, 176, dtype, layout="nt", align=16, values="uniform"), bound="typical")


@pytest.mark.parametrize("a_type", ALL_TYPES)
def test_every_mix_of_types_on_the_cpu(cpu, a_type):
    for b_type in ALL_TYPES:
        cpu.check(*operands(37, 41, 29, a_type, b_type, layout="tn"))
        cpu.check(*operands(1, 3, 5, a_type, b_type))


@pytest.mark.parametrize(
    ("a_type", "b_type"),
    [
        pytest.param("float16", "int8", marks=small),
        pytest.param("uint8", "int8", marks=small),
        pytest.param("float32", "complex64", marks=small),
        ("uint8", "bfloat16"),
        ("bool", "int8"),
        ("float16", "bfloat16"),
        ("float8_e4m3fn", "float8_e5m2"),
        ("float8_e5m2", "bfloat16"),
        ("complex128", "float32"),
        ("float32", "float64"),
        ("int16", "uint32"),
        ("int64", "uint64"),
        ("int32", "float16"),
    ],
)
def test_mixed_operands(backend, a_type, b_type):
    backend.check(*operands(140, 152, 160, a_type, b_type, align=16))


@pytest.mark.parametrize(
    ("dtype", "layout"),
    [
        *(("bfloat16", layout) for layout in LAYOUTS),
        *zip(list(UNITS)[1:], ["tt", "nt", "nn", "tn", "nt", "tn", "nn", "tt"], strict=True),
    ],
)
def test_every_candidate_on_ragged_tiles(backend, thorough, dtype, layout):
    a, b = operands(259, 269, 277, dtype, layout=layout, values="whole", align=16)
    check_candidates(
        backend, None if thorough else tiles_and_methods, a, b, out=output((259, 269), UNITS[dtype], align=16)
    )


@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
@pytest.mark.parametrize(
    ("batch", "m", "n", "k"),
    [((), 1, 515, 1030), ((), 515, 3, 1030), ((), 24, 40, 4099), ((301,), 4, 4, 4)],
    ids=["vector", "skinny", "deep", "tiny"],
)
def test_every_candidate_on_other_shapes(backend, thorough, dtype, batch, m, n, k):
    a, b = operands(m, n, k, dtype, batch=batch, values="whole", align=16)
    check_candidates(backend, None if thorough else methods, a, b)


@small
@pytest.mark.parametrize(
    ("dtype", "precision"),
    [("bfloat16", None), ("int8", None), ("float32", None), ("float32", "tf32"), ("float64", None)],
)
def test_each_family_with_a_batch_and_c(backend, dtype, precision):
    a, b = operands(137, 75, 203, dtype, layout="nt", batch=(2,), values="whole", align=16)
    c = place(draw((2, 137, 75), UNITS[dtype], "whole"), align=16)
    check_candidates(
        backend, main_loop, a, b, 3, 2, c, out=output(c.shape, c.dtype, align=16), precision=precision
    )


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", ["int8", "float8_e5m2", "float32", "float64", "complex64"])
def test_layouts(backend, dtype, layout):
    a, b = operands(520, 392, 264, dtype, layout=layout, values="whole", align=16)
    backend.check(a, b, out_dtype=UNITS.get(dtype), bound="exact")


# CUTLASS's shapes: for each M x N, its values of K.
CUTLASS_SHAPES = {
    (2, 2): [2],
    (21, 112): [9, 17],
    (47, 256): [16],
    (64, 64): [1, 8, 9, 16, 17, 64, 256],
    (79, 112): [8, 16],
    (97, 112): [64],
    (124, 126): [32],
    (127, 388): [190],
    (128, 32): [1, 2, 4, 9, 10, 17, 20, 36, 256],
    (128, 81): [1, 9, 17],
    (128, 128): [1, 2, 9, 17, 18, 36, 64, 1024],
    (211, 256): [16],
    (508, 252): [120],
    (516, 260): [16],
    (1024, 64): [4096],
    (1025, 512): [128],
    (1030, 260): [16],
}
CUTLASS_SCALARS = [(1, 0), (2, 0), (1, 1), (2, 1), (3, 2)]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_cutlass_shapes(backend, thorough, dtype, layout):
    scalars = CUTLASS_SCALARS if thorough else [CUTLASS_SCALARS[LAYOUTS.index(layout) + (dtype == "float32")]]
    shapes = [(m, n, k) for (m, n), depths in CUTLASS_SHAPES.items() for k in depths]
    for index, (m, n, k) in enumerate(shapes):
        a, b = operands(m, n, k, dtype, layout=layout, values="whole", seed=index, align=16)
        c = place(draw((m, n), dtype, "whole", index), align=16)
        for alpha, beta in scalars if m * n < 2**16 else [scalars[index % len(scalars)]]:
            backend.check(a, b, alpha, beta, c, out=output((m, n), dtype, align=16), bound="exact")


@pytest.mark.parametrize("dtype", ["bfloat16", "int8", "float64"])
def test_sizes_around_the_edges_of_tiles(backend, dtype):
    sizes = [63, 64, 65, 127, 128, 129, 255, 256, 257]
    for index, m in enumerate(sizes):
        n, k = sizes[(2 * index + 1) % 9], sizes[(4 * index + 5) % 9]
        a, b = operands(m, n, k, dtype, layout="nt", values="whole", align=16)
        backend.check(a, b, out=output((m, n), UNITS[dtype], align=16), bound="exact")


PLACEMENTS = {
    "odd_rows": {"pad": 1},
    "offset_base": {"align": 16, "offset": 8},
    "stepped": {"layout": "t", "step": 3},
    "reversed": {"flip": (-1, -2)},
    "misaligned": {"offset": 1},
}


@pytest.mark.parametrize("dtype", [pytest.param("float16", marks=small), "float64"])
@pytest.mark.parametrize("placement", PLACEMENTS)
def test_strides_of_every_argument(backend, dtype, placement):
    a, b, c = (draw(shape, dtype, "whole", shape) for shape in [(138, 150), (150, 142), (138, 142)])
    a, b, c = (place(x, **PLACEMENTS[placement]) for x in (a, b, c))
    backend.check(a, b, 2, -1, c, out=output(c.shape, dtype, **PLACEMENTS[placement]), bound="exact")


@small
def test_zero_and_overlapping_strides(backend):
    rows = np.broadcast_to(place(draw(90, "float32", "whole")), (70, 90))
    windows = np.lib.stride_tricks.sliding_window_view(place(draw(90 + 74, "float32", "whole")), 75)
    backend.check(rows, windows, bound="exact")


def test_a_field_of_a_record_array(backend):
    records = np.zeros((40, 40), [("tag", "u1"), ("value", "f8"), ("weight", "f4")])
    records["value"], records["weight"] = draw((40, 40), "float64"), draw((40, 40), "float32")
    backend.check(records["value"], records["weight"].T)


@pytest.mark.parametrize(
    ("a_shape", "b_shape"),
    [
        pytest.param((96,), (96,), marks=small),
        ((96,), (96, 40)),
        ((40, 96), (96,)),
        ((96,), (3, 96, 40)),
        ((3, 40, 96), (96,)),
        ((5, 72, 96), (96, 80)),
        ((72, 96), (5, 96, 80)),
        pytest.param((3, 1, 72, 96), (2, 96, 80), marks=small),
        ((2, 1, 3, 1, 2, 8, 16), (2, 1, 2, 1, 16, 8)),
        ((0, 8, 16), (16, 8)),
        ((0, 16), (16, 8)),
        ((8, 16), (16, 0)),
        pytest.param((8, 0), (0, 8), marks=small),
        ((0,), (0,)),
    ],
    ids=str,
)
def test_vectors_batches_and_empty_axes(backend, a_shape, b_shape):
    a, b = place(draw(a_shape, "float16", "whole")), place(draw(b_shape, "float16", "whole", 1))
    backend.check(a, b, bound="exact")


def test_batch_axes_in_any_order(backend):
    a, b = operands(72, 80, 64, "bfloat16", batch=(3, 2, 4), values="whole")
    backend.check(a.transpose(2, 1, 0, 3, 4)[::-1], b.transpose(2, 1, 0, 3, 4)[:, ::-1], bound="exact")


@pytest.mark.parametrize("dtype", [pytest.param("bfloat16", marks=small), "float32", "float64", "complex64"])
def test_gram_matrices_are_exactly_symmetric(backend, dtype):
    a = place(draw((392, 136), dtype))
    for x in (a, a.T) if dtype == "float32" else (a,):
        result = backend.check(x, x.T, bound="typical")
        np.testing.assert_array_equal(result, result.T)


def test_every_candidate_on_a_gram_matrix(backend, thorough):
    a = place(draw((530, 200), "float16", "whole"))
    check_candidates(
        backend, None if thorough else methods, a, a.T, 2, 1, place(draw(530, "float16", "whole"))
    )


@small
@pytest.mark.parametrize(("c_type", "c_shape"), [("float16", (70,)), ("float32", (137, 70))])
def test_c_with_aligned_rows_that_end_inside_a_tile(backend, c_type, c_shape):
    a, b = operands(137, 70, 80, "float16", layout="nt", values="whole", align=16)
    check_candidates(backend, main_loop, a, b, 1, 2, place(draw(c_shape, c_type, "whole"), align=16))


@pytest.mark.parametrize("c_shape", [(), (136,), (150, 1), (150, 136), (2, 1, 136), (2, 150, 136)], ids=str)
def test_c_broadcasts(backend, c_shape):
    a, b = operands(150, 136, 72, "bfloat16", batch=(2,))
    backend.check(a, b, 0.3, -1.7, place(draw(c_shape, "bfloat16")))


@pytest.mark.parametrize(
    ("dtype", "c_type", "alpha", "beta"),
    [
        pytest.param("complex64", "complex64", 0.5 - 2j, 1j, marks=small),
        ("float32", "float32", 1j, None),
        ("float16", "float64", None, None),
        ("float64", "int8", -1e100, 1e100),
        ("int64", "int64", 2**63 - 1, -(2**62)),
        ("uint8", "int32", -3, 5),
        ("int16", "int16", 0.5, 2),
        ("bool", "bool", None, None),
        ("bool", "bool", 2, 3),
    ],
)
def test_scalars_and_the_type_of_c(backend, dtype, c_type, alpha, beta):
    backend.check(*operands(70, 72, 48, dtype), alpha, beta, place(draw((70, 72), c_type)))


@small
def test_scalars_held_in_arrays(backend):
    a, b = operands(70, 72, 48, "float32")
    c = place(draw((70, 72), "float32"))
    backend.check(a, b, np.array(1.5, np.float32), np.array(-2, np.int64), c)
    a[3, 3] = np.nan
    backend.check(a, b, np.array(0, np.float32), np.array(2, np.int64), c)


@pytest.mark.parametrize("dtype", [pytest.param("bfloat16", marks=small), "float32", "int32"])
def test_update_in_place(backend, dtype):
    for m, n, k in (150, 136, 72), (24, 40, 4096):
        x = place(draw((m, n), dtype, "whole"))
        backend.check(*operands(m, n, k, dtype, values="whole"), 2, 3, x, out=x, bound="exact")


@pytest.mark.parametrize(("conj_a", "conj_b"), [(True, False), (False, True), (True, True)])
@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_conjugates(backend, dtype, conj_a, conj_b):
    backend.check(*operands(136, 130, 132, dtype), conj_a=conj_a, conj_b=conj_b, bound="typical")


@pytest.mark.parametrize(
    ("dtype", "alpha", "out_dtype"),
    [
        pytest.param("int8", 0.002, "int8", marks=small),
        ("int8", None, "int64"),
        ("int8", None, "float32"),
        ("uint8", 1e-3, "bfloat16"),
        ("bool", None, "int32"),
        ("int32", None, "int64"),
        ("int64", None, "int16"),
        ("bfloat16", None, "float32"),
        ("bfloat16", 30, "float8_e4m3fn"),
        ("float16", 4000, "float8_e5m2"),
        ("float16", 4000, "float16"),
        ("float16", None, "float64"),
        ("float32", 20, "uint8"),
        ("float32", None, "complex128"),
        ("float64", None, "bfloat16"),
        ("float64", 1e18, "int64"),
        ("complex128", None, "complex64"),
    ],
)
def test_result_types_round_once_and_saturate(backend, dtype, alpha, out_dtype):
    backend.check(*operands(150, 144, 80, dtype, layout="nt"), alpha, out_dtype=out_dtype)


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_8_bit_sums_past_32_bits(backend, dtype):
    extreme = np.iinfo(dtype).min or np.iinfo(dtype).max
    a, b = np.full((17, 140_000), extreme, dtype), np.full((24, 140_000), extreme, dtype).T
    assert backend.check(a, b, out_dtype="int64")[0, 0] == 140_000 * extreme**2 > 2**31


@pytest.mark.parametrize("dtype", ["bfloat16", "float32", "float64", "complex64"])
def test_nan_and_infinity_stay_in_their_rows_and_columns(backend, dtype):
    a, b = operands(150, 136, 144, dtype, layout="nt", align=16)
    a[3, 0], a[149, 143], b[70, 135], b[71, 135], b[5, 64] = np.nan, np.inf, np.inf, -np.inf, np.inf
    a[9, 5] = 0
    result = backend.check(a, b)
    assert np.isfinite(result).sum() == 148 * 134


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_native_precision(backend, dtype):
    backend.check(*operands(260, 264, 512, dtype), precision="native", bound="typical")
