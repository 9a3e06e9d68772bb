"""PyTorch's gradients, the custom operator, and torch.compile."""

import itertools
from functools import partial

import numpy as np
import pytest
from support import run_python

import cgemm

torch = pytest.importorskip("torch")
functional = torch.nn.functional

ACTIVATIONS = {
    None: lambda x: x,
    "relu": torch.relu,
    "gelu": functional.gelu,
    "gelu_tanh": partial(functional.gelu, approximate="tanh"),
    "silu": functional.silu,
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
}


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def leaf(request):
    """Makes seeded tensors that require gradients."""
    generator = torch.Generator().manual_seed(0)

    def make(*shape, dtype=torch.float64):
        values = torch.randn(shape, dtype=torch.complex128 if dtype.is_complex else None, generator=generator)
        return values.to(request.param, dtype).requires_grad_()

    return make


def check_gradients(function, *inputs):
    assert torch.autograd.gradcheck(function, inputs, fast_mode=True)
    assert torch.autograd.gradgradcheck(function, inputs, fast_mode=True)


@pytest.mark.parametrize(
    ("a", "b", "c"),
    [
        ((3, 4), (4, 5), (3, 5)),
        ((2, 3, 4), (4, 5), (5,)),
        ((3, 4), (2, 4, 5), (3, 1)),
        ((2, 1, 3, 4), (3, 4, 5), (3, 1, 1)),
        ((1, 3, 4), (4, 1), ()),
        ((4,), (2, 4, 5), (5,)),
        ((2, 3, 4), (4,), (2, 1)),
        ((4,), (4,), ()),
    ],
    ids=str,
)
def test_gradients_with_broadcasting(leaf, a, b, c):
    check_gradients(lambda a, b, c: cgemm.gemm(a, b, 0.5, -2, c), leaf(*a), leaf(*b), leaf(*c))


@pytest.mark.parametrize(("a", "b"), [((3, 0), (0, 5)), ((0, 3, 4), (4, 5)), ((0, 4), (2, 4, 5))], ids=str)
def test_empty_products_have_zero_gradients(leaf, a, b):
    a, b = leaf(*a), leaf(*b)
    cgemm.gemm(a, b).sum().backward()
    torch.testing.assert_close((a.grad, b.grad), (torch.zeros_like(a), torch.zeros_like(b)))


@pytest.mark.parametrize("name", list(ACTIVATIONS)[1:])
def test_gradients_through_activations(leaf, name):
    a, b, c = leaf(2, 3, 4), leaf(4, 5), leaf(5)
    torch.testing.assert_close(cgemm.gemm(a, b, c=c, epilogue=name), ACTIVATIONS[name](a @ b + c))
    check_gradients(lambda a, b, c: cgemm.gemm(a, b, c=c, epilogue=name), a, b, c)


@pytest.mark.parametrize(("conj_a", "conj_b"), list(itertools.product([False, True], repeat=2)))
def test_complex_gradients(leaf, conj_a, conj_b):
    inputs = (leaf(*shape, dtype=torch.complex128) for shape in [(2, 3, 4), (4, 5), (5,)])
    check_gradients(lambda a, b, c: cgemm.gemm(a, b, 1 + 2j, -1j, c, conj_a=conj_a, conj_b=conj_b), *inputs)


@pytest.mark.parametrize("name", ["tanh", "sigmoid", "silu"])
def test_real_beside_complex_through_activations(leaf, name):
    inputs = leaf(3, 4), leaf(4, 5, dtype=torch.complex128), leaf(5)
    check_gradients(lambda a, b, c: cgemm.gemm(a, b, 0.25j, c=c, epilogue=name), *inputs)


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128], ids=str)
def test_gradients_of_alpha_and_beta(leaf, dtype):
    check_gradients(cgemm.gemm, *(leaf(*shape, dtype=dtype) for shape in [(3, 4), (4, 5), (), (), (5,)]))


def test_lazy_conjugates_and_negatives(leaf):
    a, b = leaf(3, 4, dtype=torch.complex128), leaf(5, 4, dtype=torch.complex128)
    torch.testing.assert_close(cgemm.gemm(a.conj().imag, b.mH), a.conj().imag.to(b.dtype) @ b.mH)
    check_gradients(lambda a, b: cgemm.gemm(a.conj().imag, b.mH), a, b)


