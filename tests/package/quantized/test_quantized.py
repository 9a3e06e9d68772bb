"""What a Quantized stands for, how one is made, and its members."""

import copy
import pickle

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import draw, place
from support.quantized import FORMATS, draw_quantized, elements_of, grouped_product, sample, unpacked

import cgemm
from cgemm import Quantized


@pytest.mark.parametrize("format", FORMATS)
def test_every_code_and_power(backend, format):
    values = np.tile(np.arange(256, dtype=np.uint8), (256, 1))
    values = values if "4_" in format or format == "int4" else values.view(format)
    arrays, settings = (
        (values, np.arange(256, dtype=np.uint8)[:, None]),
        {"format": format, "block": (1, 512)},
    )
    found = backend.get(Quantized(*map(backend.put, arrays), **settings).dequantize())
    with np.errstate(over="ignore"):
        assert_array_equal(found, elements_of(*arrays, **settings).astype(np.float32), strict=True)


@pytest.mark.parametrize(
    ("shape", "dtype", "settings"),
    [
        pytest.param((2, 5, 74), "bfloat16", {"block": (2, 16), "zeros": "uint8"}, marks=pytest.mark.small),
        ((7, 38), "float64", {"block": (3, 5), "zeros": "float16", "scales": ">f8", "ordered": True}),
        ((2, 3, 2, 4, 1), "float16", {"format": "int8", "block": (3, 128), "scales": "float8_e4m3fn"}),
    ],
)
def test_blocks_zeros_and_orders(backend, thorough, shape, dtype, settings):
    sample(thorough or dtype == "bfloat16")
    w, elements = draw_quantized(shape, **settings, put=backend.put)
    assert_array_equal(backend.get(w.dequantize(dtype)), elements.astype(dtype), strict=True)
    assert_array_equal(backend.get(w.T.dequantize(dtype)), elements.T)


def test_arrays_of_any_layout():
    w, elements = draw_quantized((3, 6, 40), block=(2, 8), zeros="int32")
    arrays = (place(x, "f", step=2, flip=(1, 2), offset=1) for x in w.arrays())
    assert_array_equal(Quantized(*arrays, format="int4", block=(2, 8)).dequantize(), elements)
    listed = Quantized(w.arrays()[0], *(x.tolist() for x in w.arrays()[1:]), format="int4", block=[2, 8])
    assert_array_equal(listed.dequantize(), elements)


@pytest.mark.parametrize("format", ["int4", "int8"])
@pytest.mark.parametrize("block", [(1, 1), (3, 7), (1, 24), (19, 2000)], ids=str)
def test_the_cpu_expands_in_stretches_and_bands(format, block):
    for ordered, layout in (False, "n"), (False, "t"), (True, "n"), (True, "t"):
        settings = {"zeros": "int8", "ordered": ordered, "put": lambda x, layout=layout: place(x, layout)}
        w, elements = draw_quantized((2, 21, 1302), format, block, **settings)
        for dtype in "float32", "float64":
            for turn in lambda x: x, lambda x: x.mT, lambda x: x.T:
                assert_array_equal(turn(w).dequantize(dtype), turn(elements))
        x = draw((2, 1302), "float64", "whole")
        found = cgemm.gemm(x, w[0].T, group_sizes=[301, 1001], device="cpu")  # From the middle of a byte.
        assert_array_equal(found, grouped_product(x, elements[0].T, [301, 1001]))


def test_labelled_scales_meet_their_values():
    pandas = pytest.importorskip("pandas")
    values = pandas.DataFrame(np.int8([[1, 2], [3, 4]]), index=["p", "q"], columns=["x", "y"])
    scales = pandas.DataFrame({"scale": {"q": 10.0, "p": 1.0}})
    with pytest.raises(ValueError, match="axis 0 of values and on axis 0 of scales disagree"):
        Quantized(values, scales, format="int8", block=(1, 2))
    w = Quantized(values, scales.sort_index(), format="int8", block=(1, 2))
    assert w.dequantize().tolist() == [[1, 2], [30, 40]]


def test_scales_of_float8_e8m0fnu():
    w, elements = draw_quantized((3, 64), "float4_e2m1fn", scales="uint8")
    values, scales, _ = w.arrays()
    same = Quantized(values, scales.view(ml_dtypes.float8_e8m0fnu), format=w.format, block=w.block)
    assert_array_equal(same.dequantize(), elements)


