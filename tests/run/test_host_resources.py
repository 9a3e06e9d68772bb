"""What host products send, hold and give back, when they succeed and when they fail."""

import hashlib
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import emulator
import numpy as np
import pytest
from support import draw, operands
from support.machines import call_emulated, on_both_gpus

import cgemm

STREAMED = {"device": "cuda", "memory_limit": 48 << 10}
MIB = 1 << 20


def assert_nothing_is_held():
    cgemm.release_memory()
    held = emulator.usage()
    assert [held[name] for name in ("device_bytes", "pinned_bytes", "streams", "events")] == [0] * 4, held


def assert_a_product_works():
    a, b = operands(70, 90, 80, np.float32, values="whole")
    np.testing.assert_array_equal(cgemm.gemm(a, b, **STREAMED), a @ b)


def count_uploads():
    x, tall, stack = (np.zeros(shape, np.float32) for shape in [(3072, 3072), (200_000, 64), (64, 512, 256)])
    weights = np.zeros((256, 512), np.float32)
    for a, b, limit, expected in [
        (x, x.T, None, x.nbytes),
        (x, x, None, x.nbytes),
        (tall.T, tall, 8 * MIB, tall.nbytes),
        (weights, stack, 8 * MIB, weights.nbytes + stack.nbytes),
        (np.broadcast_to(x[0], x.shape), x, None, x[0].nbytes + x.nbytes),
    ]:
        before = emulator.usage()["uploaded_bytes"]
        cgemm.gemm(a, b, device="cuda", memory_limit=limit)
        assert emulator.usage()["uploaded_bytes"] - before == expected, (a.shape, b.shape)


def test_broadcast_and_repeated_operands_are_sent_once():
    call_emulated(count_uploads, EMULATOR_SKIP_KERNELS=1)


def fail_each_call_in_turn(function, error):
    a, b = operands(70, 90, 80, np.float32, values="whole")
    failures = 0
    for after in range(4):
        cgemm.release_memory()
        emulator.fail(function, after=after, times=1000, error=error)
        try:
            np.testing.assert_array_equal(cgemm.gemm(a, b, **STREAMED), a @ b)
        except (MemoryError, cgemm.CudaError):
            failures += 1
        emulator.fail(function, times=0)
        assert_nothing_is_held()
    assert failures, function
    assert_a_product_works()


def fail_each_function():
    out_of_memory, unknown = 2, 999
    for name in ["ModuleLoadData", "MemAllocFromPoolAsync", "MemHostAlloc", "StreamCreate", "EventCreate"]:
        fail_each_call_in_turn(f"cu{name}", out_of_memory)
    for name in ["MemcpyHtoDAsync", "MemcpyDtoHAsync", "LaunchKernelEx"]:
        fail_each_call_in_turn(f"cu{name}", unknown)
    for name in ["EventRecord", "EventQuery", "EventSynchronize", "StreamSynchronize"]:
        fail_each_call_in_turn(f"cu{name}", unknown)


def test_a_failure_leaks_nothing_and_the_next_call_works():
    call_emulated(fail_each_function)


def fail_in_a_helper():
    x = draw(8 * MIB, np.float32)
    emulator.fail("cuMemcpyHtoDAsync", after=20, error=999)
    with pytest.raises(cgemm.CudaError, match="copying between the host and the GPU"):
        cgemm.to_device(x)
    assert_nothing_is_held()
    emulator.fail("cuMemHostAlloc", after=1, times=1000)  # One thread's buffers are enough.
    np.testing.assert_array_equal(cgemm.to_device(x).numpy(), x)


def test_a_failure_on_any_thread_reaches_the_caller():
    call_emulated(fail_in_a_helper, CGEMM_NUM_THREADS=8)


def interrupt():
    a = np.lib.stride_tricks.sliding_window_view(np.zeros(1 << 26, np.float32), 1 << 25)[:2048]
    b = a[1:].T  # Half a terabyte of operands, in little memory.
    sent = []

    def press_control_c(done, total):
        if done and not sent:
            sent.append(time.monotonic())
            threading.Thread(target=os.kill, args=(os.getpid(), signal.SIGINT)).start()

    with pytest.raises(KeyboardInterrupt):
        cgemm.gemm(a, b, device="cuda", memory_limit=64 * MIB, progress=press_control_c)
    assert time.monotonic() - sent[0] < 2
    os.environ["EMULATOR_SKIP_KERNELS"] = "0"
    if emulator.is_active():
        assert_nothing_is_held()
    assert_a_product_works()


@on_both_gpus
def test_control_c_stops_a_long_product(call):
    call(interrupt, EMULATOR_SKIP_KERNELS=1)


def crowd_the_gpu():
    a, b = operands(200, 210, 220, np.float32, values="whole")
    ballast = [cgemm.to_device(np.zeros(16 * MIB - (200 << 10), np.uint8))]
    np.testing.assert_array_equal(cgemm.gemm(a, b, device="cuda"), a @ b)
    ballast.append(cgemm.to_device(np.zeros(199 << 10, np.uint8)))
    with pytest.raises(MemoryError, match="GPU memory"):
        cgemm.gemm(a, b, device="cuda")
    a, b = operands(2048, 2048, 2048, np.float32, values="whole")
    np.testing.assert_array_equal(cgemm.gemm(a, b), a @ b)
    ballast.clear()
    assert_nothing_is_held()


def test_a_nearly_full_gpu_streams_and_a_full_one_leaves_it_to_the_cpu():
    call_emulated(crowd_the_gpu, EMULATOR_MEMORY_BYTES=16 * MIB, EMULATOR_MULTIPROCESSORS=132)


def upload_from_many_threads():
    x = draw(2 * MIB, np.float32)
    with ThreadPoolExecutor(100) as pool:
        assert all(pool.map(lambda i: (cgemm.to_device(x[i:]).numpy() == x[i:]).all(), range(100)))
    assert 0 < emulator.usage()["pinned_bytes"] <= 128 * MIB
    assert_nothing_is_held()


def test_pinned_memory_is_bounded():
    call_emulated(upload_from_many_threads, CGEMM_NUM_THREADS=16)


def multiply_from_eight_threads():
    def multiply(seed):
        a, b = operands(70, 90, 80 + seed, np.float32, values="whole", seed=seed)
        np.testing.assert_array_equal(cgemm.gemm(a, b, **STREAMED), a @ b)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(multiply, range(16)))


@on_both_gpus
def test_threads_may_all_make_the_first_call(call):
    call(multiply_from_eight_threads)


def print_digest():
    a, b = operands(20, 24, 40_000, np.float32)
    print(hashlib.sha256(cgemm.gemm(a, b, device="cuda", memory_limit=2 * MIB).tobytes()).hexdigest())


@on_both_gpus
def test_the_bits_do_not_depend_on_the_thread_count(call):
    assert call(print_digest, CGEMM_NUM_THREADS=1) == call(print_digest, CGEMM_NUM_THREADS=7)


def use_both_gpus():
    a, b = operands(70, 90, 80, np.float32, values="whole")
    for device in ("cuda:1", "cuda:0", "cuda:1"):
        np.testing.assert_array_equal(cgemm.gemm(a, b, device=device), a @ b)
    with pytest.raises(ValueError, match="cuda:2"):
        cgemm.gemm(a, b, device="cuda:2")
    assert_nothing_is_held()


def test_each_gpu_has_its_own_kernels_and_lanes():
    call_emulated(use_both_gpus, EMULATOR_DEVICES=2)
