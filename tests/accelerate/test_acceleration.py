"""Starting, nesting and stopping; the report; and what is taken on the CPU."""

import os
import re
import sys
import threading
import types
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.machines import call_in_process

import cgemm

HALVES = np.ones((32, 32), np.float16)


def test_they_nest_and_stop_in_any_order():
    functions = np.dot, np.matmul
    outer = cgemm.accelerate()
    HALVES @ HALVES
    with cgemm.accelerate(numpy=False) as off:
        HALVES @ HALVES
    inner = cgemm.accelerate()
    HALVES @ HALVES
    assert (np.dot, np.matmul) == functions
    outer.stop()
    HALVES @ HALVES
    inner.stop()
    inner.stop()
    HALVES @ HALVES
    with cgemm.accelerate() as later:
        pass
    assert [x.taken for x in (outer, off, inner, later)] == [2, 0, 2, 0]
    assert repr(outer) == "<cgemm.Acceleration, stopped: 2 taken, 0 declined>"


def test_stopping_unhooks():
    from scipy.linalg import blas

    with cgemm.accelerate():
        pass
    before = cgemm._accelerate.ledger.Ledger.read()
    HALVES @ HALVES, np.eye(4) @ np.eye(4), blas.dgemm(1, np.eye(4), np.eye(4))
    assert cgemm._accelerate.ledger.Ledger.read() == before


def test_a_device_is_the_cpu_or_none():
    with pytest.raises(ValueError, match="None or 'cpu', not 'cuda'"):
        cgemm.accelerate(device="cuda")


def test_the_report():
    large, small = np.ones((300, 300)), np.ones((3, 3))
    with cgemm.accelerate(device="cpu") as acceleration:
        HALVES @ HALVES, large @ large, np.ones((1000, 4, 4)) @ np.ones((1000, 4, 4))
        for _ in range(1200):
            small @ small
    assert acceleration.report().splitlines() == [
        "cgemm took 2 of 1,203 products",
        "operation  type             M x N x K  calls  outcome",
        "gemm       float64    300 x 300 x 300      1  declined: only a GPU would be faster",
        "matmul     float64  1000 of 4 x 4 x 4      1  ran on the CPU",
        "matmul     float16       32 x 32 x 32      1  ran on the CPU",
        "gemm       float64            various  1,200  declined: too small to gain",
    ]


def test_every_call_is_counted_whatever_the_threads_and_shapes(acceleration):
    x = np.ones((80, 80), np.int32)

    def multiply(m):
        return all((x[:m, :k] @ x[:k, :3] == k).all() for k in range(1, 81))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(multiply, range(1, 81)))
    assert acceleration.taken == 6400
    lines = acceleration.report().splitlines()
    assert len(lines) == 43 and lines[-1].split()[2:4] == ["various", "6,360"]


def test_hooks_may_change_under_running_threads():
    a, stop = np.ones((40, 40)), threading.Event()

    def multiply():
        while not stop.is_set():
            assert (a @ a == 40).all() and (HALVES @ HALVES == 32).all()

    with ThreadPoolExecutor(2) as pool:
        running = [pool.submit(multiply) for _ in range(2)]
        for _ in range(20):
            cgemm.accelerate().stop()
        stop.set()
    for thread in running:
        thread.result()


@pytest.mark.parametrize(
    ("dtype", "a", "b", "taken"),
    [
        ("float16", (64, 64), (64, 64), True),
        ("float16", (4, 4), (4, 4), False),
        ("int32", (64, 64), (64, 64), True),
        ("int64", (500, 500), (500,), True),
        ("int8", (50000, 3), (3,), False),
        ("int32", (5000, 2, 2), (5000, 2, 2), False),
        ("float32", (5000, 3, 3), (5000, 3, 3), True),
        ("float32", (5, 3, 3), (5, 3, 3), False),
        ("float64", (200, 1), (1, 200), True),
        ("float64", (300, 300), (300, 300), False),
    ],
)
def test_what_the_cpu_takes(dtype, a, b, taken):
    with cgemm.accelerate(device="cpu") as acceleration:
        assert (np.ones(a, dtype) @ np.ones(b, dtype) == a[-1]).all()
    assert acceleration.taken == taken


def test_numpy_keeps_stacks_of_small_transposed_matrices():
    with cgemm.accelerate(device="cpu") as acceleration:
        for dtype in "int8", "float16", "float64":
            stack = np.ones((1000, 4, 4), dtype)
            stack.mT @ stack.mT
    assert acceleration.taken == 0


