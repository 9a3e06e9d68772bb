"""The way from objects to a result: what is taken, overlap, host beside GPU, `explain` and `progress`."""

import array
import doctest
import inspect
import itertools
import sys
import threading

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided
from support import draw, run_python, strided

import cgemm

A, B, C = (
    draw((5, 7), "float32", "whole", 1),
    draw((7, 3), "float32", "whole", 2),
    draw(3, "float32", "whole", 3),
)


class HasArray:
    def __array__(self, dtype=None, copy=None):
        return A


class HasInterface:
    __array_interface__ = A.__array_interface__


class HasDLPack:
    __dlpack__, __dlpack_device__ = A.__dlpack__, A.__dlpack_device__


class HasOldDLPack(HasDLPack):
    def __dlpack__(self, stream=None):
        return A.__dlpack__(stream=stream)


@pytest.mark.parametrize(
    "a",
    [
        A.tolist(),
        tuple(A),
        memoryview(A),
        A.view(np.matrix),
        HasArray(),
        HasInterface(),
        HasDLPack(),
        HasOldDLPack(),
        cgemm.TensorView(A),
    ],
    ids=lambda a: type(a).__name__,
)
def test_host_objects_give_a_plain_array(a):
    result = cgemm.gemm(a, B)
    assert type(result) is np.ndarray
    assert result.flags.c_contiguous and result.flags.owndata
    np.testing.assert_array_equal(result, A @ B)


def test_two_vectors_give_a_scalar():
    result = cgemm.gemm(array.array("f", [1, 2]), np.float32([3, 4]))
    assert (type(result), result) == (np.float32, 11)
    out = np.empty((), "float32")
    assert cgemm.gemm(A[0], A[0], out=out) is out


def test_frames():
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame(A).astype({0: "int64", 1: "float64"})
    np.testing.assert_array_equal(cgemm.gemm(frame.T, frame, c=pandas.Series(A[0])), A.T @ A + A[0])
    with pytest.raises(TypeError, match=r"column 0 of a holds"):
        cgemm.gemm(frame.astype({0: str}), B)
    with pytest.raises(TypeError, match="out must be an array"):
        cgemm.gemm(A, B, out=pandas.DataFrame(A @ B))


def test_masks_inside_other_objects_are_refused():
    masked = np.ma.masked_less(A, 0)
    wrapper = type("Wrapper", (), {"__array__": lambda self, dtype=None, copy=None: masked})()
    for a in list(masked), [tuple(masked)], [[np.ma.masked] * A.shape[1]], wrapper:
        with pytest.raises(TypeError, match="a is a masked array"):
            cgemm.gemm(a, B)
        with pytest.raises(TypeError, match="x is a masked array"):
            cgemm.TensorView(a)


@pytest.mark.parametrize("name", ["astropy.units.Quantity", "pint.Quantity", "unyt.unyt_array"])
def test_units_are_not_dropped(name):
    module, _, name = name.rpartition(".")
    quantity = getattr(pytest.importorskip(module), name)(A, "km")
    for a in quantity, list(quantity):
        with pytest.raises(TypeError, match="a is an array with units"):
            cgemm.gemm(a, B)


def test_a_list_that_holds_itself():
    a = []
    a += [a, a]
    with pytest.raises(ValueError, match="a cannot be read as an array"):
        cgemm.gemm(a, B)


def test_as_many_axes_as_numpy_has():
    a = draw((2,) * 6 + (1,) * 56 + (2, 3), "float32", "whole").transpose(3, 0, 5, 1, 4, 2, *range(6, 64))
    np.testing.assert_array_equal(cgemm.gemm(a, B.T), np.matmul(a.squeeze(), B.T).reshape((*a.shape[:-1], 7)))