def test_narrow_gradients_are_summed_over_the_batch_before_rounding(leaf):
    x, weights = leaf(300, 2, 16, dtype=torch.bfloat16), leaf(16, 8, dtype=torch.bfloat16)
    cgemm.gemm(x, weights, out_dtype="float32").sum().backward()
    expected = x.detach().double().sum((0, 1))[:, None].expand(16, 8)
    torch.testing.assert_close(weights.grad.double(), expected, rtol=2**-8, atol=1e-4)
    assert x.grad.dtype == weights.grad.dtype == torch.bfloat16


def test_operands_that_are_not_tensors(leaf):
    a, b = leaf(3, 4), np.arange(20).astype(">i2").reshape(4, 5)[::-1]
    result = cgemm.gemm(a, b, np.float32(2), c=[1.0, 2, 3, 4, 5])
    result.sum().backward()
    np.testing.assert_allclose(result.detach().cpu(), 2 * a.detach().cpu().numpy() @ b + np.arange(1, 6))
    np.testing.assert_array_equal(a.grad.cpu(), np.broadcast_to(2 * b.sum(1), (3, 4)))


def test_a_python_number_as_c_has_no_width(leaf):
    x = leaf(3, 3, dtype=torch.float32)
    torch.testing.assert_close(cgemm.gemm(x, x, c=0.5), x @ x + 0.5)


@pytest.mark.parametrize("c", [0.1, 3, 1e-50, 0.1j])
def test_a_python_number_as_c_gives_the_same_bits_with_gradients(leaf, c):
    x = leaf(20, 20, dtype=torch.float32)
    assert torch.equal(cgemm.gemm(x, x, 0.3, c=c), cgemm.gemm(x.detach(), x.detach(), 0.3, c=c))


def test_a_result_that_would_be_jaxs_is_refused():
    jax = pytest.importorskip("jax")
    with pytest.raises(TypeError, match=r"jax.*gradients"):
        cgemm.gemm(jax.numpy.eye(3), torch.eye(3, requires_grad=True))


@pytest.mark.gpu
def test_gradients_on_a_side_stream():
    stream, x = torch.cuda.Stream(), torch.ones(64, 64, device="cuda", requires_grad=True)
    result = cgemm.gemm(x, x, stream=stream)
    with torch.cuda.stream(stream):
        assert (result == 64).all()
    result.sum().backward()
    assert (x.grad == 128).all()


def test_parameters_under_no_grad_take_any_epilogue(leaf):
    weights = torch.nn.Parameter(leaf(4, 4))
    with torch.no_grad():
        result = cgemm.gemm(weights, weights, epilogue=lambda d, x: d * x, epilogue_args=(weights,))
        torch.testing.assert_close(result, weights @ weights * weights)
    assert type(result) is torch.Tensor
    assert not result.requires_grad


def test_what_cannot_be_differentiated_says_so(leaf):
    x = leaf(3, 3)
    plain = x.detach()
    for call, message in [
        (lambda: cgemm.gemm(x, x, progress=True), "progress"),
        (lambda: cgemm.gemm(x, x, out=torch.empty_like(x)), "out"),
        (lambda: cgemm.gemm(plain, plain, out=x), "out"),
        (lambda: cgemm.gemm(x, x, out_dtype="int32"), "int32"),
        (lambda: cgemm.gemm(x, x, 1j, epilogue="relu"), "complex"),
    ]:
        with pytest.raises(TypeError, match=message):
            call()


def test_bad_shapes_raise_as_without_gradients(leaf):
    with pytest.raises(ValueError, match=r"\(3, 4\)"):
        cgemm.gemm(leaf(3, 4), leaf(3, 4))


@pytest.mark.parametrize("case", ["plain", "layer", "complex", "function"])
def test_opcheck(leaf, case):
    a, b = leaf(2, 3, 4), leaf(5, 4).T.detach().requires_grad_()
    cgemm.gemm(a, b)  # Defines the operator.
    sine_of_product = "SUM float64 0;ARGUMENT float64 0;MULTIPLY float64 0 1;SIN float64 2"
    arguments, options = {
        "plain": ((a, b), {}),
        "layer": ((a, b, 0.5, None, leaf(5)), {"epilogue": "gelu"}),
        "complex": ((leaf(4, dtype=torch.complex128), b, 2j), {"conj_a": True}),
        "function": ((a, b, None, None, None, leaf(), None, leaf(5)), {"formula": sine_of_product}),
    }[case]
    assert set(torch.library.opcheck(torch.ops.cgemm.gemm.default, arguments, options).values()) == {
        "SUCCESS"
    }