def test_the_order_is_its_own():
    order = np.int32([1, 2, 0])
    w = Quantized(np.int8([[1, 2, 3]]), [[1.0]], format="int8", block=(1, 3), order=order)
    order.sort()
    assert w.dequantize().tolist() == copy.deepcopy(w).dequantize().tolist() == [[3, 1, 2]]


def split_halves(blocks):
    """GGUF's byte j holds elements j and j + 16."""
    codes = np.concatenate([blocks & 15, blocks >> 4], -1).reshape(len(blocks), -1)
    return codes[:, 0::2] | codes[:, 1::2] << 4


@pytest.mark.parametrize("kind", ["Q4_0", "Q8_0", "MXFP4"])
def test_it_reads_what_gguf_writes(backend, thorough, kind):
    sample(thorough or kind == "MXFP4")
    gguf = pytest.importorskip("gguf")
    packed = gguf.quantize(draw((9, 96), "float32"), gguf.GGMLQuantizationType[kind])
    blocks = packed.reshape(9, 3, -1)
    if kind == "MXFP4":
        format, values, scales = "float4_e2m1fn", split_halves(blocks[..., 1:]), blocks[..., 0]
    elif kind == "Q4_0":
        format, values, scales = (
            "int4",
            split_halves(blocks[..., 2:]),
            blocks[..., :2].view("float16")[..., 0],
        )
    else:
        format, scales = "int8", blocks[..., :2].view("float16")[..., 0]
        values = blocks[..., 2:].view("int8").reshape(9, 96)
    w = Quantized(backend.put(values), backend.put(scales), format=format, block=(1, 32))
    assert_array_equal(backend.get(w.dequantize()), gguf.dequantize(packed, gguf.GGMLQuantizationType[kind]))


def nearest(x, format, block):
    """The scales and the levels, by the definition."""
    rows, columns = (np.arange(0, size, step) for size, step in zip(x.shape[-2:], block, strict=True))
    largest = np.maximum.reduceat(np.maximum.reduceat(abs(x), rows, -2), columns, -1)
    highest = np.float32({"int4": 7, "int8": 127, "float8_e4m3fn": 448, "float4_e2m1fn": 6}[format])
    scales = 2 ** (np.floor(np.log2(largest)) - 2) if format == "float4_e2m1fn" else largest / highest
    spread = scales.repeat(block[0], -2).repeat(block[1], -1)[..., : x.shape[-2], : x.shape[-1]]
    ratios = np.clip(x / spread, -highest, highest)
    return scales, (np.rint(ratios) if "int" in format else ratios.astype(format).astype(np.float32)) * spread


@pytest.mark.parametrize(
    "format", [pytest.param(x, marks=[pytest.mark.small] * (x == "int4")) for x in FORMATS]
)
def test_quantize_rounds_to_nearest(backend, format):
    x = draw((2, 7, 300), "float32")
    x[0, 0, :32] = np.arange(32) * 0.25 - 7  # With every tie.
    for block in None, (3, 5), (128, 128):
        w = cgemm.quantize(backend.put(x), format, block)
        assert w.block == (block or (1, 32 if format == "float4_e2m1fn" else 128))
        values, scales, zeros = (None if part is None else backend.get(part) for part in w.arrays())
        expected_scales, expected = nearest(x, format, w.block)
        assert zeros is None and w.shape == x.shape
        assert_array_equal(
            scales.view(ml_dtypes.float8_e8m0fnu) if scales.itemsize == 1 else scales, expected_scales
        )
        assert_array_equal(
            elements_of(values, scales, format=format, block=w.block).astype("float32"), expected
        )


@pytest.mark.parametrize("format", FORMATS)
def test_the_cpu_rounds_in_patches_and_tiles(format):
    x = draw((2, 37, 1302), "float32")
    for block in (1, 1), (5, 3), (19, 1), (1, 257), (3, 600), (50, 2000):
        for given in x, place(x.astype("float64"), "t"):
            found = cgemm.quantize(given, format, block).dequantize()
            assert_array_equal(found, nearest(x, format, block)[1])


