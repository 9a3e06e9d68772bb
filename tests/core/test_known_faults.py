"""Inputs that have broken other GEMM libraries. Each stands for a kind of fault."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import _cgemm
import numpy as np
import pytest
from support import assert_product, draw, operands, place, run_python
from support.hardware import HARDWARE

import cgemm

small = pytest.mark.small


@pytest.mark.parametrize("dtype", [pytest.param("bfloat16", marks=small), "float64"])
def test_a_zero_scalar_hides_nan(backend, dtype):
    a, b = operands(150, 136, 144, dtype, layout="nt", align=16)
    c = place(draw((150, 136), dtype))
    assert np.isfinite(backend.check(a, b, 1, 0, np.full_like(c, np.nan))).all()
    np.testing.assert_array_equal(backend.gemm(np.full_like(a, np.nan), b, 0, 1, c), c)


@small
def test_an_empty_sum_writes_zeros(backend):
    out = place(np.full((3, 2, 3), np.nan))
    assert not backend.gemm(np.ones((3, 2, 0)), np.ones((3, 0, 3)), out=out).any()
    backend.check(np.ones((3, 2, 0)), np.ones((3, 0, 3)), 3, 2, np.arange(3.0), bound="exact")


def test_a_batch_past_65535(backend):
    a, b = operands(8, 8, 64, "float16", batch=(61,), values="whole")
    repeat = np.arange(65536 + 9) % 61
    result = backend.gemm(a[repeat], b[repeat])
    np.testing.assert_array_equal(
        result.view(np.uint16), backend.check(a, b, bound="exact").view(np.uint16)[repeat]
    )


def test_out_is_an_operand(backend):
    a, b = operands(999, 999, 999, "float32", batch=(2,), values="whole")
    backend.check(a, b, out=a, bound="exact")


@small
def test_out_partly_overlaps_each_input(backend):
    for name in "abc":
        inputs = {key: place(draw((41, 40), "float32", "whole", ord(key))) for key in "abc"}
        a, b, c = (x[:40] for x in inputs.values())
        backend.check(a, b, 2, 3, c, out=inputs[name][1:], bound="exact")


@small
@pytest.mark.parametrize("placement", [{"layout": "f"}, {"flip": (0, 1, 2)}], ids=["fortran", "reversed"])
def test_a_batched_out_in_another_order(backend, placement):
    out = place(np.full((4, 2, 5), np.nan), **placement)
    backend.check(*operands(2, 5, 3, "float64", batch=(4,)), out=out)


def test_a_broadcast_operand_is_not_expanded(backend):
    a, b = draw((64, 256, 1, 100), "float32", "whole"), draw((256, 100, 100), "float32", "whole")
    assert backend.explain(a, b).workspace_bytes < 8 * b.nbytes  # Expanded, it would be 64 times its size.
    backend.check(a, b, bound="exact")


@small
def test_an_operand_that_starts_at_element_1(backend):
    a, b = operands(136, 128, 128, "float16", values="whole")
    backend.check(place(a, offset=2), b, bound="exact")


def test_a_flipped_operand(backend):
    a, b = operands(136, 128, 128, "float32", values="whole")
    backend.check(a[::-1], b[:, ::-1], bound="exact")


@pytest.mark.parametrize("dtype", [">f4", ">c16", ">i2"])
def test_big_endian_arrays(cpu, dtype):
    a, b, c = (draw((33, 33), dtype, seed=seed) for seed in range(3))
    cpu.check(a, b, 2, 3, c)
    assert_product(cpu.gemm(a, b, out=np.zeros_like(c)).astype(c.dtype.name), a, b)


@pytest.mark.parametrize("size", [1, 512])
def test_tf32_is_never_used_unasked(backend, size):
    a = np.full((size, size), 1024.5, np.float32)
    np.testing.assert_array_equal(backend.gemm(a, np.eye(size, dtype=np.float32)), a)


@small
def test_bool_sums_do_not_wrap(backend):
    power = np.array([[1, 0], [1, 1]], bool)
    for _ in range(8):
        power = backend.gemm(power, power)
    np.testing.assert_array_equal(power, [[True, False], [True, True]], strict=True)
    assert backend.gemm(np.ones((70, 512), bool), np.ones((512, 72), bool)).all()


@small
def test_int8_with_one_row_past_a_block(backend):
    backend.check(*operands(17, 16, 16, "int8", layout="nt"), out_dtype="int32")


def test_a_second_thread_s_first_call(backend):
    a, b = operands(150, 136, 144, "float32", layout="nt", align=16)
    here = backend.put(a), backend.put(b)
    with ThreadPoolExecutor(1) as pool:
        assert_product(backend.get(pool.submit(cgemm.gemm, *here, **backend.options).result()), a, b)


@pytest.mark.gpu
def test_a_product_on_a_side_stream_is_usable_at_once():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("PyTorch cannot use this GPU")
    a = torch.zeros(2048, 2048, dtype=torch.bfloat16, device="cuda")
    cgemm.gemm(a, a)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(20_000_000)
        assert bool((cgemm.gemm(a.fill_(1), a) == 2048).all())


def multiply_before_and_after_fork():
    a, b = operands(400, 400, 400, "float32", values="whole")

    def multiply():
        assert_product(cgemm.gemm(a, b, device="cpu"), a, b, bound="exact")

    multiply()
    child = multiprocessing.get_context("fork").Process(target=multiply, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_a_call_in_the_parent_and_then_in_a_forked_child():
    run_python(
        "-c", f"import {__name__} as tests; tests.multiply_before_and_after_fork()", CGEMM_NUM_THREADS=3
    )


def test_deep_transposed_and_stepped_operands(backend):
    backend.check(*operands(3, 100, 100_000, "bfloat16", layout="tn", values="whole"), bound="exact")
    a = draw((1024, 1024), "bfloat16", "whole")
    backend.check(a[::2, ::2], a[1::2, 1::2], bound="exact")


@pytest.mark.parametrize("model", HARDWARE)
def test_those_operands_are_planned_to_cost_about_as_much_as_plain_ones(model):
    def seconds(a, b):
        return _cgemm._plan(HARDWARE[model], a, b)["seconds"]

    thin, wide, square = (
        np.empty(shape, "bfloat16") for shape in [(100_000, 3), (100_000, 100), (8192, 8192)]
    )
    for a, b in (thin.T, wide), (square[::2, ::2], square[1::2, 1::2]):
        assert seconds(a, b) < 2 * seconds(np.empty(a.shape, a.dtype), np.empty(b.shape, b.dtype))


def test_row_scales_are_not_read_past_their_end(backend):
    a, b = operands(8352, 48, 64, "float8_e4m3fn", layout="nt", values="whole")
    scales = place(2.0 ** draw((8352, 1), "float32", "whole"))
    result = backend.gemm(a, b, epilogue=lambda sums, scale: sums * scale, epilogue_args=(scales,))
    assert_product(result / scales, a, b, bound="exact")


@pytest.mark.parametrize("columns", [248, 312])
def test_a_row_of_bytes_that_ends_inside_a_vector(gpu, columns):
    """ptxas inverts these predicates if their count is clamped at zero."""
    a, b = operands(200, columns, 160, "int8", layout="nt", align=16)
    out = place(np.zeros((200, columns), "int8"), align=16)
    if _cgemm._hardware(0)["generation"] == 90:
        gpu.check(a, b, out=out, kernel="hopper_integer_128x256")
    gpu.check(a, b, out=out)
