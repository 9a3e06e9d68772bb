"""Results and workspace from a caller's library, on the emulated GPU, where CuPy and Numba cannot run.

Each scenario runs in its own process, with a stand-in that has just what cgemm uses of the library.
"""

import os
import sys
import types
import weakref
from typing import ClassVar

import emulator
import numpy as np
import pytest
from support.machines import call_emulated

import cgemm

STREAM = 2  # The per-thread default stream, which needs no creating.


class Array:
    live: ClassVar = weakref.WeakSet()
    requests: ClassVar = []
    room = 2**30
    stream = STREAM

    def __init__(self, shape, dtype="float32", stream=STREAM):
        ones = np.ones(shape, dtype)
        self.requests.append(ones.nbytes)
        if ones.nbytes > self.room:
            raise RuntimeError("CUDA out of memory.\nSome advice.")
        self.view = cgemm.to_device(ones)
        self.__cuda_array_interface__ = self.view.__cuda_array_interface__ | {"stream": stream}
        self.data = types.SimpleNamespace(ptr=self.__cuda_array_interface__["data"][0])
        self.live.add(self)


def install_cupy():
    cupy = sys.modules["cupy"] = types.ModuleType("cupy")
    cupy.ndarray = type("ndarray", (Array,), {"__module__": "cupy"})
    return cupy.ndarray


DEPTH = 1 << 14  # So long that it is cut into parts.


def needs_workspace(ndarray):
    a = ndarray((8, DEPTH))
    b = ndarray((DEPTH, 8))
    plan = cgemm.explain(a, b)
    assert plan.workspace_bytes > 256
    Array.requests.clear()
    return a, b, plan.workspace_bytes


def cupy_lends_the_result_and_the_workspace():
    ndarray = install_cupy()
    a, b, workspace = needs_workspace(ndarray)
    for stream in None, 1:
        result = cgemm.gemm(a, b, stream=stream)
        assert type(result) is ndarray and (result.view.numpy() == DEPTH).all()
    assert Array.requests == [256, workspace] * 2
    assert set(Array.live) == {a, b, result}


def a_full_pool_costs_only_the_workspace():
    a, b, _ = needs_workspace(install_cupy())
    Array.room = 256
    assert (cgemm.gemm(a, b).view.numpy() == DEPTH).all()
    with pytest.raises(MemoryError, match=r"^the result cannot be allocated: CUDA out of memory\.$"):
        cgemm.gemm(b, a)


def a_graph_borrows_nothing_from_cupy():
    ndarray = install_cupy()
    a, b, _ = needs_workspace(ndarray)
    out = ndarray((8, 8))
    os.environ["EMULATOR_CAPTURING"] = "1"
    cgemm.gemm(a, b, c=0.0, out=out)
    own = cgemm.gemm(a.view, b)
    with pytest.raises(ValueError, match="c is on the host"):
        cgemm.gemm(a, b, c=np.float32(1), out=out)
    del os.environ["EMULATOR_CAPTURING"]
    assert Array.requests == [256]
    assert (out.view.numpy() == DEPTH).all() and (own.numpy() == DEPTH).all()


def numba_lends_only_the_result():
    device_array = type("DeviceNDArrayBase", (Array,), {"__module__": "numba.cuda.cudadrv.devicearray"})
    sys.modules["numba"] = types.SimpleNamespace(cuda=types.SimpleNamespace(device_array=device_array))
    a, b, _ = needs_workspace(device_array)
    b.__cuda_array_interface__["stream"] = 0
    result = cgemm.gemm(a, b)
    assert type(result) is device_array and (result.view.numpy() == DEPTH).all()
    assert Array.requests == [256]
    with pytest.raises(TypeError, match="Numba cannot hold"):
        cgemm.gemm(a, b, out_dtype="bfloat16")


