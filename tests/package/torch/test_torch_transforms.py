"""torch.func, forward mode, autocast, dispatch modes and subclasses, and the eager path beside them."""

import itertools

import numpy as np
import pytest
from support import run_python

import cgemm

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit:DeprecationWarning")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    with torch.device(request.param):
        yield request.param


def draw(*shapes, dtype=torch.float64):
    torch.manual_seed(0)
    return tuple(torch.randn(shape, dtype=dtype) for shape in shapes)


def count_flops():
    from torch.utils.flop_counter import FlopCounterMode

    return FlopCounterMode(display=False)


EPILOGUES = {
    "none": (None, lambda d, p: d),
    "tanh": ("tanh", lambda d, p: d.tanh()),
    "gelu": ("gelu", lambda d, p: torch.nn.functional.gelu(d)),
    "function": (lambda d, p: np.sin(d) * p, lambda d, p: d.sin() * p),
}
SHAPES = (3, 4), (4, 5), (), (), (5,), (3, 1)


def pair(name):
    """The same function of six tensors, from cgemm and from PyTorch."""
    epilogue, reference = EPILOGUES[name]
    return (
        lambda *x: cgemm.gemm(*x[:5], epilogue=epilogue, epilogue_args=x[5:] if callable(epilogue) else ()),
        lambda a, b, alpha, beta, c, p: reference(alpha * (a @ b) + beta * c, p),
    )


EVERY = tuple(range(6))
TRANSFORMS = {
    "grad": lambda f, x: torch.func.grad(lambda *x: f(*x).square().sum(), EVERY)(*x),
    "vjp": lambda f, x: torch.func.vjp(f, *x)[1](x[0] @ x[1]),
    "jvp": lambda f, x: torch.func.jvp(f, x, tuple(each.cos() for each in x)),
    "jacrev": lambda f, x: torch.func.jacrev(f, EVERY)(*x),
    "jacfwd": lambda f, x: torch.func.jacfwd(f, EVERY)(*x),
    "hessian": lambda f, x: torch.func.hessian(lambda *x: f(*x).square().sum(), (0, 2))(*x),
    "per sample": lambda f, x: torch.vmap(torch.func.grad(lambda a, b: f(a, b, *x[2:]).sum(), 1), (0, None))(
        torch.stack([x[0], -x[0]]), x[1]
    ),
    "vectorized": lambda f, x: torch.autograd.functional.jacobian(
        f, x, vectorize=True, strategy="forward-mode"
    ),
    "functionalize": lambda f, x: torch.func.functionalize(f)(*x),
}


@pytest.mark.parametrize("name", EPILOGUES)
@pytest.mark.parametrize("transform", TRANSFORMS)
def test_transforms(transform, name):
    torch.testing.assert_close(*(TRANSFORMS[transform](f, draw(*SHAPES)) for f in pair(name)))


@pytest.mark.gpu
@pytest.mark.parametrize("transform", ["grad", "jvp", "per sample"])
def test_transforms_on_the_gpu(transform):
    with torch.device("cuda"):
        test_transforms(transform, "function")


@pytest.mark.parametrize("transform", ["grad", "jvp", "per sample", "functionalize"])
def test_transforms_of_a_recorded_operator(transform):
    from torch.fx.experimental.proxy_tensor import make_fx

    x, (ours, theirs) = draw(*SHAPES), pair("function")
    torch.testing.assert_close(*(TRANSFORMS[transform](f, x) for f in (make_fx(ours)(*x), theirs)))


@pytest.mark.filterwarnings("ignore:.*get_attr Node")
def test_forward_mode_under_a_dispatch_mode_and_through_the_operator():
    x, w = draw((3, 4), (4, 5))
    torch.testing.assert_close(torch.func.linearize(lambda x: cgemm.gemm(x, w), x)[1](x + 1), (x + 1) @ w)
    forward_ad = torch.autograd.forward_ad
    with forward_ad.dual_level():
        found = forward_ad.unpack_dual(torch.ops.cgemm.gemm(forward_ad.make_dual(x, x + 1), w))
    torch.testing.assert_close(found.tangent, (x + 1) @ w)