def test_out_overlaps_itself_exactly_when_bytes_repeat():
    memory = np.zeros(400, "int16")
    a, b = np.ones((2, 3, 1), "int16"), np.arange(3, dtype="int16")[None]
    for strides in itertools.product([-13, -4, 0, 1, 2, 3, 4, 6, 9, 18], repeat=3):
        starts = np.indices((2, 3, 3)).reshape(3, -1).T @ strides
        out = as_strided(memory[200:], (2, 3, 3), strides)
        if np.diff(np.sort(starts)).min() < 2:
            with pytest.raises(ValueError, match="overlaps itself"):
                cgemm.gemm(a, b, out=out)
        else:
            np.testing.assert_array_equal(cgemm.gemm(a, b, out=out), a @ b)


def test_a_temporary_is_taken_exactly_when_out_shares_bytes_with_an_input():
    random, memory = np.random.default_rng(0), np.zeros((24, 24), "float32")

    def part():
        (row, column), (down, across) = random.integers(9, 15, 2), random.choice([-3, -2, -1, 1, 2, 3], 2)
        block = memory[row::down, column::across][:3, :3]
        return block.T if random.random() < 0.5 else block

    for _ in range(300):
        memory[...] = random.integers(-4, 5, memory.shape)
        a, out = part(), part()
        expected, taken = a @ B[:3], cgemm.explain(a, B[:3], out=out).workspace_bytes
        if np.shares_memory(a, out):
            assert taken == cgemm.explain(a, B[:3]).workspace_bytes + out.nbytes
        else:
            assert taken == cgemm.explain(a, B[:3], out=strided(out, out.strides)).workspace_bytes
        np.testing.assert_array_equal(cgemm.gemm(a, B[:3], out=out), expected)


@pytest.mark.small
@pytest.mark.parametrize("on_gpu", ["a", "b", "c", "alpha", "out", "a b c alpha"])
def test_host_arrays_beside_gpu_ones(gpu, on_gpu):
    batch = np.broadcast_to(A[::-1].astype(">f4"), (2, 5, 7))
    arguments = {
        "a": batch,
        "b": B,
        "c": C,
        "alpha": np.array(2, "float32"),
        "out": np.zeros((2, 5, 3), "float32"),
    }
    arguments |= {name: cgemm.to_device(arguments[name]) for name in on_gpu.split()}
    assert cgemm.explain(**arguments).device == "cuda:0"
    assert cgemm.gemm(**arguments) is arguments["out"]
    np.testing.assert_array_equal(arguments.pop("out"), 2 * batch @ B + C)
    if on_gpu != "out":
        np.testing.assert_array_equal(cgemm.gemm(**arguments).numpy(), 2 * batch @ B + C)


@pytest.mark.small
@pytest.mark.parametrize("c", [True, -3, 0.25, 1.5 - 2j])
def test_a_python_number_as_c(backend, c):
    np.testing.assert_array_equal(backend.gemm(A, B, c=c), A @ B + c, strict=True)


@pytest.mark.small
def test_a_scalar_on_the_gpu_may_lie_in_out(gpu):
    out = cgemm.to_device(np.full((5, 3), 2, "float32"))
    cgemm.gemm(gpu.put(A), gpu.put(B), out[0, 0], out[4, 2], out, out=out)
    np.testing.assert_array_equal(out.numpy(), 2 * A @ B + 4)


@pytest.mark.small
def test_explain_runs_nothing(backend):
    out = np.zeros((5, 3), "float32")
    plan = backend.explain(A, B, out=out)
    assert isinstance(plan, cgemm.Plan)
    assert not out.any()
    assert plan.device == {"cpu": "cpu", "gpu": "cuda:0"}[backend.name]
    assert plan.kernel in plan.candidates
    assert plan.workspace_bytes >= 0
    assert eval(repr(plan), {"Plan": cgemm.Plan}) == plan
    assert [backend.explain(A, B, kernel=name).kernel for name in plan.candidates] == list(plan.candidates)
    assert backend.explain(A[:0], B) == cgemm.Plan(plan.device, "none", (), 0)