def every_driver_failure_gives_everything_back():
    a, b, _ = needs_workspace(install_cupy())
    on_host = np.ones(8, "float32")
    cgemm.gemm(a.view, b, c=on_host)
    cgemm.release_memory()
    before = emulator.usage()
    for function in "cuMemAllocFromPoolAsync", "cuEventCreate", "cuStreamWaitEvent", "cuLaunchKernelEx":
        for after in 0, 1:
            emulator.fail(function, after=after, error=999)
            with pytest.raises(cgemm.CudaError):
                cgemm.gemm(a.view, b, c=on_host)
    assert (cgemm.gemm(a.view, b, c=on_host).numpy() == DEPTH + 1).all()
    cgemm.release_memory()
    assert all(emulator.usage()[held] == before[held] for held in ("device_bytes", "streams", "events"))


def exported(size):
    view = cgemm.to_device(np.ones(size, "uint8"))
    assert view.__cuda_array_interface__["shape"] == (size,)
    return view


def dropping_a_view_disturbs_no_capture():
    shared, private = exported(1000), cgemm.to_device(np.ones(1000, "uint8"))
    before = emulator.usage()["device_bytes"]
    del shared
    os.environ["EMULATOR_CAPTURING"] = "1"
    del private
    del os.environ["EMULATOR_CAPTURING"]
    assert emulator.usage()["device_bytes"] == before
    cgemm.release_memory()
    assert emulator.usage()["device_bytes"] == 0


def dropped_views_do_not_pile_up():
    megabyte = 2**20
    allowed, newest, collectors_page = (
        4096 // 64,
        1,
        2,
    )  # The last is held while its thread waits for the GPU.
    for _ in range(200):
        exported(megabyte)
        assert emulator.usage()["device_bytes"] <= (allowed + newest + collectors_page) * megabyte
    cgemm.release_memory()
    exported(megabyte)
    emulator.fail("cuMemAllocFromPoolAsync")  # A full GPU.
    assert cgemm.to_device(np.ones(1000, "uint8")).numpy().all()
    assert emulator.usage()["device_bytes"] < megabyte


def a_full_gpu_during_capture():
    ndarray = install_cupy()
    a, b, _ = needs_workspace(ndarray)
    out = ndarray((8, 8))
    os.environ["EMULATOR_CAPTURING"] = "1"
    emulator.fail("cuMemAllocFromPoolAsync")
    cgemm.gemm(a, b, out=out)
    emulator.fail("cuMemAllocFromPoolAsync")
    with pytest.raises(MemoryError):
        cgemm.gemm(a.view, b)
    del os.environ["EMULATOR_CAPTURING"]
    assert (out.view.numpy() == DEPTH).all()


def a_copy_for_dlpack_joins_the_consumers_capture():
    view = cgemm.to_device(np.arange(1000, dtype="float32"))
    os.environ["EMULATOR_CAPTURING"] = "1"
    capsule = view[::-1].__dlpack__(stream=STREAM)
    del os.environ["EMULATOR_CAPTURING"]
    copy = types.SimpleNamespace(__dlpack__=lambda **_: capsule, __dlpack_device__=view.__dlpack_device__)
    np.testing.assert_array_equal(cgemm.TensorView(copy).numpy(), view.numpy()[::-1])
    os.environ["EMULATOR_CAPTURING"] = "1"
    emulator.fail("cuStreamCreate", error=999)  # Only memory for a graph takes a stream of its own.
    with pytest.raises(cgemm.CudaError, match="during capture"):
        view[::-1].__dlpack__(stream=STREAM)


@pytest.mark.parametrize(
    "scenario",
    [
        cupy_lends_the_result_and_the_workspace,
        a_full_pool_costs_only_the_workspace,
        a_graph_borrows_nothing_from_cupy,
        numba_lends_only_the_result,
        every_driver_failure_gives_everything_back,
        dropping_a_view_disturbs_no_capture,
        dropped_views_do_not_pile_up,
        a_full_gpu_during_capture,
        a_copy_for_dlpack_joins_the_consumers_capture,
    ],
)
def test_scenario(scenario):
    call_emulated(scenario, EMULATOR_MULTIPROCESSORS=32)  # More than one cluster fills.