@pytest.mark.parametrize("step", [2, -1])
def test_numpy_keeps_thin_integer_products_of_scattered_matrices(step):
    whole = np.ones((400, 400), np.int64)
    scattered = whole.copy()[:, ::step]
    side = scattered.shape[1]
    with cgemm.accelerate(device="cpu") as acceleration:
        scattered @ whole[0, :side], whole[0] @ scattered
        assert acceleration.taken == 0
        np.matmul(whole[:, :1], whole[:1, :side], out=scattered)
        assert acceleration.taken == 0
        whole.T @ whole[:, 0], whole[:8] @ scattered
        assert acceleration.taken == 2


@pytest.mark.parametrize(("density", "taken"), [(0.01, True), (0.9, False)])
def test_numpy_keeps_the_bools_whose_sums_it_ends_early(density, taken):
    a = np.random.default_rng(0).random((500, 500)) < density
    with cgemm.accelerate(device="cpu") as acceleration:
        a @ a
    assert acceleration.taken == taken


def test_numpy_keeps_few_bools_even_if_their_sums_are_rather_long():
    with cgemm.accelerate(device="cpu") as acceleration:
        for side, depth, first_true in (9, 4000, 1500), (32, 16, 3):
            a = np.tile(np.arange(depth) >= first_true, (side, 1))
            assert (a @ a.T).all()
    assert acceleration.taken == 0


def helpers():
    names = (open(f"/proc/self/task/{task}/comm").read() for task in os.listdir("/proc/self/task"))  # noqa: SIM115
    return sum(name == "cgemm\n" for name in names)


def multiply_under_a_limit():
    import time

    from threadpoolctl import threadpool_limits

    a = np.ones((256, 256), np.float16)
    with cgemm.accelerate(device="cpu"):
        for limit in 1, 2:
            with threadpool_limits(limit):
                a @ a
            time.sleep(0.2)  # A helper names itself.
            assert helpers() == limit - 1


def test_threadpoolctl_limits_the_threads():
    pytest.importorskip("threadpoolctl")
    call_in_process(multiply_under_a_limit, CGEMM_NUM_THREADS=2)


def multiply_on_a_small_stack():
    threading.stack_size(48 << 10)
    with cgemm.accelerate() as acceleration, ThreadPoolExecutor() as pool:
        assert (pool.submit(np.matmul, HALVES, HALVES).result() == 32).all()
    assert "the thread's stack" in acceleration.report()


@pytest.mark.skipif(os.sysconf("SC_THREAD_STACK_MIN") > 48 << 10, reason="no stack is that small here")
def test_a_thread_with_a_small_stack_keeps_its_products():
    call_in_process(multiply_on_a_small_stack)


def import_later():
    with cgemm.accelerate() as acceleration:
        assert not {"scipy", "torch"} & set(sys.modules)
        from scipy.linalg import blas

        blas.dgemm(1, np.eye(3), np.eye(3))
    assert acceleration.declined == 1


def test_a_library_may_be_imported_later():
    call_in_process(import_later)


def meet_strange_builds():
    sys.modules["scipy.linalg"] = types.ModuleType("scipy.linalg")
    sys.modules["torch"] = types.ModuleType("torch")
    sys.modules["torch"].__version__ = "2.4.0"
    with warnings.catch_warnings(record=True, action="always") as caught:
        cgemm.accelerate().stop()
        acceleration = cgemm.accelerate()
    assert [str(x.message) for x in caught] == acceleration.report().splitlines()[1:]
    assert re.search(r"SciPy's BLAS: this build has no BLAS.*\n.*PyTorch: .*2.4.0", acceleration.report())
    assert {x.filename for x in caught} == {__file__}
    HALVES @ HALVES
    assert acceleration.taken == 1


def test_a_build_that_cannot_be_hooked_is_named_once():
    call_in_process(meet_strange_builds)


def test_the_notebook_extension(capsys):
    shell = pytest.importorskip("IPython").InteractiveShell()
    shell.run_cell("%load_ext cgemm\nimport numpy\na = numpy.ones((32, 32), 'float16')\nb = a @ a")
    shell.run_cell("%unload_ext cgemm\nb = a @ a\n%cgemm_report").raise_error()
    assert "cgemm took 1 of 1 products" in capsys.readouterr().out
