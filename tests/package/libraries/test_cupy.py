"""CuPy's arrays in and out: strides, streams and graphs."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import draw

import cgemm

cupy = pytest.importorskip("cupy")
pytestmark = pytest.mark.gpu
X = draw((64, 64), "float32", "whole")

# Copies only after tens of milliseconds, so that work which does not wait for it runs first.
late_copy = cupy.ElementwiseKernel(
    "T x", "T y", "for (long long start = clock64(); clock64() - start < 50000000;) {} y = x", "late_copy"
)


def test_the_result_comes_from_cupys_pool():
    x, pool = cupy.asarray(X), cupy.get_default_memory_pool()
    before = pool.used_bytes()
    result = cgemm.gemm(X, x, cupy.asarray(np.float32(2)))
    assert type(result) is cupy.ndarray
    assert pool.used_bytes() - before == X.nbytes
    np.testing.assert_array_equal(result.get(), 2 * X @ X, strict=True)


def test_flipped_vectors_and_empty_arrays():
    x = cupy.asarray(X)
    np.testing.assert_array_equal(cgemm.gemm(x[::-1], x[:, ::-2]).get(), X[::-1] @ X[:, ::-2])
    np.testing.assert_array_equal(cgemm.gemm(x[0], x[1]).get(), X[0] @ X[1])
    np.testing.assert_array_equal(cgemm.gemm(x[:, :0], x[:0]).get(), 0 * X)
    assert cgemm.gemm(x[:0], x).shape == (0, 64)


def test_tensor_views_go_both_ways_without_a_copy():
    x, own = cupy.asarray(X), cgemm.to_device(X)
    assert cupy.asarray(cgemm.TensorView(x)).data.ptr == x.data.ptr
    assert cupy.from_dlpack(own).data.ptr == cupy.asarray(own).data.ptr
    np.testing.assert_array_equal(cupy.asarray(own.T[1:]).get(), X.T[1:])


def test_what_cupy_cannot_hold():
    x = cupy.asarray(X)
    with pytest.raises(TypeError, match="float8_e4m3fn, which CuPy cannot hold"):
        cgemm.gemm(x, x, out_dtype="float8_e4m3fn")
    column = cupy.broadcast_to(x[:1, :1], (2**24, 1))
    with pytest.raises(MemoryError, match="the result cannot be allocated"):
        cgemm.gemm(column, column.T)


@pytest.mark.parametrize("through", ["current", "given", "view"])
def test_work_is_ordered_with_the_current_stream(through):
    x, late = cupy.asarray(X), cupy.zeros(X.shape, X.dtype)
    a = cgemm.TensorView(late) if through == "view" else late
    out, other = cupy.zeros_like(x), cupy.cuda.Stream(non_blocking=True)
    cgemm.gemm(a, x, out=out)
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True):
        late_copy(x, late)
        cgemm.gemm(a, x, out=out, stream=other if through == "given" else None)
        np.testing.assert_array_equal(out.get(), X @ X)


def test_operands_of_two_libraries_on_two_streams():
    torch = pytest.importorskip("torch")
    x, late, tensor = cupy.asarray(X), cupy.zeros(X.shape, X.dtype), torch.from_numpy(X).cuda()
    cgemm.gemm(tensor, late)
    torch.cuda.synchronize()
    with cupy.cuda.Stream(non_blocking=True), torch.cuda.stream(torch.cuda.Stream()):
        late_copy(x, late)
        np.testing.assert_array_equal(cgemm.gemm(tensor, late).cpu().numpy(), X @ X)


@pytest.mark.parametrize(
    ("m", "n", "k", "dtype"),
    [
        (64, 64, 64, "float32"),
        (1024, 1024, 1024, "float32"),
        (1001, 1003, 1005, "float16"),
        (64, 64, 32768, "float16"),
    ],
)
@pytest.mark.parametrize("current", [True, False])
def test_graph_capture(m, n, k, dtype, current):
    a, b, out = (
        cupy.zeros((m, k), dtype),
        cupy.asarray(draw((k, n), dtype, "whole")),
        cupy.empty((m, n), "float32"),
    )
    cgemm.gemm(a, b, out=out)
    cupy.cuda.Device().synchronize()
    stream = cupy.cuda.Stream(non_blocking=True)
    with stream if current else cupy.cuda.Stream.null:
        stream.begin_capture()
        try:
            cgemm.gemm(a, b, out=out, stream=None if current else stream)
        finally:
            graph = stream.end_capture()
    with stream:
        bystanders = [cupy.ones(2**size, "float32") for size in range(10, 24)]
        for seed in 1, 2:
            values = draw((m, k), dtype, "whole", seed)
            a.set(values)
            graph.launch(stream)
            np.testing.assert_array_equal(out.get(), values.astype("float32") @ b.get().astype("float32"))
        assert all(x.get().all() for x in bystanders)


@pytest.mark.parametrize("non_blocking", [True, False])
def test_views_can_be_dropped_during_a_capture(non_blocking):
    x, out, private = cupy.asarray(X), cupy.empty(X.shape, X.dtype), cgemm.to_device(X)
    shared = cupy.asarray(cgemm.to_device(X))
    cgemm.gemm(x, x, out=out)
    out.fill(0)
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=non_blocking) as stream:
        stream.begin_capture()
        try:
            del private, shared
            cgemm.gemm(x, x, out=out)
        finally:
            graph = stream.end_capture()
        graph.launch(stream)
        np.testing.assert_array_equal(out.get(), X @ X)


def test_a_thread_that_has_no_context():
    x = cupy.asarray(X)
    with ThreadPoolExecutor(1) as pool:
        np.testing.assert_array_equal(pool.submit(cgemm.gemm, x, x).result().get(), X @ X)
