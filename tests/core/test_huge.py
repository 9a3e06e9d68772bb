"""Sizes and offsets past 2^31 and 2^32. Data has a prime period, so a wrapped index meets other values."""

import numpy as np
import pytest
from support import draw

import cgemm

pytestmark = pytest.mark.huge

PERIOD = 251
PAST_31, PAST_32 = (PERIOD * (2**bits // PERIOD + 2) for bits in (31, 32))


def repeated(period, count):
    whole = np.empty((count // PERIOD, *period.shape), period.dtype)
    whole[...] = period
    return whole.reshape(count, *period.shape[1:])


def multiply(backend, a, b, **options):
    moved = [x if backend.name == "cpu" else cgemm.to_device(x) for x in (a, b)]
    return backend.get(cgemm.gemm(*moved, **backend.options, **options))


def assert_repeats(result, period):
    __tracebackhide__ = True
    wanted = np.ascontiguousarray(period, result.dtype).reshape(-1).view(np.uint8)
    periods = result.reshape(-1).view(np.uint8).reshape(-1, wanted.size)
    step = max(1, 2**24 // wanted.size)
    for start in range(0, len(periods), step):
        assert (periods[start : start + step] == wanted).all(), f"wrong from period {start} on"


def exact(a, b):
    return (a.astype(np.float64) @ b.astype(np.float64)).astype(np.int64)


def test_m_past_2_to_the_31(backend):
    a, b = draw((PERIOD, 2), "int8"), draw((2, 1), "int8", seed=1)
    assert_repeats(multiply(backend, repeated(a, PAST_31), b), exact(a, b))


def test_n_past_2_to_the_32(backend):
    a, b = np.array([3], np.int8), draw(PERIOD, "int8")
    assert_repeats(multiply(backend, a, repeated(b, PAST_32)[None]), 3 * b)


def test_k_past_2_to_the_32(backend):
    a, b = draw(PERIOD, "int8"), draw(PERIOD, "int8", seed=1)
    result = multiply(backend, repeated(a, PAST_32), repeated(b, PAST_32), out_dtype="int64")
    assert result == exact(a, b) * (PAST_32 // PERIOD)


def test_a_batch_past_2_to_the_31(backend):
    a, b = draw((PERIOD, 1, 1), "int8"), draw((PERIOD, 1, 1), "int8", seed=1)
    assert_repeats(multiply(backend, repeated(a, PAST_31), repeated(b, PAST_31)), exact(a, b))


def test_a_batched_result_past_2_to_the_31(backend):
    a, b = draw((PERIOD, 512, 1), "int8"), draw((PERIOD, 1, 512), "int8", seed=1)
    assert_repeats(multiply(backend, repeated(a, 33 * PERIOD), repeated(b, 33 * PERIOD)), a * b)


def test_a_tiled_result_past_2_to_the_32(backend):
    a, b = draw((PERIOD, 64), "bfloat16", "whole"), draw((64, 65536), "bfloat16", "whole", 1)
    assert_repeats(multiply(backend, repeated(a, 262 * PERIOD), b), exact(a, b))


def test_a_tiled_operand_past_2_to_the_32(backend):
    a, b = draw((PERIOD, 8192), "int8"), draw((8192, 32), "int8", seed=1)
    assert_repeats(multiply(backend, repeated(a, 2090 * PERIOD), b, out_dtype="int32"), exact(a, b))
