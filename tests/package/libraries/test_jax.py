"""JAX's arrays in and out."""

import itertools
import os

import numpy as np
import pytest
from support import ALL_TYPES, draw, run_python

import cgemm

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # Other tests share the GPU.
jax = pytest.importorskip("jax")
X = draw((64, 64), "float32", "whole")


@pytest.fixture(params=["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def device(request):
    try:
        return jax.devices(request.param)[0]
    except RuntimeError as error:
        pytest.skip(f"JAX has no GPU: {error}")


@pytest.mark.parametrize("dtype", ALL_TYPES)
def test_every_type_in_and_out(dtype):
    values = draw((3, 4), dtype, "whole")
    with jax.enable_x64(True):
        x = jax.device_put(values, jax.devices("cpu")[0])
        result = cgemm.gemm(x, np.eye(4, dtype=bool), out_dtype=x.dtype)
    assert isinstance(result, jax.Array)
    np.testing.assert_array_equal(np.asarray(result), values, strict=True)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_results_are_new_arrays_on_the_same_device(device, dtype):
    x = jax.device_put(X.astype(dtype), device)
    results = [cgemm.gemm(x, x, alpha, out_dtype=jax.numpy.float32) for alpha in (1, 2, 3)]
    assert all(result.devices() == {device} for result in results)
    np.testing.assert_array_equal(
        [result + 1 for result in results], [alpha * X @ X + 1 for alpha in (1, 2, 3)]
    )


def test_vectors_and_empty_arrays(device):
    x = jax.device_put(X, device)
    np.testing.assert_array_equal(cgemm.gemm(x[0], x[1]), X[0] @ X[1], strict=True)
    np.testing.assert_array_equal(cgemm.gemm(x[:, :0], x[:0]), 0 * X, strict=True)
    assert cgemm.gemm(x[:0], x).shape == (0, 64)


def test_operands_may_be_dropped_at_once(device):
    """JAX would give their memory to its next arrays."""
    values = draw((1024, 1024), "float32", "whole")
    x = jax.device_put(values, device)
    results = [cgemm.gemm(x + shift, x) for shift in range(4)]
    for shift, result in enumerate(results):
        np.testing.assert_array_equal(result, (values + shift) @ values)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_operands_and_results_may_be_donated_at_once(device, dtype):
    values = draw((2048, 2048) if device.platform == "gpu" else (64, 64), "float32", "whole")
    clear, expected = jax.jit(lambda x: x * 0, donate_argnums=0), values @ values
    for _ in range(3):  # The first pass compiles, which hides any race.
        x = jax.device_put(values.astype(dtype), device) + 0
        result = cgemm.gemm(x, x, out_dtype="float32")
        cleared = clear(x)
        assert x.is_deleted() and not cleared.any()
        np.testing.assert_array_equal(jax.jit(jax.numpy.negative, donate_argnums=0)(result), -expected)


def assert_placed_as_by_jax(devices):
    def make(device, committed, values=X):
        with jax.default_device(device):
            return jax.device_put(values, device if committed else None)

    def check(found, expected):
        assert (found.devices(), found.committed) == (expected.devices(), expected.committed)
        np.testing.assert_array_equal(found + 1, expected + 1, strict=True)

    free = jax.numpy.asarray(X)
    for device, committed, default in itertools.product(devices, [False, True], [None, "cpu", *devices]):
        x, two = make(device, committed), make(device, committed, np.float32(2))
        with jax.default_device(default):
            check(cgemm.gemm(x, x), x @ x)
            check(cgemm.gemm(X, x), x.__rmatmul__(X))
            check(cgemm.gemm(x[0], x[0]), x[0] @ x[0])
            check(cgemm.gemm(free, x), free @ x)
            check(cgemm.gemm(free, free, c=x), free @ free + x)
            check(cgemm.gemm(free, free, two), two * (free @ free))
            check(cgemm.gemm(free, free, epilogue=np.add, epilogue_args=[x]), free @ free + x)


def test_results_are_placed_as_by_jax_among_cpu_devices():
    script = "import jax, test_jax; test_jax.assert_placed_as_by_jax(jax.devices()[:2])"
    run_python("-c", script, JAX_NUM_CPU_DEVICES=2, JAX_PLATFORMS="cpu")


def test_results_are_placed_as_by_jax_beside_the_cpu(device):
    assert_placed_as_by_jax({device, jax.devices("cpu")[0]})


def test_an_old_jax_is_refused_when_an_array_is_passed():
    script = """
import cgemm, jax, pytest
x, jax.__version__ = jax.numpy.eye(2), "0.9.2"
assert cgemm.gemm([2], [3]) == 6
for use in cgemm.TensorView, lambda x: cgemm.gemm(x, x):
    with pytest.raises(ImportError, match="needs JAX 0.10 or later, and this is 0.9.2"):
        use(x)
"""
    run_python("-c", script, JAX_PLATFORMS="cpu")


def test_tensor_views_go_both_ways(device):
    view = cgemm.TensorView(jax.device_put(X, device))
    np.testing.assert_array_equal(view.T.numpy(), X.T)
    np.testing.assert_array_equal(jax.dlpack.from_dlpack(view), X)
    with pytest.raises(ValueError, match="out is read-only"):
        cgemm.gemm(view, view, out=view)


def test_what_jax_cannot_do(device):
    x = jax.device_put(X, device)
    with pytest.raises(ValueError, match="out is a JAX array"):
        cgemm.gemm(x, x, out=x)
    with pytest.raises(TypeError, match="float64, which JAX holds only with jax_enable_x64"):
        cgemm.gemm(x, x, out_dtype="float64")
    for transform in jax.jit, jax.grad:
        with pytest.raises(TypeError, match="b is being traced by JAX"):
            transform(lambda y: cgemm.gemm(x, y).sum())(x)


@pytest.mark.parametrize("x64", [False, True])
def test_pythons_integers_in_an_epilogue_take_the_default_type(x64, device):
    with jax.enable_x64(x64):
        ones, expected = jax.device_put(np.ones((2, 2), "int32"), device), "int64" if x64 else "int32"
        for x, epilogue in [
            (ones, lambda d: np.where(d > 0, 2, 0)),
            (ones, lambda d: d * np.where(d > 0, 1, -1)),
            (ones, lambda d: (d > 0) * 2),
            (ones, lambda d: 2),
            (ones * 1.0, lambda d: d.astype(int)),
            (ones > 0, lambda d: d * 1),
            (ones > 0, "relu"),
        ]:
            found = cgemm.gemm(x, x, epilogue=epilogue)
            np.testing.assert_array_equal(found, np.full((2, 2), 2, expected), strict=True)
