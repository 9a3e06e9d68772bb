"""gemm with a Quantized as either factor, on each route and with the other arguments."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import assert_product, draw, place, run_python
from support.quantized import FORMATS, draw_quantized, sample

import cgemm


def check(backend, x, shape, turn=lambda w: w.mT, first=False, options=None, **settings):
    """`x` by a turn of drawn weights. Returns the kernel's name."""
    w, elements = draw_quantized(shape, **settings, put=backend.put)
    order, options = slice(None, None, -1 if first else 1), options or {}
    result = backend.gemm(*(x, turn(w))[order], **options)
    counted = x.real.dtype if x.dtype.kind in "fc" or x.dtype.name == "bfloat16" else np.dtype("float32")
    assert result.dtype == (x.dtype if x.dtype.kind == "c" else counted)
    assert_product(result, *(x, turn(elements).astype(counted))[order])
    return backend.explain(*(x, turn(w))[order], **options).kernel


@pytest.mark.parametrize(
    ("rows", "settings"),
    [
        pytest.param(3, {"zeros": "uint8", "scales": "float16", "block": (1, 128)}, marks=pytest.mark.small),
        (1, {"block": (1, 16), "scales": "float8_e4m3fn"}),
        (1, {"format": "int8", "zeros": "float32", "block": (4, 4096)}),
        (7, {"format": "float8_e4m3fn", "block": (128, 128)}),
        (2, {"format": "float4_e2m1fn", "scales": "uint8"}),
    ],
)
def test_a_few_rows_are_decoded(backend, thorough, rows, settings):
    sample(thorough or rows > 1)
    for k in 22, 2880 + 6:
        assert "decode" in check(backend, draw((rows, k), "bfloat16"), (37, k), **settings)


def test_many_rows_on_both_sides_and_axes(backend, thorough):
    sample(thorough)
    for first in False, True:
        for turn, k in [(lambda w: w.mT, 208), (lambda w: w, 72)]:
            x = draw((k, 48) if first else (48, k), "bfloat16")
            side = (lambda w, turn=turn: turn(w).mT) if first else turn
            assert "decode" not in check(backend, x, (72, 208), side, first, block=(2, 16), zeros="uint8")


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64", "int8", "complex64"])
@pytest.mark.parametrize("format", FORMATS)
def test_types_and_routes_on_the_cpu(cpu, format, dtype):
    for rows, block in (5, (1, 32)), (70, (3, 7)):
        x = place(draw((rows, 700), dtype), "t")
        w, _ = draw_quantized((131, 700), format, block)
        for kernel in cpu.explain(x, w.T).candidates:
            options = {"kernel": kernel}
            assert check(cpu, x, (131, 700), options=options, format=format, block=block) == kernel
        check(cpu, draw((131, rows), dtype), (131, 700), lambda w: w.T, True, format=format, block=block)


@pytest.mark.parametrize(
    ("x", "shape"),
    [
        ((64,), (3, 5, 64)),
        ((2, 1, 3, 64), (4, 5, 64)),
        ((6, 1, 64), (9, 64)),
        ((30, 64), (7, 1, 64)),
        ((3, 0), (4, 0)),
    ],
)
def test_batches_and_vectors(cpu, x, shape):
    for ordered in False, True:
        check(cpu, draw(x, "float32"), shape, ordered=ordered)
        check(cpu, draw(x, "float32"), shape, options={"kernel": "cpu_direct"}, ordered=ordered)
    w, elements = draw_quantized((6, 5, 64))
    assert_product(cpu.gemm(w.T, x := draw((6, 2), "float32")), elements.T.astype("float32"), x)


def test_an_order_and_a_batch(backend, thorough):
    sample(thorough)
    check(backend, draw((2, 1, 48, 208), "bfloat16"), (3, 72, 208), zeros="uint8", ordered=True)


def test_both_factors(backend):
    settings = {"format": "float8_e4m3fn", "put": backend.put}
    (a, x), (b, y) = (
        draw_quantized((40, 300), block=(1, 128), **settings),
        draw_quantized((150, 300), block=(128, 128), **settings),
    )
    of_float8 = backend.promise(x.astype(a.format), y.T.astype(b.format), "classical", {})
    assert_product(backend.gemm(a, b.T), x.astype("float32"), y.T.astype("float32"), **of_float8)


