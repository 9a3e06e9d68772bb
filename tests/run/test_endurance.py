"""Many calls, many threads and many processes: nothing grows, and the bits stay the same."""

import ctypes
import gc
import hashlib
import sys
from concurrent.futures import ThreadPoolExecutor

import emulator
import numpy as np
from support import CPU, GPU, assert_product, operands, run_python

import cgemm

QUICK_CALLS = 3000


def mixed_calls(backend):
    """Calls that succeed and calls that fail, and the objects that they are handed."""
    a, b = map(backend.put, operands(8, 8, 8, "float32"))
    out, scalar, name = backend.put(np.zeros((8, 8), np.float32)), 1.5 + len(backend.name), "no such kernel"
    host, options = np.ones((8, 8), np.float32), backend.options

    def untraceable(x):
        raise KeyError(x)

    def failing(error, *arguments, **more):
        def call():
            try:
                cgemm.gemm(*arguments, **options, **more)
            except error:
                return
            raise AssertionError(f"{error} was not raised")

        return call

    calls = [
        lambda: cgemm.gemm(a, b, **options),
        lambda: cgemm.gemm(a, b, scalar, scalar, out, out=out, epilogue="tanh", **options),
        lambda: cgemm.gemm(
            out, b, out=out, epilogue=lambda x, y: np.tanh(x) + y, epilogue_args=(a,), **options
        ),
        lambda: cgemm.gemm(a, host, **options),
        lambda: cgemm.gemm([[1.0]], [[scalar]]),
        lambda: repr(cgemm.explain(a, b, **options)),
        lambda: cgemm.TensorView(a).T[1:].numpy(),
        failing(ValueError, a, b[:3]),
        failing(ValueError, a, b, out=out[:2]),
        failing(ValueError, a, b, kernel=name),
        failing(TypeError, a, b, 1j, out=out),
        failing(TypeError, a, b, c=object()),
        failing((KeyError, TypeError), a, b, epilogue=untraceable),
    ]
    return calls, [a, b, out, scalar, name, host, untraceable, host.dtype]


def held_bytes():
    """The C library's heap in use."""

    class Heap(ctypes.Structure):
        _fields_ = (("sizes", ctypes.c_size_t * 10),)

    measure = ctypes.CDLL(None).mallinfo2
    measure.restype = Heap
    sizes = measure().sizes
    return sizes[4] + sizes[7]  # hblkhd and uordblks.


def gpu_holdings(backend):
    if backend.name == "cpu":
        return None
    if emulator.is_active():
        return {
            name: emulator.usage()[name] for name in ("device_bytes", "pinned_bytes", "streams", "events")
        }
    return pool_bytes_in_use()


def pool_bytes_in_use():
    """Of the pool that cgemm allocates from. The GPU's free memory would count other processes too."""
    mempool_handle, used_now = 17, 7
    cuda, pool, used = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_uint64()
    probe = cgemm.to_device(np.zeros(1))
    address = ctypes.c_uint64(probe.__cuda_array_interface__["data"][0])
    assert cuda.cuPointerGetAttribute(ctypes.byref(pool), mempool_handle, address) == 0
    cgemm.release_memory()
    assert cuda.cuMemPoolGetAttribute(pool, used_now, ctypes.byref(used)) == 0
    return used.value


def test_many_calls_leak_nothing(backend, request):
    calls, watched = mixed_calls(backend)
    rounds = (
        request.config.getoption("cases") or QUICK_CALLS // (10 if backend.name == "gpu" else 1)
    ) // len(calls)

    def after(count):
        for _ in range(count):
            for call in calls:
                call()
        gc.collect()
        return (
            [sys.getrefcount(x) for x in watched],
            gpu_holdings(backend),
            sys.getallocatedblocks(),
            held_bytes(),
        )

    after(3)
    counts, on_gpu, blocks, heap = after(20)
    later_counts, later_on_gpu, later_blocks, later_heap = after(rounds)
    assert later_counts == counts
    assert later_on_gpu == on_gpu
    # The smallest leak is one block in each round. Caches that settle move the totals by a constant.
    assert later_blocks - blocks < 100 + rounds // 4
    assert later_heap - heap < 2**17 + 8 * rounds


def test_eight_threads_at_once(backend):
    shapes = [(150, 136, 144), (24, 40, 4096)]
    pairs = [operands(*shapes[seed % 2], "bfloat16", layout="nt", align=16, seed=seed) for seed in range(8)]
    here = [(backend.put(a), backend.put(b)) for a, b in pairs]
    per_thread_stream = {"stream": 2} if backend.name == "gpu" else {}

    def multiply(pair):
        results = [cgemm.gemm(*pair, **backend.options, **per_thread_stream) for _ in range(4)]
        return [backend.get(result) for result in results]

    with ThreadPoolExecutor(8) as pool:
        for (a, b), results in zip(pairs, pool.map(multiply, here), strict=True):
            assert_product(results[0], a, b)
            assert len({result.tobytes() for result in results}) == 1


def fingerprint(name):
    backend, digest = {"cpu": CPU, "gpu": GPU}[name](), hashlib.sha256()
    for dtype, shape in [
        ("float32", (520, 392, 264)),
        ("float64", (520, 392, 264)),
        ("float32", (24, 40, 40_960)),
    ]:
        digest.update(backend.gemm(*operands(*shape, dtype, align=16)).tobytes())
    return digest.hexdigest()


def test_the_same_bits_in_other_processes_and_thread_counts(backend):
    script = f"import {__name__} as tests; print(tests.fingerprint({backend.name!r}))"
    for threads in [1, 3] if backend.name == "cpu" else [3]:
        assert run_python("-c", script, CGEMM_NUM_THREADS=threads).strip() == fingerprint(backend.name)
