"""Quantised arrays with the elements that they stand for, found from the definition alone."""

import itertools

import ml_dtypes
import numpy as np
import pytest

import cgemm

FORMATS = ["int4", "int8", "float8_e4m3fn", "float4_e2m1fn"]


def unpacked(pairs):
    return np.stack([pairs & 15, pairs >> 4], -1).reshape(*pairs.shape[:-1], 2 * pairs.shape[-1])


def elements_of(values, scales, zeros=None, *, format, block, order=None):
    """In float64, with ml_dtypes reading the narrow floats."""
    levels = unpacked(values) if "4_" in format or format == "int4" else values
    levels = (levels.view(ml_dtypes.float4_e2m1fn) if format == "float4_e2m1fn" else levels).astype(float)
    scales = scales.view(ml_dtypes.float8_e8m0fnu) if scales.dtype == np.uint8 else scales
    rows, columns = (np.arange(size) // step for size, step in zip(levels.shape[-2:], block, strict=True))
    zeros = 8 * (format == "int4") if zeros is None else zeros.astype(float)[..., rows[:, None], columns]
    stored = (levels - zeros) * scales.astype(float)[..., rows[:, None], columns]
    return stored if order is None else stored[..., np.argsort(order)]


def draw_quantized(
    shape, format="int4", block=(1, 32), scales="float32", zeros=None, ordered=False, put=lambda x: x, seed=0
):
    """A Quantized and its elements. Those are exact in bfloat16, so every route has the same terms."""
    random = np.random.default_rng(seed)
    if format in ("int4", "float4_e2m1fn"):
        values = random.integers(0, 256, (*shape[:-1], shape[-1] // 2), np.uint8)
    else:
        values = random.integers(-120, 120, shape).astype(format)
    blocks = (*shape[:-2], *(-(-size // step) for size, step in zip(shape[-2:], block, strict=True)))
    powers = random.integers(-4, 1, blocks)
    arrays = [values, (powers + 127 if scales == "uint8" else 2.0**powers).astype(scales)]
    arrays += [random.integers(0, 16, blocks).astype(zeros)] if zeros else []
    settings = {"format": format, "block": block, "order": random.permutation(shape[-1]) if ordered else None}
    return cgemm.Quantized(*map(put, arrays), **settings), elements_of(*arrays, **settings)


def grouped_product(a, b, sizes, c=0.0, epilogue=lambda d: d):
    """The definition of both forms, in float64."""
    ends, a, b = np.cumsum([0, *sizes]), np.asarray(a, float), np.asarray(b, float)
    spans = [slice(*pair) for pair in itertools.pairwise(ends)]
    if b.ndim == 2:
        return epilogue(np.reshape([a[:, span] @ b[span] for span in spans], (-1, len(a), b.shape[1])) + c)
    result = np.zeros((len(a), b.shape[2]))
    addends = np.broadcast_to(c, (len(b), *result.shape))
    for span, matrix, addend in zip(spans, b, addends, strict=True):
        result[span] = epilogue(a[span] @ matrix + addend[span])
    return result


def sample(is_wanted):
    """Each case would compile kernels of its own on a GPU."""
    if not is_wanted:
        pytest.skip("on a GPU, this runs only with --thorough")
