"""Reductions in JAX's programs, and gradients through them."""

import runpy

import numpy as np
import pytest
from support import ROOT, draw
from support.differentiable import REDUCED_SHAPES, reductions
from support.reductions import assert_reduced, every_fold

import cgemm
from cgemm._call import panels

jax = pytest.importorskip("jax")
check_grads = pytest.importorskip("jax.test_util").check_grads
jnp = jax.numpy


@pytest.fixture
def doubles(monkeypatch):
    monkeypatch.setattr(panels, "ELEMENTS", 12)
    generator = np.random.default_rng(0)
    with jax.enable_x64(True):
        yield lambda *shapes: [jnp.asarray(generator.normal(0, 0.5, shape)) for shape in shapes]


def cross_entropy(x, w, labels):
    total, picked = cgemm.gemm(
        x,
        w.T,
        epilogue=lambda d, j, t: (cgemm.logsumexp(d, axis=-1), np.where(j == t, d, 0).sum(axis=-1)),
        epilogue_args=(jnp.arange(len(w)), labels[..., None]),
    )
    return (total - picked).mean()


def stored_cross_entropy(x, w, labels):
    logits = jnp.matmul(x, w.T, precision="highest")
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[..., None], -1).mean()


def test_every_fold_eagerly_and_under_jit(device):
    a, b = draw((2, 9, 4), "float32", "whole"), draw((4, 11), "float32", "whole")
    with jax.enable_x64(True):
        operands = jax.device_put((a, b), device)
        for epilogue, run in zip(every_fold(1), (lambda f: f, jax.jit, jax.jit), strict=True):
            assert_reduced(
                run(lambda a, b, f=epilogue: cgemm.gemm(a, b, epilogue=f))(*operands), epilogue, a @ b
            )


def test_types_and_mistakes():
    x = jnp.ones((3, 4), "bfloat16")
    found = cgemm.gemm(
        x, x.T, epilogue=lambda d: (d.argmax(1), d.max(1), (d > 0).any(1)), out_dtype="float16"
    )
    assert [y.dtype for y in found] == ["int32", "float16", "bool"]
    with pytest.raises(ValueError, match="topk's k is 4, but the axis has 3"):
        cgemm.gemm(x, x.T, epilogue=lambda d: cgemm.topk(d, 4))
    with pytest.raises(TypeError, match="batch axis"):
        cgemm.gemm(x[None], x.T, epilogue=lambda d: d.sum(0))
    with pytest.raises(ValueError, match=r"a has shape \(4,\)"):
        cgemm.gemm(x[0], x, epilogue=np.sum)


@pytest.mark.parametrize("case", [0, 1, 2, 5, 7])
@pytest.mark.sampled(3)
def test_gradients_in_both_modes(doubles, case):
    """Compiling is slow, and PyTorch's tests take the code that cuts panels through every case."""
    shapes, axis = REDUCED_SHAPES[case]
    epilogue = reductions(axis, keepdims=axis == 0)[case % 2]

    def call(a, b, c, p):
        return cgemm.gemm(a, b, c=c, epilogue=epilogue, epilogue_args=(p,))

    def floats(*operands):
        return [x for x in jax.tree.leaves(call(*operands)) if x.dtype == "float64"]

    operands = doubles(*shapes)
    a, b, c, p = map(np.asarray, operands)
    expected = epilogue(np.asarray(a @ b + c), p)
    jax.tree.map(lambda x, y: np.testing.assert_allclose(x, y, 1e-12, strict=True), call(*operands), expected)
    check_grads(jax.jit(floats), operands, 1, atol=1e-7, rtol=1e-7, eps=1e-6)


TRANSFORMS = {
    "per sample": lambda f: jax.vmap(jax.grad(f, 1), (0, None, 0)),
    "of a batch": lambda f: jax.grad(lambda *given: jax.vmap(f, (0, None, 0))(*given).sum(), 1),
    "hessian": jax.hessian,
    "reverse twice": lambda f: jax.jacrev(jax.grad(f), 1),
}


@pytest.mark.parametrize("name", TRANSFORMS)
@pytest.mark.sampled(4)
def test_transforms(doubles, name):
    operands = *doubles((3, 2), (9, 2)), jnp.array([8, 0, 4])
    both = (jax.jit(TRANSFORMS[name](f))(*operands) for f in (cross_entropy, stored_cross_entropy))
    np.testing.assert_allclose(*both, rtol=1e-11, atol=1e-14)


def test_complex_sums_beside_real_ones(doubles):
    def call(a, b):
        return cgemm.gemm(a, b, conj_b=True, epilogue=lambda d: ((d * d).sum(1), abs(d).max(1)))

    check_grads(jax.jit(call), [x + 1j * x * x for x in doubles((3, 2), (2, 7))], 1)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_cross_entropy_in_each_type(monkeypatch, device, dtype):
    monkeypatch.setattr(panels, "ELEMENTS", 128 * 256)
    x, w, labels = jax.device_put(
        (draw((128, 32), dtype), draw((1000, 32), dtype, seed=1), np.arange(128) * 7), device
    )
    found = jax.jit(jax.value_and_grad(cross_entropy, (0, 1)))(x, w, labels)
    expected = jax.jit(jax.value_and_grad(stored_cross_entropy, (0, 1)))(
        jnp.float32(x), jnp.float32(w), labels
    )
    assert [y.dtype for y in jax.tree.leaves(found)] == ["float32", dtype, dtype]
    for y, z in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        # In float32 the reference is as far off.
        assert np.linalg.norm(np.float32(y) - z) <= max(float(jnp.finfo(y.dtype).eps), 1e-5) * np.linalg.norm(
            z
        )


def test_the_gradient_of_a_choice_under_strict_promotion():
    x = jnp.diag(jnp.array([1.0, 2.0]))
    with jax.numpy_dtype_promotion("strict"):
        found = jax.jit(jax.grad(lambda a: cgemm.gemm(a, x, epilogue=np.max)))(x)
    np.testing.assert_array_equal(found, [[0, 0], [0, 2]])


def test_a_large_vocabulary_is_never_stored():
    shapes = ((8192, 64), "bfloat16"), ((128256, 64), "bfloat16"), ((8192,), "int32")
    compiled = (
        jax.jit(jax.grad(cross_entropy, (0, 1))).lower(*(jax.ShapeDtypeStruct(*x) for x in shapes)).compile()
    )
    assert compiled.memory_analysis().temp_size_in_bytes < 4e8  # The logits would take ten times that.


def test_the_example_learns():

    found = runpy.run_path(str(ROOT / "examples/cross_entropy_jax.py"), run_name="__main__")
    assert found["losses"][0] == pytest.approx(np.log(200)) and found["losses"][-1] < 0.3
    assert found["accuracy"] > 0.95