@pytest.mark.parametrize("format", FORMATS)
def test_quantize_at_the_extremes(backend, format):
    largest, smallest = np.finfo("float32").max, np.finfo("float32").smallest_subnormal
    x = np.float32([[0, 0], [np.nan, 1], [1, -np.inf], [largest, -largest], [smallest, 0]]).repeat(2, 1)
    w = cgemm.quantize(backend.put(x), format)
    found = elements_of(*map(backend.get, w.arrays()[:2]), format=format, block=w.block)
    assert not found[0].any() and np.isnan(found[1:3]).all()
    assert (
        np.all(abs(found[3]) <= largest)
        and np.all(found[3] / x[3] > 0.7)
        and np.all(abs(found[4]) <= smallest)
    )


def test_quantize_takes_any_real_array():
    x = draw((5, 64), "bfloat16")
    expected = cgemm.quantize(x.astype("float32"), "int4").dequantize()
    for same in x, place(x.astype(">f8"), "t", flip=(0,)), x.astype(float).tolist():
        assert_array_equal(cgemm.quantize(same, "int4").dequantize(), expected)
    assert cgemm.quantize(np.zeros((0, 4)), "int4").dequantize().shape == (0, 4)
    assert cgemm.quantize(np.zeros((3, 0)), "int8").dequantize().shape == (3, 0)


def words_of(nibbles, order=range(8)):
    """Along the last axis, nibble j holding element order[j] of each eight."""
    return sum(nibbles[:, i::8].astype(np.uint32) << 4 * j for j, i in enumerate(order)).view(np.int32)


def checkpoint(inputs, groups):
    random = np.random.default_rng(0)
    return (
        random.integers(0, 16, (inputs, 16)),
        random.integers(0, 16, (groups, 16)),
        draw((groups, 16), "float16"),
    )


@pytest.mark.parametrize("checkpoint_format", ["gptq", "gptq_v2"])
@pytest.mark.parametrize("arrangement", ["absent", "partial", "unsorted"])
def test_from_gptq(checkpoint_format, arrangement):
    inputs = 96 if arrangement == "absent" else 72
    codes, zeros, scales = checkpoint(inputs, 3)
    groups = np.arange(inputs, dtype=np.int32) // 32
    groups = np.random.default_rng(1).permutation(groups) if arrangement == "unsorted" else groups
    zeros[0, :3] = 0, 0, 5  # These borrow, since GPTQModel subtracts from whole words.
    stored_zeros = words_of(zeros) - np.int32(0x11111111 * (checkpoint_format == "gptq"))
    g_idx = None if arrangement == "absent" else groups
    w = Quantized.from_gptq(
        words_of(codes.T).T, stored_zeros, scales, g_idx, checkpoint_format=checkpoint_format
    )
    assert (w.shape, w.block, w.order is None) == ((16, inputs), (1, 32), arrangement != "unsorted")
    assert_array_equal(w.dequantize("float64").T, (codes - zeros[groups]) * scales[groups].astype(float))


def test_gptq_groups_of_a_doubtful_size_need_g_idx():
    codes, zeros, scales = checkpoint(192, 2)
    with pytest.raises(ValueError, match="96 or 128 each: pass g_idx"):
        Quantized.from_gptq(words_of(codes.T).T, words_of(zeros), scales)


def test_from_awq():
    codes, zeros, scales = checkpoint(64, 2)
    order = 0, 2, 4, 6, 1, 3, 5, 7
    w = Quantized.from_awq(words_of(codes, order), words_of(zeros, order), scales)
    assert_array_equal(
        w.dequantize("float64").T, (codes - zeros.repeat(32, 0)) * scales.repeat(32, 0).astype(float)
    )


def test_members():
    w, elements = draw_quantized((3, 4, 6, 40), block=(2, 16), zeros="uint8", ordered=True)
    assert (w.shape, w.ndim, w.format, w.block, w.device) == (elements.shape, 4, "int4", (2, 16), "cpu")
    assert w.nbytes == 12 * (6 * 20 + 3 * 3 * 5) + 4 * 40 and w.mT.block == (16, 2)
    assert repr(w) == "Quantized(shape=(3, 4, 6, 40), format='int4', block=(2, 16))"
    for part in lambda x: x.T, lambda x: x.mT, lambda x: x[-1], lambda x: x.mT[1:, 2], lambda x: x[0, 1].T:
        assert part(w).shape == part(elements).shape
        for same in part(w), pickle.loads(pickle.dumps(part(w))), copy.deepcopy(part(w)):
            assert_array_equal(same.dequantize(), part(elements))
    again = Quantized(*w.arrays(), format=w.format, block=w.block, order=w.order)
    assert again.arrays()[0] is w.arrays()[0] and len(list(w)) == 3
    x = draw((2, 40), "float32", "whole")
    assert_array_equal(x @ again.mT, x @ elements.mT)
    assert_array_equal(again @ x.T, elements @ x.T)
    assert unpacked(w.arrays()[0]).shape == w.shape


