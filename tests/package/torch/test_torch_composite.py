"""PyTorch's gradients, transforms and autocast, through groups and beside a Quantized."""

import pickle
import runpy

import _cgemm
import numpy as np
import pytest
from support import ROOT
from support.quantized import draw_quantized

import cgemm

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit:DeprecationWarning")
SIZES = [2, 0, 3]


def leaves(*shapes, dtype=torch.float64, device="cpu"):
    torch.manual_seed(0)
    return [torch.randn(shape, dtype=dtype).to(device).requires_grad_() for shape in shapes]


def weights(shape):
    w, elements = draw_quantized(shape, block=(1, 4), put=torch.from_numpy)
    return w, torch.from_numpy(elements)


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
@pytest.mark.parametrize("shapes", [[(6, 2), (3, 2, 2)], [(2, 6), (6, 2)]], ids=["rows", "depth"])
def test_both_forms_to_second_order(shapes, dtype):
    def function(a, b):
        return cgemm.gemm(a, b, conj_b=True, group_sizes=SIZES)

    inputs = leaves(*shapes, dtype=dtype)
    assert torch.autograd.gradcheck(function, inputs, check_forward_ad=True, fast_mode=True)
    assert torch.autograd.gradgradcheck(function, inputs, fast_mode=True)


@pytest.mark.parametrize("ending", [lambda d: d, lambda d: cgemm.logsumexp(d, 1)], ids=["whole", "reduced"])
def test_every_operand_of_a_grouped_call(ending):
    """Past the groups, the logarithm is of 0."""

    def function(a, b, alpha, beta, bias, gain):
        options = {"epilogue": lambda d, g: ending(np.log(d * d) * g), "epilogue_args": (gain,)}
        return cgemm.gemm(a, b, alpha, beta, bias, group_sizes=torch.tensor(SIZES), **options)

    inputs = leaves((6, 2), (3, 2, 4), (), (), (3, 1, 4), (4,))
    with torch.no_grad():
        fused = function(*inputs)
    torch.testing.assert_close(function(*inputs), fused)
    assert torch.autograd.gradcheck(function, inputs, fast_mode=True)


@pytest.mark.parametrize("shape", [(8,), (2, 8), (4, 1, 2, 8)])
def test_activations_beside_a_quantized(shape):
    (w, elements), (x, bias) = weights((3, 5, 8)), leaves(shape, (5,))
    for found, expected in [
        (cgemm.gemm(x, w.mT, c=bias, epilogue="tanh"), torch.tanh(x @ elements.mT + bias)),
        (w @ x.mT if x.ndim > 1 else w @ x, elements @ x.mT if x.ndim > 1 else elements @ x),
        (cgemm.gemm(x, w.mT, epilogue=lambda d: d.max(-1)), (x @ elements.mT).amax(-1)),
    ]:
        torch.testing.assert_close(found, expected)
        torch.testing.assert_close(*(torch.autograd.grad(y.square().sum(), x) for y in (found, expected)))


@pytest.mark.parametrize("axis", [0, 1])
def test_a_reduction_beside_a_quantized_keeps_nothing_as_large_as_the_sums(axis):
    (w, elements), (x, bias), sizes = weights((50, 8)), leaves((40, 8), (50,)), []
    with torch.autograd.graph.saved_tensors_hooks(lambda x: sizes.append(x.numel()) or x, lambda x: x):
        found = cgemm.gemm(x, w.T, 0.5, c=bias, epilogue=lambda d: cgemm.logsumexp(d, axis))
    assert max(sizes) == 50 * 8
    expected = (0.5 * x @ elements.T + bias).logsumexp(axis)
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(y.square().sum(), (x, bias)) for y in (found, expected)))


def test_transforms():
    (w, elements), (x,) = weights((3, 5, 8)), leaves((2, 6, 8))

    def loss(x, w):
        return cgemm.gemm(x, w.mT, group_sizes=SIZES).square().sum()

    found, expected = (torch.func.vmap(torch.func.grad(lambda x, b=b: loss(x, b)))(x) for b in (w, elements))
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(found[1], torch.autograd.grad(loss(x[1], elements), x)[0][1])


