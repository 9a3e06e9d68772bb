"""gemm under jit, vmap, scan and shard_map."""

import itertools

import numpy as np
import pytest
from support import assert_product, draw, run_python

import cgemm

jax = pytest.importorskip("jax")
jnp = jax.numpy


def whole(*shapes, dtype="float32"):
    return [jnp.asarray(draw(shape, dtype, "whole", seed)) for seed, shape in enumerate(shapes)]


def ours(a, b, alpha, beta, c, p):
    return cgemm.gemm(a, b, alpha, beta, c, epilogue=lambda d, n, p: d * d * p + n, epilogue_args=(2, p))


def theirs(a, b, alpha, beta, c, p):
    return (alpha * jnp.matmul(a, b, precision="highest") + beta * c) ** 2 * p + 2


def assert_equal(found, expected):
    jax.tree.map(lambda x, y: np.testing.assert_array_equal(x, y, strict=True), found, expected)


def test_every_operand_under_jit(device):
    operands = jax.device_put(whole((2, 30, 4), (4, 50), (), (), (50,), (30, 1)), device)
    result = jax.jit(ours)(*operands)
    assert result.devices() == {device}
    assert_equal(result, theirs(*operands))


@pytest.mark.gpu
@pytest.mark.parametrize("device", ["gpu"], indirect=True)
@pytest.mark.parametrize(("dtype", "shape"), [("float32", (1024, 1024, 1024)), ("bfloat16", (8, 8, 1 << 17))])
def test_workspace_among_xlas_own_kernels(device, dtype, shape):
    m, n, k = shape
    a, w = draw((m, k), dtype), draw((n, k), dtype, seed=1)
    assert cgemm.explain(cgemm.to_device(a), cgemm.to_device(w).T).workspace_bytes

    @jax.jit
    def repeat(a, w):
        return jax.lax.scan(lambda x, _: (2 * x, -cgemm.gemm(x, w.T)), a, length=6)[1]

    for _ in range(3):  # From the second run on, XLA may replay what it has captured.
        results = np.asarray(repeat(*jax.device_put((a, w), device)))
        assert_product(-results[0], a, w.T, bound="typical")
        np.testing.assert_array_equal(np.float32(results), [np.float32(results[0]) * 2**i for i in range(6)])


def test_a_transposed_operand_is_not_copied():
    def loss(x, w):
        return cgemm.gemm(x, w.T, epilogue="gelu").sum()

    x, w = whole((2, 6, 4), (5, 4))
    assert_equal(jax.jit(lambda x, w: cgemm.gemm(x.mT.mT, w.T, c=x[0, :5, 0]))(x, w), x @ w.T + x[0, :5, 0])
    assert_equal(jax.jit(lambda x, w: cgemm.gemm(x.T.T, w.T))(x, w), x @ w.T)
    for_w = jax.grad(lambda x, w: loss(x, w.T), 1)
    for function, *operands in (loss, x, w), (jax.grad(loss), x[0], w), (for_w, x, w.T):
        text = jax.jit(function).lower(*operands).compile().as_text()
        assert "cgemm_gemm" in text
        assert " transpose(" not in text and " copy(" not in text


def test_other_arrays_and_numbers_become_constants():
    pandas = pytest.importorskip("pandas")
    (x,), w = whole((3, 4)), draw((5, 4), ">f4", "whole")[::-1]
    expected = np.asarray(x) @ w.T.astype("float32")
    for other in w.T, w.T.tolist(), pandas.DataFrame(w.T.astype("float32")):
        assert_equal(
            jax.jit(lambda x, other=other: cgemm.gemm(x, other, np.float32(2), c=1))(x), 2 * expected + 1
        )
    assert jax.jit(lambda x: cgemm.gemm(x, x.T, c=0.5))(x.astype("bfloat16")).dtype == "bfloat16"


def test_numbers_that_are_equal_but_of_other_kinds():
    (x,) = whole((3, 3), dtype="int32")
    for alpha, dtype in (1, "int32"), (1 + 0j, "complex64"), (1.0, "float32"), (np.float32(1), "float32"):
        assert_equal(cgemm.gemm(x, x, alpha, out_dtype=dtype), (x @ x).astype(dtype))


@pytest.mark.parametrize(
    "shapes",
    [
        [(4,), (3, 4, 5), (), (), (5,), (3, 1)],
        [(2, 3, 4), (4,), (), (), (3,), ()],
        [(4,), (4,), (), (), (), ()],
        [(3, 4), (4, 5), (), (), (5,), (3, 1)],
    ],
    ids=str,
)
@pytest.mark.sampled(4)
def test_vmap_over_any_of_the_operands(shapes):
    choices = [(a, b, None, None, c, c) for a, b, c in itertools.product([None, -1], repeat=3)][1:]
    choices += [(None, None, -1, None, None, None), (-1, None, None, -1, None, -1)]

    def both(function, x):
        moved = jax.jvp(function, x, x)[1]
        return function(*x), moved, jax.grad(lambda x: function(*x).sum())(x)

    def run(function, mapped):
        found = []
        for axes in choices:
            x = tuple(y if axis else y[..., 0] for y, axis in zip(mapped, axes, strict=True))
            found.append(jax.vmap(function, axes)(*x))
        axes = choices[2]
        x = tuple(y if axis else y[..., 0] for y, axis in zip(mapped, axes, strict=True))
        return found, jax.vmap(lambda x: both(function, x), (axes,))(x)

    mapped = whole(*((*shape, 2) for shape in shapes))
    assert_equal(*(jax.jit(run, static_argnums=0)(f, mapped) for f in (ours, theirs)))