def test_a_product_of_constants_inside_a_transform(device):
    (w,) = draw((3, 3))
    torch.testing.assert_close(torch.func.grad(lambda x: (x * cgemm.gemm(w, w)).sum())(w), w @ w)


@pytest.mark.parametrize("name", EPILOGUES)
def test_forward_over_forward(name):
    x = draw(*SHAPES)
    found, expected = (torch.func.jacfwd(torch.func.jacfwd(f, (0, 4, 5)), (1, 3, 5))(*x) for f in pair(name))
    torch.testing.assert_close(found, expected)


@pytest.mark.parametrize(
    "shapes",
    [
        SHAPES,
        ((4,), (2, 4, 5), (), (), (5,), (2, 1)),
        ((3, 4), (4,), (), (), (), (3,)),
        ((4,), (4,), *[()] * 4),
    ],
    ids=str,
)
def test_vmap_over_any_of_the_operands(shapes):
    for axes in list(itertools.product([None, -1], repeat=6))[1:]:
        x = draw(*((*shape, 2) if axis else shape for shape, axis in zip(shapes, axes, strict=True)))
        torch.testing.assert_close(*(torch.vmap(f, axes)(*x) for f in pair("function")))


def test_vmap_makes_one_call_and_keeps_gradients(device):
    from torch.utils._python_dispatch import TorchDispatchMode

    calls = []

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, function, _, arguments=(), options=None):
            calls.append(function)
            return function(*arguments, **options or {})

    x, w = (each.requires_grad_() for each in draw((6, 7, 3, 4), (4, 5)))
    mapped = torch.vmap(torch.vmap(lambda x: cgemm.gemm(x, w)))
    torch.testing.assert_close(*(torch.autograd.grad(y.square().sum(), (x, w)) for y in (mapped(x), x @ w)))
    with Watch():
        mapped(x)
    assert calls.count(torch.ops.cgemm.gemm.default) == 1
    with pytest.raises(ValueError, match=r"\(3, 4\).*inner sizes"):
        torch.vmap(cgemm.gemm)(x[0], x[0])


def test_vmap_over_coefficients_keeps_types_and_leaves_a_term_of_zero_unread(device):
    q, c = torch.full((2, 2), 100, dtype=torch.int8), torch.full((2,), torch.nan)
    for function, scales in [
        (lambda s: cgemm.gemm(q, q, s), torch.tensor([1, 3], dtype=torch.int8)),
        (lambda s: cgemm.gemm(q.half(), q.half(), s), torch.tensor([0.5, 2**-30])),
        (lambda s: cgemm.gemm(q, q, 1, s, c), torch.tensor([0.0, 1.0])),
    ]:
        expected = torch.stack([function(s) for s in scales])
        torch.testing.assert_close(torch.vmap(function)(scales), expected, equal_nan=True)


def test_dual_tensors(device):
    a, b, moved = draw((3, 4), (4, 5), (4, 5))
    forward_ad = torch.autograd.forward_ad
    with forward_ad.dual_level():
        assert forward_ad.unpack_dual(cgemm.gemm(a, b)).tangent is None
        found = forward_ad.unpack_dual(cgemm.gemm(a, forward_ad.make_dual(b, moved)))
        torch.testing.assert_close(tuple(found), (a @ b, a @ moved))
        with pytest.raises(TypeError, match="with out"):
            cgemm.gemm(a, forward_ad.make_dual(b, moved), out=a @ b)


@pytest.mark.parametrize("batch", [(), (2,)])
@pytest.mark.parametrize("flipped", list(itertools.product([False, True], repeat=2)), ids=str)
def test_gradients_are_laid_out_as_their_factors(device, flipped, batch):
    factors = zip(draw((*batch, 3, 4), (4, 5), dtype=torch.complex128), flipped, strict=True)
    a, b = inputs = [(x.mT.contiguous().mT if flip else x).requires_grad_() for x, flip in factors]
    found, expected = (
        torch.autograd.grad(y.abs().sum(), inputs) for y in (cgemm.gemm(a, b, conj_a=True), a.conj() @ b)
    )
    torch.testing.assert_close(found, expected)
    assert [x.stride() for x in found] == [x.stride() for x in inputs]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