@pytest.mark.parametrize("rows", [3, 48])
def test_the_other_arguments(backend, thorough, rows):
    sample(thorough or rows == 3)
    w, elements = draw_quantized((72, 208), block=(2, 16), zeros="uint8", put=backend.put)
    x, c = draw((rows, 208), "bfloat16", "whole"), draw((rows, 72), "float32", "whole")
    sums = x.astype(float) @ elements.T
    expected = np.maximum(2 * sums - c, 0)
    assert_array_equal(backend.gemm(x, w.T, 2, -1, c, out=c, epilogue="relu"), expected)
    assert_array_equal(backend.gemm(x, w.T, epilogue=lambda d: d.argmax(axis=1)), sums.argmax(1))


def test_reductions_along_each_axis(cpu):
    w, elements = draw_quantized((300, 64))
    for rows in 1, 5, 100:
        x = draw((rows, 64), "float32", "whole")
        for axis in 0, 1, None:
            found = cpu.gemm(x, w.T, epilogue=lambda d, axis=axis: (d.max(axis), d.argmin(axis)))
            assert_array_equal(found, [(x @ elements.T).max(axis), (x @ elements.T).argmin(axis)])


def test_panels_stay_within_the_limit(gpu):
    w, elements = draw_quantized((3, 72, 208), block=(2, 16), zeros="uint8", put=gpu.put)
    x = draw((48, 208), "bfloat16", "whole")
    assert gpu.explain(x, w.mT).workspace_bytes > 3 * 72 * 208 * 2
    assert gpu.explain(x, w.mT, memory_limit=40_000).workspace_bytes <= 40_000
    assert_product(gpu.gemm(x, w.mT, memory_limit=40_000), x, elements.mT.astype("bfloat16"), bound="exact")
    with pytest.raises(MemoryError, match="memory_limit leaves 100 bytes"):
        gpu.gemm(x, w.mT, memory_limit=100)


def test_host_weights_beside_a_gpu_and_streamed(gpu):
    w, elements = draw_quantized((72, 208), block=(2, 16), zeros="uint8")
    x = draw((48, 208), "bfloat16", "whole")
    for result in gpu.gemm(x, w.T), cgemm.gemm(x, w.T, device="cuda"):
        assert_product(result, x, elements.T.astype("bfloat16"), bound="exact")


def test_special_values_and_late_overflow(backend):
    """Unscaled, these terms would add up to more than float32 holds."""
    values, scales = np.full((3, 16), 127, np.int8), np.float32([[2**-10], [np.nan], [0]])
    w = cgemm.Quantized(backend.put(values), backend.put(scales), format="int8", block=(1, 16))
    assert_array_equal(backend.gemm(np.full(16, 2**124, np.float32), w.T), [127 * 2.0**118, np.nan, 0])
    assert_array_equal(backend.gemm(np.full(16, np.inf, np.float32), w.T), [np.inf, np.nan, np.nan])


def test_out_may_be_its_own_scales(cpu):
    w, elements = draw_quantized((64, 64), block=(1, 1), format="int8")
    x = draw((64, 64), "float32", "whole")
    assert_array_equal(cgemm.gemm(x, w.T, out=w.arrays()[1], device="cpu"), x @ elements.T)


def digests():
    found = []
    for format in FORMATS:
        w = cgemm.quantize(draw((600, 1000), "float32"), format)
        for rows in 1, 5, 40:
            x = draw((rows, 1000), "float32")
            found.append(cgemm.gemm(x, w.T, device="cpu"))
            assert_product(found[-1], x, w.T.dequantize())
    return [float(x.view(np.uint32).sum(dtype=np.uint64)) for x in found]


def test_threads_change_no_bit_and_the_portable_loops_agree():
    script = f"import {__name__} as tests; print(tests.digests())"
    assert run_python("-c", script, CGEMM_NUM_THREADS=5).strip() == str(digests())
    run_python("-c", script, CGEMM_CPU_ISA="portable")


def test_frames_keep_their_labels_checked():
    pandas = pytest.importorskip("pandas")
    w, elements = draw_quantized((2, 4))
    frame = pandas.DataFrame(draw((3, 4), "float64", "whole"), index=list("xyz"))
    assert_array_equal(cgemm.gemm(frame, w.T), frame.to_numpy() @ elements.T)
    assert cgemm.explain(frame, w.T).device == "cpu"
    with pytest.raises(ValueError, match="labels on axis 0 of a and on axis 0 of c disagree"):
        cgemm.gemm(frame, w.T, c=pandas.DataFrame(np.ones((3, 2)), index=list("zyx")))