def test_vmap_is_one_call():
    x, w = whole((7, 3, 4), (4, 5))
    text = jax.jit(jax.vmap(cgemm.gemm, (0, None))).lower(x, w).as_text()
    assert text.count("custom_call @cgemm_gemm") == 1 and "while" not in text


def test_scan_and_checkpoint_with_gradients(device):
    def run(layer, x, weights):
        return jax.lax.scan(lambda x, w: (jax.checkpoint(layer)(x, w), None), x, weights)[0].sum()

    layers = (
        lambda x, w: cgemm.gemm(x, w, epilogue="relu"),
        lambda x, w: jax.nn.relu((x[..., None] * w).sum(1)),
    )
    operands = jax.device_put(whole((5, 4), (3, 4, 4)), device)
    assert_equal(*(jax.jit(jax.value_and_grad(run, (1, 2)), static_argnums=0)(f, *operands) for f in layers))


def test_with_jit_disabled():
    x, w = whole((3, 4), (4, 5))
    with jax.disable_jit():
        assert_equal(jax.grad(lambda x: cgemm.gemm(x, w).sum())(x), jnp.ones((3, 5)) @ w.T)


def run_on_two_devices():
    from jax.sharding import AxisType
    from jax.sharding import PartitionSpec as Spec

    from cgemm._jax import call

    def loss(x, w):
        return cgemm.gemm(x, w, epilogue=np.square).sum()

    def grouped(x, w):
        return jnp.square(cgemm.gemm(x, w[None], group_sizes=[len(x)])).sum()

    def shared(f):
        return jax.shard_map(
            lambda x, w: jax.lax.psum(f(x, w), "rows"), in_specs=(Spec("rows"), Spec()), out_specs=Spec()
        )

    def by_rows(x, w):
        return jax.vmap(loss, (0, None))(x, w).sum()

    x, w = whole((6, 4), (4, 5))
    expected = jax.value_and_grad(lambda x, w: ((x @ w) ** 2).sum(), (0, 1))(x, w)
    for kind in AxisType.Auto, AxisType.Explicit:
        with jax.set_mesh(jax.make_mesh((2,), ("rows",), (kind,))):
            rows, copies = jax.device_put(x, Spec("rows")), jax.device_put(w, Spec())
            assert_equal(cgemm.gemm(rows, copies), np.asarray(x) @ np.asarray(w))
            assert_equal(jax.grad(lambda x, w=copies: loss(x, w))(rows), expected[1][0])
            for function in loss, shared(loss), shared(grouped), by_rows:
                assert_equal(jax.jit(jax.value_and_grad(function, (0, 1)))(rows, copies), expected)
    call._MOST_SETS_OF_NUMBERS = 0  # Past that, other arrays are read directly.
    assert_equal(cgemm.gemm(rows, copies, 3), 3 * np.asarray(x) @ np.asarray(w))


def test_sharded_arrays_and_shard_map():
    script = "import test_jax_transforms as tests; tests.run_on_two_devices()"
    run_python("-c", script, JAX_NUM_CPU_DEVICES=2, JAX_PLATFORMS="cpu")


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"out": np.zeros((3, 3))}, TypeError, "cgemm cannot take out while JAX traces"),
        ({"device": "cpu"}, TypeError, "cgemm cannot take device"),
        ({"progress": True}, TypeError, "cgemm cannot take progress"),
        ({"c": np.zeros(2)}, ValueError, r"c has shape \(2,\)"),
        ({"alpha": np.zeros(2)}, ValueError, "alpha must be a number"),
        ({"c": np.array([2**40])}, ValueError, "c has integers past int32's range"),
        ({"c": "text"}, TypeError, "^c "),
        ({"out_dtype": "float64"}, TypeError, "jax_enable_x64"),
        ({"precision": "best"}, ValueError, "precision must be"),
        ({"epilogue": "relu", "epilogue_args": [1]}, ValueError, "takes no epilogue_args"),
        ({"epilogue": 3}, TypeError, "epilogue must be a name or a function"),
        ({"kernel": "none such"}, jax.errors.JaxRuntimeError, "cgemm: .*none such"),
    ],
)
def test_mistakes_under_jit(options, error, words):
    with pytest.raises(error, match=words):
        jax.jit(lambda x: cgemm.gemm(x, x, **options))(*whole((3, 3))).block_until_ready()


def test_a_function_that_reads_a_traced_value_is_refused():
    with pytest.raises(TypeError, match="epilogue"):
        jax.jit(lambda x, s: cgemm.gemm(x, x, epilogue=lambda d: d * s))(*whole((3, 3), ()))


def test_lowers_for_cuda_without_a_gpu():
    traced = jax.jit(jax.grad(lambda *operands: ours(*operands).sum())).trace(
        *whole((3, 4), (4, 5), (), (), (), ())
    )
    on_cuda, on_cpu = (traced.lower(lowering_platforms=(name,)).as_text() for name in ("cuda", "cpu"))
    assert on_cuda.count("custom_call @cgemm_gemm") == 2 and on_cuda == on_cpu