def test_forward_over_forward():
    x, b = leaves((5, 1), (3, 1, 2))

    def loss(x):
        return cgemm.gemm(x, b * x.sum(), group_sizes=SIZES).square().sum()

    found = torch.func.jacfwd(torch.func.jacfwd(loss))(x)
    torch.testing.assert_close(found, torch.autograd.functional.hessian(loss, x))


@pytest.mark.parametrize("is_first", [False, True])
def test_vmap_beside_a_quantized_is_one_call(monkeypatch, is_first):
    (w, elements), (x,) = weights((3, 8, 8)), leaves((8, 4))
    calls, multiply = [], _cgemm._gemm_here
    monkeypatch.setattr(
        _cgemm, "_gemm_here", lambda *x, **options: calls.append(x) or multiply(*x, **options)
    )
    found, expected = (torch.vmap(lambda x, w=w: w @ x if is_first else x @ w, 1)(x) for w in (w, elements))
    torch.testing.assert_close(found, expected)
    assert sum(len(operands) == 2 for operands in calls) == 1


@pytest.mark.parametrize("role", ["c", "argument"])
def test_the_gradient_of_a_groups_row_is_summed_before_rounding(role):
    x, b, bias = (torch.ones(shape, dtype=torch.bfloat16) for shape in [(600, 2), (2, 2, 4), (2, 1, 4)])
    options = {"c": bias} if role == "c" else {"epilogue": np.add, "epilogue_args": (bias,)}
    bias.requires_grad_()
    cgemm.gemm(x, b, group_sizes=[300, 300], **options).sum().backward()
    assert (bias.grad == 300).all()


def test_a_float16_gradient_survives_a_small_global_scale():
    w, x = cgemm.quantize(torch.full((8, 8), 2.0**10), "int8"), torch.ones(2, 8).half().requires_grad_()
    y = cgemm.gemm(x, w.T, 2.0**-13)
    y.backward(torch.full_like(y, 2.0**-13))
    assert (x.grad == 2.0**-13).all()


@pytest.mark.parametrize("power", [-160, 160])
def test_alpha_may_pass_the_range_of_the_sums(power):
    x, b = (torch.full(shape, 2.0 ** (-power / 4), requires_grad=True) for shape in [(5, 1), (3, 1, 2)])
    y = cgemm.gemm(x, b, 2.0**power, group_sizes=SIZES, epilogue=lambda d: d.sum(1))
    assert (y == 2 * 2.0 ** (power / 2)).all()
    assert (torch.autograd.grad(y.sum(), x)[0] == 2 * 2.0 ** (power * 3 / 4)).all()


def test_a_residual_update_in_place_beside_frozen_weights():
    (w, elements), (x,) = weights((8, 8)), leaves((6, 8))
    h = x * 1
    h += h @ w.T
    torch.testing.assert_close(torch.autograd.grad(h.sum(), x)[0][0], 1 + elements.sum(0))


def test_gradients_are_laid_out_as_the_experts_are():
    x, experts = leaves((6, 2), (3, 4, 2))
    both = experts.mT, experts.mT.contiguous()
    found = [torch.autograd.grad(cgemm.gemm(x, b, group_sizes=SIZES).square().sum(), b)[0] for b in both]
    assert [gradient.stride() for gradient in found] == [b.stride() for b in both]
    torch.testing.assert_close(*found)


@pytest.mark.filterwarnings("error:Dynamo")
def test_autocast_and_the_compiler():
    (w, elements), (x, b) = weights((5, 8)), leaves((6, 8), (3, 8, 5), dtype=torch.float32)
    with torch.autocast("cpu", torch.bfloat16):
        assert (x @ w.T).dtype == (x.detach() @ w.T).dtype == torch.bfloat16
        cgemm.gemm(x, b, group_sizes=SIZES).sum().backward()
    assert b.grad.dtype == torch.float32 and b.grad[0].any() and not b.grad[1].any()

    def layers(x):
        return cgemm.gemm(x, b, group_sizes=SIZES) + cgemm.gemm(x, w.T)

    torch.testing.assert_close(torch.compile(layers, backend="eager")(x), layers(x))
    torch.compile(lambda y: y.backward(), backend="eager")(layers(x).sum())
    torch.testing.assert_close(x @ w.T, x @ elements.T.float())


