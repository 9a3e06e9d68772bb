"""Every bad argument raises its error, by name, before anything is written, and the next call works."""

import sys

import numpy as np
import pytest
import scipy.sparse
from numpy.lib.stride_tricks import as_strided
from support import why_no_gpu

import cgemm


def ones(*shape, dtype="float32"):
    return np.ones(shape, dtype)


SHAPES_AND_TYPES = [
    ({"b": ones(4, 4)}, ValueError, r"a has shape \(2, 3\) and b has shape \(4, 4\).* 3 and 4"),
    ({"b": ones(4)}, ValueError, r"b has shape \(4,\)"),
    ({"a": ones()}, ValueError, "a has no axes"),
    ({"b": 2.0}, ValueError, "b has no axes"),
    ({"a": ones(2, 2, 3), "b": ones(3, 3, 4)}, ValueError, "batch axes do not broadcast"),
    ({"a": ones(0, 2, 3), "b": ones(2, 3, 4)}, ValueError, "batch axes do not broadcast"),
    ({"c": ones(2)}, ValueError, r"c has shape \(2,\).*\(2, 4\)"),
    ({"c": ones(1, 2, 4)}, ValueError, "c has shape"),
    ({"c": ones(3), "beta": 0}, ValueError, "c has shape"),
    ({"alpha": ones(1)}, ValueError, r"alpha must be a number.*\(1,\)"),
    ({"beta": ones(4), "c": ones(4)}, ValueError, "beta must be a number"),
    ({"alpha": 2**64}, ValueError, "alpha is an integer of more than 64 bits"),
    ({"beta": -(2**63) - 1, "c": ones(4)}, ValueError, "beta is an integer of more than 64 bits"),
    ({"c": 2**64}, ValueError, "c is an integer of more than 64 bits"),
    ({"epilogue": np.add, "epilogue_args": (2**64,)}, ValueError, r"epilogue_args\[0\] is an integer of"),
    ({"memory_limit": np.float32(-1)}, ValueError, "memory_limit must be 0 or more"),
    ({"beta": 0.5}, ValueError, "pass c=x, out=x"),
    ({"out": ones(4, 2)}, ValueError, r"out has shape \(4, 2\), but the result has shape \(2, 4\)"),
    ({"out": ones(1, 2, 4)}, ValueError, "out has shape"),
    ({"out": as_strided(ones(8), (2, 4), (0, 4))}, ValueError, "out overlaps itself"),
    ({"out": as_strided(ones(8), (2, 4), (12, 4))}, ValueError, "out overlaps itself"),
    ({"out_dtype": "float64"}, ValueError, "out is float32, but out_dtype is float64"),
    ({"out": ones(2, 4, dtype="int32")}, TypeError, "out is int32, but the result is float32"),
    ({"alpha": 1j}, TypeError, "out is float32.*imaginary"),
    ({"c": ones(4, dtype="complex64"), "out_dtype": "float32"}, TypeError, "out_dtype is float32.*imaginary"),
    ({"out_dtype": "float31"}, TypeError, "out_dtype is not a type"),
    ({"out_dtype": np.longdouble}, TypeError, "out_dtype is float128"),
    ({"kernel": "fastest"}, ValueError, "fastest"),
    ({"kernel": 3}, TypeError, "kernel must be a string"),
    ({"kernel": "a\0b"}, ValueError, "kernel holds a null"),
    ({"precision": "high"}, ValueError, "precision must be .* not 'high'"),
    ({"precision": 32}, TypeError, "precision must be a string"),
    ({"device": "gpu"}, ValueError, "device must be .* not 'gpu'"),
    ({"device": "cuda:-1"}, ValueError, "device must be"),
    ({"device": "cuda:"}, ValueError, "device must be"),
    ({"device": 0}, ValueError, "device must be"),
    ({"stream": "default"}, TypeError, "stream must be a CUDA stream"),
    ({"stream": 12345}, ValueError, "stream is 12345"),
    ({"stream": -1}, ValueError, "stream is -1"),
    ({"stream": 2**70}, ValueError, "stream is no stream's handle"),
    ({"memory_limit": -1}, ValueError, "memory_limit must be 0 or more"),
    ({"memory_limit": float("nan")}, ValueError, "memory_limit must be 0 or more"),
    ({"memory_limit": "2GB"}, TypeError, "memory_limit must be a number"),
    ({"progress": "yes"}, TypeError, "progress must be"),
    ({"conj_a": "no"}, TypeError, "conj_a must be True or False"),
    ({"epilogue_args": (ones(4),)}, ValueError, "without an epilogue"),
    ({"epilogue": np.add, "epilogue_args": ones(4)}, TypeError, "epilogue_args must be a tuple"),
    ({"epilogue": np.add, "epilogue_args": (ones(3),)}, ValueError, r"epilogue_args\[0\] has shape \(3,\)"),
    ({"epilogue": np.add, "epilogue_args": (ones(4),) * 9}, ValueError, "the limit is 8"),
    ({"transpose": True}, TypeError, "unexpected keyword argument 'transpose'"),
]

