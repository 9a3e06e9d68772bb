"""What `accelerate` sends to a GPU, and what becomes of a call when that fails."""

import ctypes
import os
import re
import signal
import subprocess

import _cgemm
import emulator
import numpy as np
import pytest
from scipy.linalg import blas
from support import operands
from support.machines import call_emulated, on_both_gpus
from test_numpy_hooks import cython_function

import cgemm
from cgemm._accelerate.ledger import ROUTINES
from cgemm._machine import locate

PLANS_ONLY = {"EMULATOR_SKIP_KERNELS": 1, "EMULATOR_MULTIPROCESSORS": 132}
ALL_ON_GPU = {"CGEMM_ACCELERATE_ALL": "cuda"}


def outcomes(acceleration):
    return [re.split(r"\d  ", line)[-1] for line in acceleration.report().splitlines()[2:]]


def outcome_of(compute, **options):
    with cgemm.accelerate(**options) as acceleration:
        compute()
    return outcomes(acceleration)[0]


def multiply_on_the_gpu():
    with cgemm.accelerate() as acceleration:
        for dtype in "float32", "complex128":
            a, b = operands(70, 40, 50, dtype, values="whole")
            product, gram = np.einsum("ij,jk", a, b), np.einsum("ij,kj", a, a)
            gemm, syrk = blas.get_blas_funcs(["gemm", "syrk"], dtype=dtype)
            np.testing.assert_array_equal(a @ b, product)
            np.testing.assert_array_equal(a @ a.T, gram)
            np.testing.assert_array_equal(gemm(2, a, b, -1, product), product)
            np.testing.assert_array_equal(syrk(1, a), np.triu(gram))
    assert set(outcomes(acceleration)) == {"ran on the GPU"} and acceleration.taken == 8


@on_both_gpus
def test_host_products_on_the_gpu(call):
    call(multiply_on_the_gpu, **ALL_ON_GPU)


def earn_the_start():
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])  # So that any machine is the same rival.
    a, seen = np.ones((1500, 1500), np.float32), []
    while "ran on the GPU" not in seen:
        assert "libcuda" not in open("/proc/self/maps").read() and len(seen) < 30  # noqa: SIM115
        seen.append(outcome_of(lambda: a @ a))
    assert len(seen) > 2 and set(seen[:-1]) == {"declined: too little work so far to start a GPU"}
    assert outcome_of(lambda: a @ a, device="cpu") == "declined: only a GPU would be faster"
    tall = np.ones((1 << 22, 4), np.float32)
    assert outcome_of(lambda: tall @ a[:4, :4]) == "declined: the library is as fast"
    assert outcome_of(lambda: a.astype(np.int32) @ a.astype(np.int32)) == "ran on the GPU"

    if not (child := os.fork()):
        with cgemm.accelerate() as acceleration:
            os._exit(0 if (a @ a == 1500).all() and "fork" in acceleration.report() else 1)
    assert os.waitpid(child, 0)[1] == 0


@on_both_gpus
def test_declined_calls_earn_the_gpus_start_which_a_forked_child_does_without(call):
    call(earn_the_start, **PLANS_ONLY)


FOREIGN_THREAD = """
#include <pthread.h>
static void (*gemm)();
static void *multiply(void *x) {
  int n = 256;
  float one = 1, zero = 0, *a = x;
  gemm("N", "N", &n, &n, &n, &one, a, &n, a, &n, &zero, a + n * n, &n);
  return 0;
}
void in_a_thread(void (*function)(), float *x) {
  pthread_t thread;
  gemm = function;
  if (!pthread_create(&thread, 0, multiply, x)) pthread_join(thread, 0);
}
"""