def test_it_moves_to_a_gpu_and_pickles_there(gpu):
    w, elements = draw_quantized((7, 38), block=(3, 5), zeros="float16", scales="float64", ordered=True)
    moved = cgemm.to_device(w.T)
    for same in moved, pickle.loads(pickle.dumps(moved)):
        assert same.device == "cuda:0"
        assert_array_equal(same.T.dequantize("float64").numpy(), elements)
    with pytest.raises(ValueError, match="scales is on the host, but"):
        Quantized(gpu.put(w.arrays()[0]), w.arrays()[1], format="int4", block=(3, 5))


BYTES, ONES = np.zeros((4, 8), np.uint8), np.ones((4, 2))
W = Quantized(BYTES, ONES, format="int4", block=(1, 8))
WORDS = np.zeros((2, 8), np.int32)


def make(values=BYTES, scales=ONES, zeros=None, **settings):
    return Quantized(values, scales, zeros, **{"format": "int4", "block": (1, 8)} | settings)


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda: make(format="int3"), ValueError, "format must be one of 'int4', 'int8'"),
        (lambda: make(format="int8"), TypeError, "values is uint8, but the format 'int8' holds them as int8"),
        (
            lambda: make(BYTES[0]),
            ValueError,
            r"values has shape \(8,\), but a Quantized has from 2 to 5 axes",
        ),
        (lambda: make(scales=ONES.T), ValueError, r"scales has shape \(2, 4\), but .* need \(4, 2\)"),
        (lambda: make(scales=ONES.astype(int)), TypeError, "scales is int64, but must have a float type"),
        (lambda: make(zeros=ONES[:1]), ValueError, r"zeros has shape \(1, 2\), but .* need \(4, 2\)"),
        (lambda: make(zeros=ONES * 1j), TypeError, "zeros is complex128"),
        (lambda: make(zeros=ONES, format="float4_e2m1fn"), ValueError, "zeros must be None"),
        (lambda: make(block=8), TypeError, "block must be two integers"),
        (lambda: make(block=(0, 8)), ValueError, "block must be two positive sizes"),
        (lambda: make(order=[0] * 16), ValueError, r"order must be a permutation of range\(16\)"),
        (lambda: cgemm.quantize(np.ones((2, 3)), "int4"), ValueError, "needs an even last axis"),
        (lambda: cgemm.quantize(ONES * 1j, "int8"), TypeError, "x is complex128"),
        (lambda: W.dequantize("int8"), TypeError, "must be a real float type"),
        (lambda: W[0], IndexError, "only on the axes before its rows"),
        (lambda: list(W), IndexError, "only on the axes before its rows"),
        (lambda: W.T.arrays(), ValueError, "is transposed"),
        (lambda: np.asarray(W), TypeError, "dequantize"),
        (lambda: cgemm.to_device(W, dtype="float16"), TypeError, "dtype does not apply to a Quantized"),
        (lambda: cgemm.gemm(ONES, ONES.T, c=W), TypeError, "c is a Quantized, which only a and b can be"),
        (
            lambda: cgemm.gemm(ONES, W.T),
            ValueError,
            r"b has shape \(16, 4\): the inner sizes 2 and 16 differ",
        ),
        (lambda: Quantized.from_gptq(WORDS, WORDS, np.ones((2, 8))), ValueError, r"qzeros .* need \(2, 1\)"),
        (lambda: Quantized.from_awq(WORDS, WORDS, np.ones((2, 8))), ValueError, r"need \(groups, 64\)"),
        (
            lambda: Quantized.from_gptq(WORDS, WORDS[:, :1], np.ones((2, 8)), [0] + [1] * 15),
            ValueError,
            "g_idx",
        ),
    ],
)
def test_errors(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake()
