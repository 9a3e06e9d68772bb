"""How much of the GPU is kept, when dropped memory is reused, and that neither disturbs a graph capture."""

import ctypes
import os
import time
from concurrent.futures import ThreadPoolExecutor

import emulator
import numpy as np
import pytest
from support.machines import call_emulated, call_in_process, on_both_gpus

import cgemm

MIB, GIB = 1 << 20, 1 << 30
LARGE = {"EMULATOR_MEMORY_BYTES": 80 * GIB, "EMULATOR_MULTIPROCESSORS": 132}


def export(size):
    """Makes a view, lets another library's stream use it, and drops it."""
    view = cgemm.to_device(np.zeros(size, np.uint8))
    emulator.use(view.__cuda_array_interface__["data"][0])


def eventually(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def work_beside_a_capture(mode):
    x = np.ones((40, 40), np.float32)
    with emulator.capture_elsewhere(mode):
        for _ in range(8):
            export(3 * MIB)
        assert (cgemm.gemm(x, x, device="cuda") == 40).all()
        view = cgemm.to_device(x)
        assert (cgemm.gemm(view, x).numpy()[::2] == 40).all()
        export(1000)
        emulator.fail("cuMemAllocFromPoolAsync")  # A full GPU.
        assert (cgemm.to_device(x).numpy() == 1).all()
        del view
        cgemm.release_memory()
    held = emulator.usage()
    assert [held[name] for name in ("device_bytes", "pinned_bytes", "unused_pool_bytes", "early_frees")] == [
        0
    ] * 4


@pytest.mark.parametrize("mode", ["global", "thread_local"])
def test_nothing_spoils_another_threads_capture(mode):
    call_emulated(work_beside_a_capture, mode, EMULATOR_MEMORY_BYTES=64 * MIB)


def work_without_a_pool():
    cgemm.explain(np.eye(2), np.eye(2), device="cuda")
    emulator.fail("cuMemPoolCreate", error=801)  # Not supported.
    work_beside_a_capture("global")


def test_nor_on_a_gpu_without_pools():
    call_emulated(work_without_a_pool, EMULATOR_MEMORY_BYTES=64 * MIB)


def work_beside_a_blocking_capture():
    x = np.ones((40, 40), np.float32)
    views = [cgemm.to_device(x)]
    with emulator.capture_elsewhere("thread_local", blocking=True):
        assert (cgemm.gemm(x, x, device="cuda") == 40).all()
        for call in lambda: cgemm.to_device(x), lambda: views[0] @ views[0]:
            with pytest.raises(cgemm.CudaError, match="non-blocking"):
                call()
        views.clear()
        cgemm.release_memory()
    assert emulator.usage()["device_bytes"] == 0


def test_the_default_stream_is_left_alone_while_a_blocking_one_captures():
    call_emulated(work_beside_a_blocking_capture)


def export_many():
    for _ in range(100):
        export(MIB)
        assert emulator.usage()["device_bytes"] <= 8 * MIB
    export(100 * MIB)  # No call follows.
    eventually(lambda: emulator.usage()["device_bytes"] <= 4 * MIB)
    assert emulator.usage()["early_frees"] == 0


def fill_the_gpu():
    export(MIB)
    rest = cgemm.to_device(np.zeros(254 * MIB + 1000, np.uint8))
    assert cgemm.to_device(np.ones(MIB, np.uint8)).numpy().all()
    assert emulator.usage()["early_frees"] == 0 and emulator.usage()["device_bytes"] == rest.shape[0]


def fail_to_wait():
    export(1000), export(1000)
    emulator.fail("cuMemFree", times=2, error=999)
    with pytest.raises(cgemm.CudaError):
        cgemm.release_memory()
    assert emulator.usage()["early_frees"] == 0


@pytest.mark.parametrize("scenario", [export_many, fill_the_gpu, fail_to_wait])
def test_exported_memory_is_freed_but_never_early(scenario):
    call_emulated(scenario, EMULATOR_MEMORY_BYTES=256 * MIB)


def captured(work):
    os.environ["EMULATOR_CAPTURING"] = "1"
    try:
        return work()
    finally:
        del os.environ["EMULATOR_CAPTURING"]


def held_after_collecting():
    """In whole MiB, after everything that frees what was dropped."""
    export(100 * MIB), export(1000)
    emulator.fail("cuMemAllocFromPoolAsync")  # A full GPU.
    cgemm.to_device(np.ones(1))
    cgemm.release_memory()
    assert emulator.usage()["early_frees"] == 0
    return emulator.usage()["device_bytes"] // MIB


def capture_a_chain(graph_ends_first):
    w = cgemm.to_device(np.ones((512, 512), np.float32))
    result = captured(lambda: cgemm.gemm(cgemm.gemm(w, w, stream=2), w, stream=2))
    assert held_after_collecting() == 3
    if graph_ends_first:
        emulator.destroy_graph()
        assert held_after_collecting() == 2
        del result
    else:
        del result
        assert held_after_collecting() == 3
        emulator.destroy_graph()
    assert held_after_collecting() == 1


@pytest.mark.parametrize("graph_ends_first", [False, True])
def test_a_graph_keeps_its_results_until_it_ends(graph_ends_first):
    call_emulated(capture_a_chain, graph_ends_first, EMULATOR_SKIP_KERNELS=1)


def end_a_large_graph():
    column = cgemm.to_device(np.ones((5000, 1), np.float32))
    captured(lambda: cgemm.gemm(column, column.T, stream=2))
    assert emulator.usage()["device_bytes"] > 4 * 5000**2
    emulator.destroy_graph()  # No call follows.
    eventually(lambda: emulator.usage()["device_bytes"] < MIB)


def fail_to_give_to_a_graph():
    w = cgemm.to_device(np.ones((512, 512), np.float32))
    for function in "cuUserObjectCreate", "cuGraphRetainUserObject":
        emulator.fail(function, error=999)
        with pytest.raises(cgemm.CudaError, match="graph"):
            captured(lambda: cgemm.gemm(w, w, stream=2))
        assert held_after_collecting() == 1


@pytest.mark.parametrize("scenario", [end_a_large_graph, fail_to_give_to_a_graph])
def test_a_graphs_memory_is_not_lost(scenario):
    call_emulated(scenario, EMULATOR_SKIP_KERNELS=1)


def replay_after_collecting():
    import torch

    w = cgemm.to_device(np.full((2048, 2048), 0.5, np.float32))
    graph, side, meter = torch.cuda.CUDAGraph(), torch.cuda.Stream(), pool_meter()

    def chain():
        return cgemm.gemm(cgemm.gemm(w, w, stream=side), w, stream=side)

    chain().numpy()
    with torch.cuda.graph(graph, stream=side):  # It keeps only the executable graph.
        result = chain()
    cgemm.release_memory()
    bystanders = [cgemm.to_device(np.zeros(w.shape, np.float32)) for _ in range(4)]
    graph.replay()
    torch.cuda.synchronize()
    assert (result.numpy() == 2048**2 / 8).all()
    assert not any(x.numpy().any() for x in bystanders)
    del graph, result, bystanders
    w = None
    eventually(lambda: cgemm.release_memory() or meter(used=True) < MIB)


@pytest.mark.gpu
def test_a_real_graph_keeps_its_results_until_it_ends():
    pytest.importorskip("torch")
    call_in_process(replay_after_collecting)


def pool_meter():
    """A function that gives the bytes that cgemm's pool holds and does not use."""
    if emulator.is_active():
        return lambda: emulator.usage()["unused_pool_bytes"]
    mempool_handle, reserved_now, used_now = 17, 5, 7
    cuda, pool, reserved = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_uint64()
    probe = cgemm.to_device(np.zeros(1))
    address = ctypes.c_uint64(probe.__cuda_array_interface__["data"][0])
    assert cuda.cuPointerGetAttribute(ctypes.byref(pool), mempool_handle, address) == 0

    def measure(used=False):
        assert (
            cuda.cuMemPoolGetAttribute(pool, used_now if used else reserved_now, ctypes.byref(reserved)) == 0
        )
        return reserved.value

    return measure


def use_much_memory():
    kept = pool_meter()
    a, b = np.zeros((2, 16384, 16384), np.float32)
    cgemm.gemm(a, b, device="cuda")
    assert 0 < kept() <= GIB
    cgemm.to_device(np.broadcast_to(a[0], (20_000, 16384)))
    assert 0 < kept() <= GIB
    cgemm.release_memory()
    assert kept() <= 32 * MIB


@on_both_gpus
def test_at_most_a_gibibyte_is_kept(call):
    call(use_much_memory, **LARGE, EMULATOR_SKIP_KERNELS=1)


def plan_within_the_pool():
    for dtype in np.float32, np.float64:
        a, b = np.empty((2, 8192, 8192), dtype)
        assert cgemm.explain(a, b, device="cuda").workspace_bytes <= 896 * MIB


def test_usual_host_products_fit_what_is_kept():
    call_emulated(plan_within_the_pool, **LARGE)


def capture_while_another_thread_works(mode):
    import torch

    x, square = np.ones(64 * MIB, np.float32), np.ones((512, 512), np.float32)
    counter, graph, kept = torch.zeros(1, device="cuda"), torch.cuda.CUDAGraph(), pool_meter()
    counter += 1

    def work():
        for _ in range(8):
            assert torch.from_dlpack(cgemm.to_device(x)).shape == x.shape
        assert (cgemm.gemm(square, square, device="cuda") == 512).all()
        with pytest.raises(MemoryError):
            cgemm.to_device(np.broadcast_to(np.uint8(0), (1 << 40,)))
        cgemm.release_memory()

    with ThreadPoolExecutor(1) as pool, torch.cuda.graph(graph, capture_error_mode=mode):
        counter += 1
        pool.submit(work).result()
        counter += 1
    graph.replay()
    assert counter.item() == 3
    assert kept() <= 32 * MIB


@pytest.mark.gpu
@pytest.mark.parametrize("mode", ["global", "thread_local"])
def test_a_real_capture_survives(mode):
    pytest.importorskip("torch")
    call_in_process(capture_while_another_thread_works, mode)


def drop_under_a_stream_that_cgemm_never_saw(full):
    import torch

    ones, side = np.ones(32 * MIB, np.float32), torch.cuda.Stream()
    copy = torch.zeros(ones.shape, device="cuda")
    torch.cuda._sleep(1)  # Loading a kernel may wait for the device.
    tensor, ballast = torch.from_dlpack(cgemm.to_device(ones)), []
    for size in (GIB, 32 * MIB, 2 * MIB) * full:
        with pytest.raises(torch.OutOfMemoryError):
            while True:
                ballast.append(torch.empty(size, dtype=torch.uint8, device="cuda"))
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        torch.cuda._sleep(2 * 10**9)
        copy.copy_(tensor)
    del tensor
    assert not side.query(), "the drop waited"
    cgemm.to_device(2 * ones)  # On a full GPU, only the dropped memory can hold it.
    time.sleep(0.1)
    cgemm.to_device(2 * ones)
    side.synchronize()
    ballast.clear()
    assert (copy.cpu().numpy() == 1).all()


@pytest.mark.gpu
@pytest.mark.parametrize("full", [False, pytest.param(True, marks=pytest.mark.huge)])
def test_a_real_stream_finishes_before_its_memory_is_reused(full):
    pytest.importorskip("torch")
    call_in_process(drop_under_a_stream_that_cgemm_never_saw, full)