def test_a_thread_that_python_does_not_know_keeps_its_products(tmp_path):
    """Its caller may hold the GIL, as here."""
    subprocess.run(
        ["gcc", "-std=gnu11", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "x.so"],
        input=FOREIGN_THREAD,
        text=True,
        check=True,
    )
    x, library = np.ones((2, 256, 256), np.float32), ctypes.PyDLL(tmp_path / "x.so")
    outcome = outcome_of(
        lambda: library.in_a_thread(cython_function("sgemm"), ctypes.c_void_p(x.ctypes.data))
    )
    assert outcome == "declined: called from a library's own threads"
    assert (x[1] == 256).all()


def fail_at_every_point():
    a, b = operands(1200, 1200, 4, "float32", values="whole")
    product = np.einsum("ij,jk", a, b)
    for function in "cuMemAllocFromPoolAsync", "cuLaunchKernelEx", "cuMemcpyHtoDAsync", "cuMemcpyDtoHAsync":
        with cgemm.accelerate() as acceleration:
            for after in range(3):
                emulator.fail(function, after=after, times=1000, error=2 if "Alloc" in function else 999)
                c = np.asfortranarray(product)
                np.testing.assert_array_equal(blas.sgemm(1, a, b, 1, c, overwrite_c=True), 2 * product)
                np.testing.assert_array_equal(a @ b, product)
                emulator.fail(function, times=0)
        assert "declined: cgemm failed" in outcomes(acceleration), function
        assert re.search(r"\nThe first failure: \w", acceleration.report())


def test_the_library_computes_what_fails_with_c_intact():
    call_emulated(fail_at_every_point, **ALL_ON_GPU)


def interrupt_the_locator():
    locate.preferred_nvrtc = lambda: signal.raise_signal(signal.SIGINT)
    a = np.ones((8, 8), np.float32)
    with cgemm.accelerate(), pytest.raises(KeyboardInterrupt):
        for _ in range(2):
            a @ a


def test_ctrl_c_is_not_lost_in_blas():
    call_emulated(interrupt_the_locator, **ALL_ON_GPU)


def kernel_takes(dtype, m, n, k, batch=(), precision="ieee"):
    """Asks the kernel that PyTorch would call, with cgemm's own arrays for its tensors."""
    routine = ROUTINES.index("bmm" if batch else "mm")
    kernel = _cgemm._torch_kernel(routine, False, lambda a, b: None, lambda: precision)
    a, b = (cgemm.to_device(np.empty((*batch, *shape), dtype)) for shape in ((m, k), (k, n)))
    return kernel(a, b) is not None


def choose_on_an_h100():
    assert kernel_takes("float32", 4, 4, 4) and kernel_takes("float32", 2048, 2048, 2048)
    assert not kernel_takes("float32", 2048, 2048, 2048, precision="tf32")
    assert not kernel_takes("float32", 10**6, 1, 20)
    assert kernel_takes("float16", 3, 4096, 4096) and kernel_takes("float16", 8, 8, 8, batch=(10**5,))
    assert not kernel_takes("float16", 2048, 2048, 2048) and kernel_takes("float16", 2048, 2049, 2048)
    assert not kernel_takes("float64", 1024, 1024, 1024) and kernel_takes("float64", 64, 64, 64)
    assert not kernel_takes("int32", 64, 64, 64)

    emulator.fail("cuLaunchKernelEx", error=999)
    with cgemm.accelerate() as acceleration:
        assert not kernel_takes("float32", 4, 4, 4)
    assert outcomes(acceleration)[0] == "declined: cgemm failed"


def test_what_is_taken_from_cublas_on_an_h100():
    call_emulated(choose_on_an_h100, **PLANS_ONLY)


def choose_untuned(takes_singles):
    assert kernel_takes("float32", 2048, 2048, 2048) == takes_singles
    assert not kernel_takes("float32", 64, 64, 64) and not kernel_takes("float16", 1024, 1025, 1024)


@pytest.mark.parametrize(("model", "takes_singles"), [("a100", True), ("rtx4090", False), ("t4", False)])
def test_an_untuned_gpu_takes_only_what_must_gain(model, takes_singles):
    call_emulated(choose_untuned, takes_singles, EMULATOR_GPU=model, **PLANS_ONLY)
