"""JAX's gradients and tangents."""

import numpy as np
import pytest
from support import draw
from support.differentiable import FUNCTIONS

import cgemm

jax = pytest.importorskip("jax")
check_grads = pytest.importorskip("jax.test_util").check_grads
jnp = jax.numpy


@pytest.fixture
def doubles():
    """Between 0.2 and 0.5, so that a sum of two products and an addend is inside every function's domain."""
    generator = np.random.default_rng(0)
    with jax.enable_x64(True):
        yield lambda *shapes: [jnp.asarray(generator.uniform(0.2, 0.5, shape)) for shape in shapes]


def check(function, operands, order=1):
    check_grads(jax.jit(function), operands, order, atol=1e-7, rtol=1e-7, eps=1e-6)


@pytest.mark.parametrize("first", range(0, len(FUNCTIONS), 10))
def test_every_operation(doubles, first):
    """Ten to a program, since compiling is most of the time."""
    chosen = dict(list(FUNCTIONS.items())[first : first + 10])

    def call(a, b, c, p):
        return {name: cgemm.gemm(a, b, c=c, epilogue=f, epilogue_args=(p,)) for name, f in chosen.items()}

    operands = doubles((3, 2), (2, 4), (4,), (3, 1))
    a, b, c, p = map(np.asarray, operands)
    for name, found in jax.jit(call)(*operands).items():
        np.testing.assert_allclose(found, np.broadcast_to(chosen[name](a @ b + c, p), (3, 4)), rtol=1e-13)
    check(call, operands)


def test_names(doubles):
    def call(a, b):
        names = "relu", "gelu", "gelu_tanh", "silu", "sigmoid", "tanh"
        return [cgemm.gemm(a, b, c=-0.25, epilogue=name) for name in names]

    check(call, doubles((3, 2), (2, 4)))


@pytest.mark.parametrize("epilogue", [None, lambda d, p: np.sin(d * p)], ids=["linear", "function"])
def test_every_operand_to_second_order(doubles, epilogue):
    def call(a, b, alpha, beta, c, p):
        return cgemm.gemm(a, b, alpha, beta, c, epilogue=epilogue, epilogue_args=[p] if epilogue else [])

    check(call, doubles((3, 2), (2, 4), (), (), (4,), (3, 1)), order=2)


def test_broadcasting(doubles):
    shapes = [
        [(2, 3, 4), (4, 5), (2, 1, 5)],
        [(2, 1, 3, 4), (6, 4, 5), (3, 1)],
        [(4,), (2, 4, 5), (5,)],
        [(2, 3, 4), (4,), ()],
        [(4,), (4,), ()],
        [(0, 3, 4), (4, 5), (5,)],
    ]

    def call(*sets):
        return [cgemm.gemm(a, b, c=c, epilogue=np.multiply, epilogue_args=[c]) for a, b, c in sets]

    check(call, [doubles(*each) for each in shapes])


@pytest.mark.parametrize(("conj_a", "conj_b"), [(True, False), (False, True)])
@pytest.mark.sampled(2)
def test_complex_operands_beside_real_ones(doubles, conj_a, conj_b):
    def call(a, b, alpha, beta, c, p):
        options = {"conj_a": conj_a, "conj_b": conj_b}
        return (
            cgemm.gemm(
                a, b, alpha, beta, c, epilogue=lambda d, p: d * p.conj() * d, epilogue_args=[p], **options
            ),
            cgemm.gemm(a, b, alpha, conj_a=conj_a, conj_b=conj_a),
            cgemm.gemm(a, b.real, 2j, epilogue=abs, **options),
            cgemm.gemm(a.real, b.real, alpha, c=c.real, **options),
        )

    check(call, [x + 1j * x * x for x in doubles((3, 2), (2, 4), (), (), (4,), (3, 1))])


def test_a_derivative_past_the_limits_of_a_program(doubles):
    def long(d):
        for _ in range(35):
            d = np.sin(d) * d + d
        return d

    check(lambda a, b: cgemm.gemm(a, b, 0.01, epilogue=long), doubles((3, 2), (2, 4)))


def test_jacobians_and_hessians(doubles):
    operands = doubles((3, 2), (2, 4), ())
    functions = (
        lambda a, b, s: cgemm.gemm(a, b, s, epilogue="tanh").sum(),
        lambda a, b, s: jnp.tanh(s * a @ b).sum(),
    )
    both = (jax.jit(jax.hessian(f, (0, 1, 2)))(*operands) for f in functions)
    jax.tree.map(lambda x, y: np.testing.assert_allclose(x, y, rtol=1e-12, atol=1e-14), *both)


def test_a_linear_call_can_be_transposed(doubles):
    a, x, y = doubles((3, 4), (4,), (3,))
    np.testing.assert_allclose(
        jax.linear_transpose(lambda x: cgemm.gemm(a, x, 2), x)(y)[0], 2 * y @ a, rtol=1e-14
    )
    with pytest.raises(TypeError, match="cgemm cannot transpose"):
        jax.linear_transpose(lambda x: cgemm.gemm(a, x, epilogue="tanh"), x)(y)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16"])
def test_a_layer_in_each_type(device, dtype):
    def ours(x, w, bias):
        return cgemm.gemm(x, w.T, c=bias, epilogue="gelu")

    def theirs(x, w, bias):
        return jax.nn.gelu(jnp.matmul(x, w.T, precision="highest") + bias, approximate=False)

    def gradients(function, operands, upstream):
        return jax.vjp(function, *operands)[1](upstream)

    shapes = (2, 64, 32), (48, 32), (48,), (2, 64, 48)
    *operands, upstream = given = jax.device_put(
        [draw(x, dtype, seed=i) for i, x in enumerate(shapes)], device
    )
    found = jax.jit(gradients, static_argnums=0)(ours, operands, upstream)
    *operands, upstream = (x.astype("float32") for x in given)
    unit = max(float(jnp.finfo(dtype).eps), 1e-5)  # In float32 the reference is as far off.
    for x, expected in zip(
        found, jax.jit(gradients, static_argnums=0)(theirs, operands, upstream), strict=True
    ):
        assert x.dtype == dtype
        np.testing.assert_allclose(np.float32(x), expected, rtol=0, atol=unit * float(abs(expected).max()))


def test_scales_of_an_integer_product():
    q = jnp.full((2, 5), 127, "int8")

    def total(scale):
        return cgemm.gemm(
            q, q.T, epilogue=lambda d, s: d * s / 8, epilogue_args=[scale], out_dtype="float32"
        ).sum()

    np.testing.assert_array_equal(jax.grad(total)(jnp.ones(2)), [2 * 5 * 127**2 / 8] * 2)


def test_a_result_that_only_jumps_passes_no_gradient():
    x = jnp.ones((2, 2))
    found = jax.grad(lambda x: (cgemm.gemm(x, x, epilogue=lambda d: d > 0) * x).sum())(x)
    np.testing.assert_array_equal(found, x)


def test_a_name_that_has_no_complex_gradient():
    with pytest.raises(TypeError, match="cgemm's epilogue 'relu' has no gradient"):
        jax.grad(lambda x: abs(cgemm.gemm(x, x * 1j, epilogue="relu")).sum())(jnp.ones((2, 2)))