@pytest.mark.small
def test_memory_limit_bounds_the_workspace_of_gpu_operands(gpu):
    x = gpu.put(np.broadcast_to(np.float32(1), (4096, 4096)))
    assert cgemm.explain(x, x).workspace_bytes > 0
    assert cgemm.explain(x, x, memory_limit=0).workspace_bytes == 0


@pytest.mark.small
def test_a_host_array_beside_a_gpu_one_must_fit_the_memory_limit(gpu):
    x, out = np.ones((64, 64), np.float32), np.zeros((64, 64), np.float32)
    on_gpu = gpu.put(x)
    for function in cgemm.gemm, cgemm.explain:
        with pytest.raises(MemoryError, match=r"^a is on the host and has 16384 bytes.*streamed"):
            function(x, on_gpu, memory_limit=x.nbytes - 1)
        with pytest.raises(MemoryError, match=r"^out is on the host"):
            function(on_gpu, on_gpu, out=out, memory_limit=x.nbytes - 1)
    assert not out.any()
    assert (cgemm.gemm(x, on_gpu, out=out, memory_limit=x.nbytes) == 64).all()


@pytest.mark.small
@pytest.mark.parametrize("shape", [(0, 7), (5, 7), (2, 2, 2, 2, 2, 5, 7)])
def test_progress_rises_to_its_total(backend, shape):
    a = np.broadcast_to(np.float32(1), shape).copy("F" if len(shape) > 2 else "C")
    reports = []
    backend.gemm(a, B, progress=lambda done, total: reports.append(done / total))
    assert reports == sorted(reports)
    assert reports[-1] == 1


def test_progress_shows_a_bar(capsys):
    pytest.importorskip("tqdm")
    cgemm.gemm(A, B, progress=False)
    assert not capsys.readouterr().err
    cgemm.gemm(A, B, progress=True)
    assert "100%" in capsys.readouterr().err


def test_a_long_call_lets_other_threads_run_and_progress_can_stop_it():
    x, ticks, stopped = np.broadcast_to(np.float32(1), (64, 2**40)), [], threading.Event()

    def tick():
        while not stopped.wait(0.001):
            ticks.append(None)

    def stop_once_the_thread_has_run(done, total):
        if len(ticks) >= 20:
            raise InterruptedError

    thread = threading.Thread(target=tick)
    thread.start()
    try:
        with pytest.raises(InterruptedError):
            cgemm.gemm(x, x.T, device="cpu", progress=stop_once_the_thread_has_run)
    finally:
        stopped.set()
        thread.join()


@pytest.mark.small
def test_the_common_call_runs_no_python(backend):
    a, b = (cgemm.to_device(x) if backend.name == "gpu" else x for x in (A, B))
    cgemm.gemm(a, b, 2.0, epilogue="relu")
    called = []
    sys.setprofile(lambda frame, event, _: event == "call" and called.append(frame.f_code.co_name))
    try:
        cgemm.gemm(a, b, 2.0, epilogue="relu")
    finally:
        sys.setprofile(None)
    assert not called


def test_help_covers_every_argument_and_its_example_runs():
    described = [line.partition(" : ")[0] for line in cgemm.gemm.__doc__.splitlines() if " : " in line]
    assert ", ".join(described).split(", ") == list(inspect.signature(cgemm.gemm).parameters)
    example = doctest.DocTestParser().get_doctest(cgemm.gemm.__doc__, {}, "gemm", None, 0)
    assert doctest.DocTestRunner().run(example) == (0, 2)


def test_import_is_light():
    loaded = run_python(
        "-c",
        "import os, sys, numpy; threads = len(os.listdir('/proc/self/task')); import cgemm\n"
        "assert len(os.listdir('/proc/self/task')) == threads\n"
        "assert 'libcuda' not in open('/proc/self/maps').read()\n"
        "print(*sys.modules)",
    ).split()
    assert not {"ml_dtypes", "cuda.pathfinder", "platformdirs", "torch", "dask", "tqdm"} & set(loaded)