def test_arrays_stay_tensors():
    w = cgemm.quantize(torch.randn(4, 32, dtype=torch.bfloat16), "float8_e4m3fn")
    assert [x.dtype for x in w.arrays()[:2]] == [torch.float8_e4m3fn, torch.float32]
    assert torch.equal(pickle.loads(pickle.dumps(w)).dequantize(torch.float16), w.dequantize("float16"))
    codes, scales = torch.ones(1, 2, dtype=torch.int8), torch.tensor([[4.0]]).to(torch.float8_e8m0fnu)
    assert cgemm.Quantized(codes, scales, format="int8", block=(1, 2)).dequantize().tolist() == [[4, 4]]
    words = torch.zeros(1, 8, dtype=torch.int32)
    loaded = cgemm.Quantized.from_gptq(words, words[:, :1], torch.ones(1, 8, dtype=torch.bfloat16))
    assert torch.equal(loaded.dequantize(), -torch.ones(8, 8))


def test_no_gradient_is_dropped():
    (w, _), (x, b) = weights((5, 8)), leaves((6, 8), (3, 8, 5))
    with pytest.raises(TypeError, match=r"x requires gradients.*detach it"):
        cgemm.quantize(x, "int8")
    w.arrays()[1].requires_grad_()
    with pytest.raises(TypeError, match="scales requires gradients, but a Quantized gets none"):
        cgemm.gemm(x.detach(), w.T)
    with pytest.raises(TypeError, match="both group_sizes and out"):
        cgemm.gemm(x, b, group_sizes=SIZES, out=torch.empty(6, 5, dtype=x.dtype))


def test_scales_that_change_before_the_backward_pass_are_noticed():
    (w, _), (x,) = weights((5, 8)), leaves((6, 8))
    y = x @ w.T
    w.arrays()[1].mul_(2)
    with pytest.raises(RuntimeError, match="modified in place"):
        y.sum().backward()
    with torch.inference_mode():
        w, elements = weights((5, 8))
    torch.testing.assert_close(torch.autograd.grad((x @ w.T).sum(), x)[0][0], elements.sum(0))


@pytest.mark.gpu
def test_training_on_a_gpu():
    if not torch.cuda.is_available():
        pytest.skip("PyTorch has no GPU")
    found = []
    for device in "cpu", "cuda":
        x, experts = leaves((96, 64), (3, 64, 64), dtype=torch.float32, device=device)
        w = cgemm.quantize(experts[0].detach(), "int4")
        y = cgemm.gemm(x @ w.T, experts.mT, group_sizes=torch.tensor([40, 0, 50], device=device))
        found.append(
            [t.cpu() for t in (w.dequantize(), y, *torch.autograd.grad(y.square().sum(), (x, experts)))]
        )
    assert torch.equal(found[0][0], found[1][0])
    for on_cpu, on_gpu in zip(*found, strict=True):
        assert (on_cpu - on_gpu).abs().max() <= 1e-5 * on_cpu.abs().max()


def test_the_mixture_of_experts_example(capsys, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    found = runpy.run_path(str(ROOT / "examples/mixture_of_experts.py"), run_name="__main__")
    layer, x = found["MixtureOfExperts"](8, 16, 4).double(), leaves((10, 8))[0]
    gates, chosen = layer.router(x).softmax(-1).topk(2)
    hidden = torch.nn.functional.silu(
        torch.einsum("tw,tchw->tch", x, layer.up[chosen]) + layer.bias[chosen, 0]
    )
    torch.testing.assert_close(layer(x), torch.einsum("tch,tcwh,tc->tw", hidden, layer.down[chosen], gates))
    before, after, quantised = (float(line.split()[-1]) for line in capsys.readouterr().out.splitlines())
    assert after < before / 2 and quantised < 1.1 * after