HOST_OBJECTS = [
    ({"a": None}, TypeError, "a is a NoneType"),
    ({"a": {"x": 1}}, TypeError, "a is a dict"),
    ({"a": [[1, 2, 3], [4, 5]]}, ValueError, "a cannot be read as an array"),
    ({"a": [[2**70] * 3] * 2}, TypeError, "a is a list .* dtype object"),
    ({"a": ones(2, 3, dtype=object)}, TypeError, "a has dtype object"),
    ({"b": ones(3, 4, dtype=np.longdouble)}, TypeError, "b has dtype .*long double"),
    ({"b": ones(3, 4, dtype="m8[s]")}, TypeError, "b has dtype timedelta64"),
    ({"b": ones(3, 4, dtype="f4,f4")}, TypeError, "b has dtype"),
    ({"b": ones(3, 4, dtype="float8_e4m3fnuz")}, TypeError, "b has dtype float8_e4m3fnuz"),
    ({"c": np.ma.ones(4)}, TypeError, "c is a masked array"),
    ({"a": scipy.sparse.csr_matrix(ones(2, 3))}, TypeError, "a is a sparse matrix"),
    ({"b": scipy.sparse.coo_array(ones(3, 4))}, TypeError, "b is a sparse matrix"),
    ({"alpha": "2"}, TypeError, "alpha has dtype <U1"),
    ({"out": [[0] * 4] * 2}, TypeError, "out must be an array, not list"),
    ({"out": [[0.0] * 4] * 2}, TypeError, "out must be an array, not list"),
    ({"out": np.broadcast_to(ones(2, 4), (2, 4))}, ValueError, "out is read-only"),
    ({"out": cgemm.TensorView(np.broadcast_to(ones(2, 4), (2, 4)))}, ValueError, "out is read-only"),
]


def named(cases):
    return [pytest.param(*case, id=f"{i}-{'-'.join(case[0])}") for i, case in enumerate(cases)]


def assert_refused(backend, changes, error, message, put):
    good = {"a": backend.put(ones(2, 3)), "b": backend.put(ones(3, 4)), "out": backend.put(-ones(2, 4))}
    arguments = good | {name: put(x) if type(x) is np.ndarray else x for name, x in changes.items()}
    for function in cgemm.gemm, cgemm.explain:
        with pytest.raises(error, match=message) as raised:
            function(**arguments)
        assert raised.type is error
    assert (backend.get(good["out"]) == -1).all()
    assert (backend.get(cgemm.gemm(**good)) == 3).all()


@pytest.mark.small
@pytest.mark.parametrize(("changes", "error", "message"), named(SHAPES_AND_TYPES))
def test_shapes_types_and_options(backend, changes, error, message):
    assert_refused(backend, changes, error, message, backend.put)


@pytest.mark.parametrize(("changes", "error", "message"), named(HOST_OBJECTS))
def test_objects(cpu, changes, error, message):
    assert_refused(cpu, changes, error, message, cpu.put)


def test_the_form_of_the_call():
    x = ones(2, 2)
    with pytest.raises(TypeError, match="missing the argument 'b'"):
        cgemm.gemm(x)
    with pytest.raises(TypeError, match="multiple values for argument 'alpha'"):
        cgemm.gemm(x, x, None, alpha=2)
    with pytest.raises(TypeError, match="at most 5 positional"):
        cgemm.gemm(x, x, 1, 1, x, x)
    built = {"".join(["al", "pha"]): 2}  # A keyword that is not interned.
    assert (cgemm.gemm(b=x, a=x, **built) == 4).all()


@pytest.mark.small
@pytest.mark.parametrize("side", [2**24, 2**40])
def test_a_result_larger_than_any_memory(backend, side):
    column = backend.put(np.broadcast_to(np.float32(1), (side, 1)))
    with pytest.raises(MemoryError):
        cgemm.gemm(column, column.T, **backend.options)
    assert backend.get(cgemm.gemm(column[:2], column[:2].T)).sum() == 4


@pytest.mark.small
def test_a_device_that_disagrees_with_the_operands(gpu):
    x = gpu.put(ones(2, 2))
    with pytest.raises(ValueError, match="device is 'cpu', but b is on a GPU"):
        cgemm.gemm(ones(2, 2), x, device="cpu")
    with pytest.raises(ValueError, match="device is 'cuda:1', but a is on cuda:0"):
        cgemm.gemm(x, x, device="cuda:1")
    with pytest.raises(ValueError, match="cuda:99"):
        cgemm.gemm(ones(2, 2), ones(2, 2), device="cuda:99")


@pytest.mark.parametrize("rows", [0, 2])
def test_insisting_on_a_gpu_that_is_missing(rows):
    if not why_no_gpu():
        pytest.skip("there is a GPU")
    for function in cgemm.gemm, cgemm.explain:
        with pytest.raises(cgemm.CudaError):
            function(ones(rows, 2), ones(2, 2), device="cuda")
    assert issubclass(cgemm.CudaError, RuntimeError)


def test_failures_keep_no_reference():
    a, b, out = ones(2, 3), ones(3, 4), ones(2, 4)
    cases = SHAPES_AND_TYPES + HOST_OBJECTS
    watched = [
        a,
        b,
        out,
        a.dtype,
        *(x for changes, *_ in cases for x in changes.values() if hasattr(x, "shape")),
    ]

    def fail_in_every_way():
        for changes, error, _ in cases:
            try:
                cgemm.gemm(**{"a": a, "b": b, "out": out} | changes)
            except error:
                continue
        return [sys.getrefcount(x) for x in watched]

    assert fail_in_every_way() == fail_in_every_way()