@pytest.mark.parametrize("dynamic", [False, True])
def test_compiles_as_one_graph(leaf, dynamic):
    def layer(x, weights, bias, scale):
        return cgemm.gemm(x + 1, weights.T, scale, c=bias, epilogue="gelu", out_dtype="float64") * 2

    torch.compiler.reset()
    compiled = torch.compile(layer, fullgraph=True, dynamic=dynamic, backend="aot_eager")
    for rows, scale in [(3, 0.5), (7, 0.25)]:
        x, weights, bias = inputs = leaf(2, rows, 4), leaf(5, 4), leaf(5)
        found, expected = compiled(*inputs, scale), functional.gelu(scale * (x + 1) @ weights.T + bias) * 2
        torch.testing.assert_close(found, expected)
        torch.testing.assert_close(*(torch.autograd.grad(y.sum(), inputs) for y in (found, expected)))


@pytest.mark.filterwarnings("ignore:.*torch.jit:DeprecationWarning")
def test_compiles_with_inductor():
    x = torch.arange(9.0).reshape(3, 3) - 4
    torch.compiler.reset()
    compiled = torch.compile(lambda x: cgemm.gemm(x, x.T, 2, c=x[0], epilogue="relu"), fullgraph=True)
    torch.testing.assert_close(compiled(x), torch.relu(2 * x @ x.T + x[0]))


@pytest.mark.filterwarnings("error::UserWarning")
def test_other_calls_run_between_graphs(leaf):
    def model(x, shift):
        return cgemm.gemm(x * 2, x, epilogue=lambda d: d + shift, out=torch.empty_like(x)) - 1

    torch.compiler.reset()
    compiled, x = torch.compile(model, backend="aot_eager"), leaf(3, 3).detach()
    for shift in 1.0, 5.0:
        torch.testing.assert_close(compiled(x, shift), 2 * x @ x + shift - 1)


@pytest.mark.filterwarnings("ignore:.*torch.jit:DeprecationWarning")
@pytest.mark.parametrize("recorder", ["jit", "make_fx"])
def test_recorders_of_real_tensors_see_the_product(leaf, recorder):
    from torch.fx.experimental.proxy_tensor import make_fx

    record = {"jit": torch.jit.trace, "make_fx": lambda function, x: make_fx(function)(x)}[recorder]
    x = leaf(3, 3).detach()
    recorded = record(lambda x: cgemm.gemm(x, x, 2, epilogue="relu"), x)
    torch.testing.assert_close(recorded(x + 1), torch.relu(2 * (x + 1) @ (x + 1)))
    recorded = record(lambda x: cgemm.gemm(x, x, epilogue=lambda d, p: abs(d) * p, epilogue_args=(x,)), x)
    torch.testing.assert_close(recorded(x + 1), abs((x + 1) @ (x + 1)) * (x + 1))
    with pytest.raises(TypeError, match="exported with out"):
        record(lambda x: cgemm.gemm(x, x, out=torch.empty_like(x)), x)


def test_other_dispatch_modes_take_any_epilogue():
    from torch.utils.flop_counter import FlopCounterMode

    x = torch.eye(2)
    with FlopCounterMode(display=False):
        assert torch.equal(cgemm.gemm(x, -x, epilogue=abs), x)


@pytest.mark.parametrize("name", ["a", "b", "c", "alpha"])
def test_a_meta_operand_gives_no_elements_to_read(name):
    operands = {"a": torch.eye(2), "b": torch.eye(2), "c": torch.eye(2), "alpha": torch.ones(())}
    assert cgemm.gemm(**operands | {name: operands[name].to("meta")}).is_meta


@pytest.mark.parametrize("imports", ["cgemm, torch", "torch._dynamo, cgemm"])
def test_compiles_whichever_is_imported_first(imports):
    script = f"""
import {imports}
import importlib
gemm = importlib.reload(cgemm).gemm
x = torch.eye(2, dtype=torch.int8) * 100
print(torch.compile(lambda x: gemm(x, x, out_dtype=torch.int32), fullgraph=True, backend="eager")(x).tolist())
"""
    assert run_python("-c", script).strip() == "[[10000, 0], [0, 10000]]"
