"""Numba's device arrays in and out."""

import numpy as np
import pytest
from support import draw

import cgemm

cuda = pytest.importorskip("numba.cuda")
pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not cuda.is_available(), reason="Numba has no GPU")]
X = draw((64, 64), "float32", "whole")


@pytest.mark.parametrize("stream_of", [lambda: 0, cuda.default_stream, cuda.stream])
def test_the_result_is_numbas_on_the_same_stream(stream_of):
    stream = stream_of()
    x = cuda.to_device(X, stream=stream)
    result = cgemm.gemm(x, X)
    assert (type(result), result.stream) == (type(x), stream)
    found = result.copy_to_host(stream=stream)
    cuda.synchronize()
    np.testing.assert_array_equal(found, X @ X, strict=True)


def test_slices_out_and_a_stream_object():
    x, out = cuda.to_device(X), cuda.to_device(np.zeros_like(X))
    cgemm.gemm(x[:32], x, out=out[::2], stream=cuda.stream())
    np.testing.assert_array_equal(out.copy_to_host()[::2], X[:32] @ X)
    assert cgemm.gemm(x[:0], x).shape == (0, 64)


def test_tensor_views_go_to_numba():
    np.testing.assert_array_equal(cuda.as_cuda_array(cgemm.to_device(X)).copy_to_host(), X)


def test_what_numba_cannot_hold():
    x = cuda.to_device(X)
    with pytest.raises(TypeError, match="bfloat16, which Numba cannot hold"):
        cgemm.gemm(x, x, out_dtype="bfloat16")
