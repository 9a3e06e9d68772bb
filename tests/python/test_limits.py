"""Calls that would overflow the C stack or a 64-bit size. Each runs in a process that may crash."""

import threading

import numpy as np
import pytest
from support.machines import call_emulated, call_in_process

import cgemm

X = np.ones((2, 2), np.float32)


def in_a_thread(kib, function):
    """What the function returns or raises, on a stack of that size."""
    outcomes = []

    def run():
        try:
            outcomes.append(function())
        except Exception as error:
            outcomes.append(error)

    threading.stack_size(kib << 10)
    thread = threading.Thread(target=run)
    thread.start()
    thread.join()
    return outcomes[0]


def recurse_through_each_callback():
    class Array:
        def __array__(self, dtype=None, copy=None):
            return cgemm.explain(self, X)

    def progress(*_):
        cgemm.gemm(X, X, progress=progress)

    def epilogue(*_):
        cgemm.gemm(X, X, epilogue=epilogue)

    for function in Array().__array__, progress, epilogue:
        error = in_a_thread(1024, function)
        assert isinstance(error, RecursionError) and "this thread's stack" in str(error)
    assert (cgemm.gemm(X, X) == 2).all()


def multiply_on_small_stacks():
    large = np.ones((300, 300), np.float32)
    calls = [lambda: cgemm.to_device(X).numpy() + 1] + [
        lambda device=device: cgemm.gemm(
            large, large[:, :2], 1 / 300, device=device, epilogue=lambda d: np.rint(d) + 1
        )
        for device in ("cpu", "cuda")
    ]
    calls.append(lambda: cgemm.gemm(large * 127, cgemm.quantize(large.T / 127, "int8"), 1 / 150).round())
    for call in calls:
        assert (in_a_thread(256, call) == 2).all()
    for call in calls:
        assert isinstance(in_a_thread(32, call), RecursionError)


def free_long_chains_of_views():
    for convert in cgemm.TensorView.numpy, np.from_dlpack:
        chain = [X]
        for _ in range(20_000):
            chain[0] = convert(cgemm.TensorView(chain[0]))
        assert in_a_thread(256, chain.clear) is None


def plan_the_longest_axes():
    def explain(batch, m, n, k, device):
        a, b = (np.broadcast_to(np.int8(1), shape) for shape in [(batch, m, k), (batch, k, n)])
        return cgemm.explain(a, b, device=device)

    for axis, error in enumerate([MemoryError, MemoryError, MemoryError, ValueError]):
        for device in "cpu", "cuda":
            assert explain(*(2**60 if i == axis else 1 for i in range(4)), device).workspace_bytes >= 0
            with pytest.raises(error, match=str(2**63 - 1)):
                explain(*(2**63 - 1 if i == axis else 1 for i in range(4)), device)
    assert explain(1, 0, 0, 2**63 - 1, "cpu").kernel == "none"


def test_endless_recursion_raises():
    call_in_process(recurse_through_each_callback)


def test_a_small_stack_is_enough_or_is_refused():
    call_emulated(multiply_on_small_stacks)


def test_a_long_chain_of_views_is_freed():
    call_in_process(free_long_chains_of_views)


def test_the_longest_axes_are_planned_or_refused():
    call_emulated(plan_the_longest_axes, CGEMM_NUM_THREADS=4)
