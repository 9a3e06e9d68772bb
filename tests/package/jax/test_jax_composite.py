"""Groups and a Quantized inside JAX's programs, against jax.lax.ragged_dot."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import draw
from support.quantized import draw_quantized

import cgemm

jax = pytest.importorskip("jax")
jnp = jax.numpy
SIZES = np.int32([2, 0, 3])


def arrays(*shapes):
    return [jnp.asarray(draw(shape, "float32", "whole", seed)) for seed, shape in enumerate(shapes)]


def test_gradients_with_quantized_experts_as_arguments(device):
    def loss(multiply, x, w, b, sizes):
        return jnp.square(multiply(multiply(x, w.mT, sizes), b, sizes)).sum()

    def ours(*operands):
        return loss(lambda a, b, sizes: cgemm.gemm(a, b, group_sizes=sizes), *operands)

    (w, elements), (x, b) = draw_quantized((3, 8, 8), put=jnp.asarray), arrays((6, 8), (3, 8, 8))
    compiled = jax.jit(jax.grad(ours, (0, 2)))
    found = compiled(*jax.device_put((x, w, b, SIZES), device))
    with jax.default_device("cpu"):
        expected = jax.grad(loss, (1, 3))(
            jax.lax.ragged_dot, np.asarray(x), np.float32(elements), np.asarray(b), SIZES
        )
    for gradient, reference in zip(found, expected, strict=True):
        assert_allclose(gradient, reference, rtol=0, atol=1e-5 * abs(reference).max())
    assert "callback" not in compiled.lower(x, w, b, SIZES).as_text()


def test_the_second_form_and_an_epilogue():
    a, b, bias = arrays((4, 6), (6, 5), (3, 1, 5))
    masks = (np.repeat([0, 2, 3], [2, 3, 1]) == np.arange(3)[:, None]).astype("float32")

    def both(function):
        return jax.jit(jax.value_and_grad(lambda *x: jnp.square(function(*x)).sum(), (0, 1, 2)))(a, b, bias)

    found = both(lambda a, b, bias: cgemm.gemm(a, b, 2, c=bias, epilogue="relu", group_sizes=[2, 0, 3]))
    expected = both(lambda a, b, bias: jax.nn.relu(2 * jnp.einsum("mk,gk,kn->gmn", a, masks, b) + bias))
    jax.tree.map(assert_array_equal, found, expected)


def test_traced_calls_agree_with_eager_ones():
    x, b, bias = arrays((6, 4), (3, 4, 5), (3, 1, 5))

    def call(x, sizes):
        return cgemm.gemm(x, b, c=bias, epilogue=lambda d: ((d + 1).sum(1), d.argmax(1)), group_sizes=sizes)

    found = jax.vmap(call, (None, 0))(x, jnp.stack([SIZES, SIZES[::-1]]))
    for i, sizes in enumerate([SIZES, SIZES[::-1]]):
        assert_array_equal(found[0][i], call(x, sizes)[0])
    with pytest.raises(ValueError, match="adds up to more"):
        jax.jit(lambda x: call(x, [6, 1, 0]))(x)


def test_narrow_gradients_keep_their_sums_and_their_range():
    x, b, bias = (jnp.ones(shape, "bfloat16") for shape in [(600, 2), (2, 2, 4), (2, 1, 4)])
    gradient = jax.grad(lambda bias: cgemm.gemm(x, b, c=bias, group_sizes=[300, 300]).sum())
    assert_array_equal(jax.jit(gradient)(bias), 300)
    w = cgemm.quantize(np.full((8, 8), 2.0**10), "int8")
    gradient = jax.grad(lambda x: cgemm.gemm(x, w.T, 2.0**-13).sum() * 2.0**-13)
    assert_array_equal(jax.jit(gradient)(jnp.ones((2, 8), "float16")), 2.0**-13)


def test_vmap_beside_a_quantized_is_one_call():
    (w, elements), (x,) = draw_quantized((3, 8, 8), zeros="uint8"), arrays((4, 8))
    both = jax.jit(jax.vmap(lambda x: (cgemm.gemm(x, w), cgemm.gemm(w, x))))
    expected = (np.einsum(f"bk,{axes}->bgn", x, elements) for axes in ("gkn", "gnk"))
    jax.tree.map(assert_array_equal, both(x), tuple(expected))
    assert "while" not in both.lower(x).as_text()


@pytest.mark.parametrize("is_first", [False, True])
def test_a_reduction_beside_a_quantized_holds_no_sums(is_first):
    (w, elements), (x,) = draw_quantized((50, 8), zeros="uint8", put=jnp.asarray), arrays((40, 8))

    def largest(x, w):
        factors = (w, x.T) if is_first else (x, w.T)
        return cgemm.gemm(*factors, epilogue=lambda d: d.max(1 - is_first))

    assert not re.search("40x50|50x40", jax.jit(largest).lower(x, w).as_text())
    found = jax.jit(jax.value_and_grad(lambda x, w: largest(x, w).sum()))(x, w)
    sums = np.asarray(x) @ elements.T
    jax.tree.map(assert_allclose, found, (sums.max(1).sum(), elements[sums.argmax(1)]))


def test_scan_over_layers_and_no_gradient_for_scales():
    (w, elements), (x,) = draw_quantized((2, 8, 8), zeros="uint8"), arrays((8,))
    found, _ = jax.lax.scan(lambda x, w: (x @ w.T, None), x, w)
    assert_array_equal(found, np.asarray(x) @ elements[0].T @ elements[1].T)
    assert isinstance(cgemm.quantize(x[None], "int4").dequantize(), jax.Array)
    with pytest.raises(TypeError, match="a Quantized gets no gradient"):
        jax.grad(lambda w: cgemm.gemm(x, w).sum(), allow_int=True)(w)
