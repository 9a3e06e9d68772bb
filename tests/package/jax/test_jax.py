"""JAX's arrays in and out."""

import functools
import itertools

import numpy as np
import pytest
from support import ALL_TYPES, draw, run_python

import cgemm

jax = pytest.importorskip("jax")
X = draw((64, 64), "float32", "whole")


@pytest.mark.parametrize("dtype", ALL_TYPES)
def test_every_type_in_and_out(dtype):
    values, eye = draw((3, 4), dtype, "whole"), np.eye(4, dtype=bool)
    with jax.enable_x64(True):
        x = jax.device_put(values, jax.devices("cpu")[0])
        results = [cgemm.gemm(x, y, out_dtype=x.dtype) for y in (eye, jax.device_put(eye, x.device))]
    for result in results:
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


@pytest.mark.parametrize(
    ("dtype", "options"), [("float32", {}), ("bfloat16", {}), ("float32", {"progress": False})], ids=str
)
def test_operands_and_results_may_be_donated_at_once(device, dtype, options):
    values = draw((2048, 2048) if device.platform == "gpu" else (64, 64), "float32", "whole")
    clear, expected = jax.jit(lambda x: x * 0, donate_argnums=0), values @ values
    for _ in range(3):  # The first pass compiles, which hides any race.
        x = jax.device_put(values.astype(dtype), device) + 0
        result = cgemm.gemm(x, x, out_dtype="float32", **options)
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

    free, direct = jax.numpy.asarray(X), functools.partial(cgemm.gemm, progress=False)
    for device, committed, default in itertools.product(devices, [False, True], [None, "cpu", *devices]):
        x, two = make(device, committed), make(device, committed, np.float32(2))
        with jax.default_device(default):
            check(cgemm.gemm(free, x), free @ x)
            check(direct(x, x), x @ x)
            check(direct(X, x), x.__rmatmul__(X))
            check(direct(x[0], x[0]), x[0] @ x[0])
            check(direct(free, x), free @ x)
            check(direct(free, free, c=x), free @ free + x)
            check(direct(free, free, two), two * (free @ free))
            check(direct(free, free, epilogue=np.add, epilogue_args=[x]), free @ free + x)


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


@pytest.fixture
def custom_calls(monkeypatch):
    from cgemm._jax import primitives

    found, multiply = [], primitives.multiply
    monkeypatch.setattr(primitives, "multiply", lambda *given: found.append(given) or multiply(*given))
    return found


def test_which_eager_calls_are_custom_calls(custom_calls):
    x = jax.device_put(X, jax.devices("cpu")[0])
    for options, is_custom in [
        ({}, True),
        ({"epilogue": np.multiply, "epilogue_args": [1]}, True),
        ({"c": 0 * x, "precision": "native", "memory_limit": 1e9}, True),
        ({"c": 0 * X}, False),
        ({"c": 0}, False),
        ({"device": "cpu"}, False),
        ({"progress": lambda *_: None}, False),
    ]:
        custom_calls.clear()
        np.testing.assert_array_equal(cgemm.gemm(x, x, **options), X @ X, strict=True)
        assert len(custom_calls) == is_custom, options


def test_a_number_that_keeps_changing_is_not_compiled_each_time(custom_calls):
    from cgemm._jax.call import _numbers_seen

    x = jax.numpy.ones((2, 2))
    _numbers_seen.cache_clear()
    for step in range(40):
        np.testing.assert_array_equal(cgemm.gemm(x, x, step), np.full((2, 2), 2 * step))
    assert len(custom_calls) == 16
    _numbers_seen.cache_clear()


def test_subnormal_numbers_count_on_the_cpu():
    """XLA's own code takes them as zero."""
    a, b = np.full((3, 4), 2.0**-140, "float32"), np.full((4, 3), 2.0**100, "float32")
    result = jax.jit(cgemm.gemm)(*jax.device_put((a, b), jax.devices("cpu")[0]))
    np.testing.assert_array_equal(result, np.full((3, 3), 2.0**-38))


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