@pytest.mark.parametrize("needs_gradient", [False, True])
def test_autocast(device, dtype, needs_gradient):
    x, w, bias = (t.requires_grad_(needs_gradient) for t in draw((3, 4), (4, 5), (5,), dtype=torch.float32))
    narrow = [t.to(dtype) for t in (x, w)]
    expected = cgemm.gemm(*narrow, c=bias.to(dtype), epilogue="gelu")
    wide = cgemm.gemm(*narrow, c=bias, out_dtype="float32")
    with torch.autocast(device, dtype):
        found = cgemm.gemm(x, w, c=bias, epilogue="gelu")
        assert found.dtype == (x @ w).dtype == dtype and torch.equal(found, expected)
        assert torch.equal(cgemm.gemm(x, w, c=bias, out_dtype="float32"), wide)
        with torch.no_grad():
            assert torch.equal(cgemm.gemm(x, w, c=bias, out=torch.empty(3, 5)), wide)
        for unchanged in torch.float64, torch.int32:
            assert cgemm.gemm(x.to(unchanged), w.to(unchanged)).dtype == unchanged
    if needs_gradient:
        both = (torch.autograd.grad(y.sum(), (x, w, bias)) for y in (found, expected))
        torch.testing.assert_close(*both, rtol=0, atol=0)


def test_autocast_leaves_other_devices_and_the_backward_products_alone(device):
    x, w = (t.requires_grad_() for t in draw((3, 4), (4, 5), dtype=torch.float32))
    result = cgemm.gemm(x, w)
    expected = torch.autograd.grad(result.sum(), x, retain_graph=True)
    with torch.autocast(device, torch.bfloat16):
        torch.testing.assert_close(torch.autograd.grad(result.sum(), x), expected, rtol=0, atol=0)
        if device == "cuda":
            assert cgemm.gemm(x.cpu(), w.cpu()).dtype == torch.float32


def test_flops_are_counted_as_pytorch_counts_its_own(device):
    x, w = (t.requires_grad_() for t in draw((2, 3, 4), (4, 5)))
    for multiply in cgemm.gemm, torch.matmul:
        with count_flops() as counter:
            multiply(x.detach(), w.detach())
            multiply(x, w).sum().backward()
        assert counter.get_total_flops() == 4 * 2 * 2 * 3 * 4 * 5
    with count_flops():
        assert torch.equal(
            cgemm.gemm(x.detach(), w.detach(), out=torch.empty(2, 3, 5).double()), cgemm.gemm(x, w)
        )


@pytest.mark.parametrize(
    "answer", [NotImplemented, NotImplementedError("no rule")], ids=["declines", "raises"]
)
def test_a_subclass_that_cannot_run_the_operator_is_named(answer):
    class Packed(torch.Tensor):
        @classmethod
        def __torch_dispatch__(cls, *_, **__):
            if answer is NotImplemented:
                return answer
            raise answer

    with pytest.raises(TypeError, match=r"cgemm cannot multiply a Packed.*plain tensor"):
        cgemm.gemm(torch.eye(2), torch.Tensor._make_wrapper_subclass(Packed, (2, 2)))


def test_a_subclass_that_passes_operators_on_works():
    from torch.testing._internal.two_tensor import TwoTensor

    x, y, w = draw((3, 4), (3, 4), (4, 5))
    result = cgemm.gemm(TwoTensor(x, y), w, epilogue=abs)
    torch.testing.assert_close((result.a, result.b), (abs(x @ w), abs(y @ w)))


def test_eager_calls_load_nothing_slow_and_a_counter_may_come_first():
    script = """
import sys, cgemm, torch, numpy as np
x = torch.ones(2, 2, dtype=torch.bfloat16, requires_grad=True)
for options in {}, {"epilogue": "gelu", "c": 1.0}, {"epilogue": np.multiply, "epilogue_args": (x,)}:
    cgemm.gemm(x, x, **options).sum().backward()
assert not {"ml_dtypes", "torch._dynamo"} & set(sys.modules)
"""
    run_python("-c", script)
    script = """
import cgemm, torch
from torch.utils.flop_counter import FlopCounterMode
with FlopCounterMode(display=False) as counter:
    cgemm.gemm(torch.eye(2), torch.eye(2))
assert counter.get_total_flops() == 16
"""
    run_python("-c", script)
