"""Gradients through reductions."""

import gc
import runpy
import weakref

import numpy as np
import pytest
from support import ROOT
from support.backends import arrays_in
from support.differentiable import REDUCED_SHAPES, reductions

import cgemm
from cgemm._call import panels

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit:DeprecationWarning")
ON_BOTH = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])


@pytest.fixture(autouse=True)
def small_panels(monkeypatch):
    monkeypatch.setattr(panels, "ELEMENTS", 12)


def leaves(*shapes, dtype=torch.float64, device="cpu"):
    generator = np.random.default_rng(0)
    return [torch.tensor(generator.normal(0, 0.5, x)).to(device, dtype).requires_grad_() for x in shapes]


def cross_entropy(x, w, labels):
    total, picked = cgemm.gemm(
        x,
        w.T,
        epilogue=lambda d, j, t: (cgemm.logsumexp(d, axis=-1), np.where(j == t, d, 0).sum(axis=-1)),
        epilogue_args=(torch.arange(len(w), device=w.device), labels[..., None]),
    )
    return (total - picked).mean()


def stored_cross_entropy(x, w, labels):
    return -(x @ w.T).log_softmax(-1).gather(-1, labels[..., None]).mean()


@pytest.mark.parametrize(("shapes", "axis"), REDUCED_SHAPES, ids=str)
@pytest.mark.parametrize("which", [0, 1], ids=["sums", "choices"])
@pytest.mark.sampled(5)
def test_every_reduction_in_both_modes_and_to_second_order(shapes, axis, which):
    epilogue = reductions(axis, keepdims=axis == 0)[which]

    def call(a, b, c, p, alpha, beta):
        return tuple(arrays_in(cgemm.gemm(a, b, alpha, beta, c, epilogue=epilogue, epilogue_args=(p,))))

    def floats(*inputs):
        return tuple(x for x in call(*inputs) if x.is_floating_point())

    inputs = leaves(*shapes, (), ())
    with torch.no_grad():
        expected = call(*inputs)
    torch.testing.assert_close(call(*inputs), expected, rtol=0, atol=0)
    assert torch.autograd.gradcheck(
        floats, inputs, fast_mode=True, check_forward_ad=True, atol=1e-8, rtol=1e-6
    )
    assert torch.autograd.gradgradcheck(floats, inputs, fast_mode=True, atol=1e-7, rtol=1e-5)


@ON_BOTH
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16], ids=str)
def test_cross_entropy_in_each_type(monkeypatch, device, dtype):
    monkeypatch.setattr(panels, "ELEMENTS", 128 * 256)
    inputs, labels = (
        leaves((2, 64, 32), (1000, 32), dtype=dtype, device=device),
        torch.arange(128).view(2, 64) * 7,
    )
    wide = [x.detach().cpu().double().requires_grad_() for x in inputs]
    found, expected = cross_entropy(*inputs, labels.to(device)), stored_cross_entropy(*wide, labels)
    assert found.dtype == torch.float32 and found.item() == pytest.approx(expected.item(), rel=1e-6)
    for x, y in zip(torch.autograd.grad(found, inputs), torch.autograd.grad(expected, wide), strict=True):
        assert x.dtype == dtype and x.is_contiguous()
        assert (x.cpu() - y).norm() <= max(torch.finfo(dtype).eps, 1e-6) * y.norm()


@ON_BOTH
def test_the_gradient_goes_to_the_element_chosen(device):
    x = torch.tensor([[1.0, 5, 5, 0, 5, 0, 2] * 3] * 2, device=device, requires_grad=True)
    (values, _), least = cgemm.gemm(
        x, torch.eye(21, device=device), epilogue=lambda d: (cgemm.topk(d, 2), d.min(1))
    )
    (found,) = torch.autograd.grad(values[:, 0].sum() + 2 * values[:, 1].sum() + 3 * least.sum(), x)
    assert found.tolist() == [[0, 1, 2, 3] + [0] * 17] * 2


def test_no_tensor_is_as_large_as_the_product(monkeypatch):
    from torch.utils._python_dispatch import TorchDispatchMode
    from torch.utils.flop_counter import FlopCounterMode

    class Watch(TorchDispatchMode):
        largest = 0

        def __torch_dispatch__(self, function, _, arguments=(), options=None):
            result = function(*arguments, **options or {})
            self.largest = max(self.largest, *(x.numel() for x in torch.utils._pytree.tree_leaves(result)))
            return result

    monkeypatch.setattr(panels, "ELEMENTS", 10_000)
    with Watch() as watch, FlopCounterMode(display=False) as counter:
        cross_entropy(*leaves((100, 4), (1000, 4)), torch.arange(100)).backward()
    assert watch.largest == 10_000
    assert counter.get_total_flops() == 4 * 2 * 100 * 1000 * 4


def test_a_rounded_logsumexp_does_not_spoil_its_gradient():
    x, w = leaves((3, 4), (4, 9), dtype=torch.float32)
    result = cgemm.gemm(x, w, c=1000, epilogue=cgemm.logsumexp, out_dtype="bfloat16")
    assert result.dtype == torch.bfloat16
    found, expected = (torch.autograd.grad(y.sum(), x) for y in (result, (x @ w).logsumexp(1)))
    torch.testing.assert_close(found, expected, rtol=0, atol=2e-4)  # Sums near 1000 have that much error.


def test_an_elements_share_of_a_logsumexp_is_at_most_1_however_its_sum_is_rounded():
    a, b = leaves((8, 3000), (3000, 40), dtype=torch.float32)
    c = torch.zeros(8, 40, requires_grad=True)
    (shares,) = torch.autograd.grad(cgemm.gemm(a, b, 1e9, c=c, epilogue=cgemm.logsumexp).sum(), c)
    assert shares.max() <= 1


def test_results_and_their_graph_do_not_wait_for_the_garbage_collector():
    a, b = leaves((3, 2), (2, 4))
    gc.disable()
    try:
        held = [weakref.ref(x) for x in (a, *cgemm.gemm(a, b, epilogue=lambda d: cgemm.topk(d, 2)))]
        del a
        assert [x() for x in held] == [None] * 3
    finally:
        gc.enable()


def test_masked_elements_and_empty_axes():
    x, w = leaves((3, 4), (4, 9))
    mask = torch.arange(9) < 4
    result = cgemm.gemm(
        x, w, epilogue=lambda d, m: cgemm.logsumexp(np.where(m, d, -np.inf)), epilogue_args=[mask]
    )
    torch.testing.assert_close(
        *(torch.autograd.grad(y.sum(), (x, w)) for y in (result, (x @ w[:, :4]).logsumexp(1)))
    )
    for a, b in (x[:0], w), (x, w[:, :0]):
        assert not torch.autograd.grad(cgemm.gemm(a, b, epilogue=lambda d: d.sum(1)).sum(), x)[0].any()


def test_complex_sums_beside_real_ones():
    def call(a, b):
        return cgemm.gemm(a, b, conj_b=True, epilogue=lambda d: ((d * d).sum(1), abs(d).max(1)))

    inputs = [(x + 1j * x**2).detach().requires_grad_() for x in leaves((3, 2), (2, 7))]
    assert torch.autograd.gradcheck(call, inputs, fast_mode=True, check_forward_ad=True)


def test_indices_need_no_gradient_and_integer_values_are_refused():
    x, w = leaves((3, 4), (4, 9))
    assert torch.equal(cgemm.gemm(x, w, epilogue=lambda d: d.argmax(1)), (x @ w).argmax(1))
    with pytest.raises(TypeError, match=r"cgemm.*int32 cannot carry gradients"):
        cgemm.gemm(x, w, epilogue=lambda d: d.max(1), out_dtype="int32")


TRANSFORMS = {
    "per sample": lambda f, x, w, t: torch.vmap(torch.func.grad(f, 1), (0, None, 0))(x, w, t),
    "of a batch": lambda f, x, w, t: torch.func.grad(lambda w: torch.vmap(f, (0, None, 0))(x, w, t).sum())(w),
    "hessian": lambda f, x, w, t: torch.func.hessian(f)(x, w, t),
    "forward twice": lambda f, x, w, t: torch.func.jacfwd(torch.func.jacfwd(f))(x, w, t),
    "jacrev": lambda f, x, w, t: torch.func.jacrev(f, 1)(x, w, t),
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_transforms(name):
    inputs = *leaves((3, 2), (9, 2)), torch.tensor([8, 0, 4])
    torch.testing.assert_close(*(TRANSFORMS[name](f, *inputs) for f in (cross_entropy, stored_cross_entropy)))


def test_vmap_over_alpha_with_choices():
    x, w, alpha = leaves((3, 2), (2, 9), (4,))

    def ours(alpha):
        return cgemm.gemm(x, w, alpha, epilogue=lambda d: (d.argmin(1), d.min(1)))[1].sum()

    both = (
        torch.vmap(torch.func.grad_and_value(f))(alpha) for f in (ours, lambda s: (s * x @ w).amin(1).sum())
    )
    torch.testing.assert_close(*both)


@pytest.mark.parametrize(("dynamic", "shape"), [(False, (3, 2)), (True, (3, 2)), (False, (2,))])
@pytest.mark.sampled(3)
def test_compiles_as_one_graph(dynamic, shape):
    torch.compiler.reset()
    inputs, labels = leaves(shape, (9, 2)), torch.full(shape[:-1], 4)
    compiled = torch.compile(cross_entropy, fullgraph=True, dynamic=dynamic, backend="aot_eager")
    both = [f(*inputs, labels) for f in (compiled, stored_cross_entropy)]
    torch.testing.assert_close(*((y, torch.autograd.grad(y, inputs)) for y in both))


@pytest.mark.parametrize(("rows", "columns"), [((5, 7), 9), ((7, 8), 4)], ids=["wide", "tall"])
@pytest.mark.sampled(2)
def test_one_graph_serves_counts_of_rows_that_are_near(monkeypatch, rows, columns):
    monkeypatch.setattr(panels, "ELEMENTS", 40 if columns == 9 else 20)
    torch.compiler.reset()

    def loss(x, w):
        return cgemm.gemm(x, w, epilogue=lambda d: (d * d).mean())

    compiled = torch.compile(loss, fullgraph=True, dynamic=True, backend="aot_eager")
    for count in rows:
        x, w = inputs = leaves((count, 2), (2, columns))
        with torch.compiler.set_stance("default" if count == rows[0] else "fail_on_recompile"):
            both = compiled(x, w), (x @ w).square().mean()
        torch.testing.assert_close(*(torch.autograd.grad(y, inputs) for y in both))


@pytest.mark.parametrize("which", [0, 1], ids=["sums", "choices"])
def test_the_operator_passes_opcheck(which):
    from cgemm._torch.result_types import trace_function

    x, w, p = leaves((3, 2), (2, 4), (4,))
    formula = trace_function((x, w, None, None, None, p), None, reductions(1)[which])[0]
    torch.library.opcheck(torch.ops.cgemm.reduce, (x, w, *[None] * 5, p), {"formula": str(formula)})


def test_autocast():
    x, w = leaves((3, 2), (9, 2), dtype=torch.float32)
    with torch.autocast("cpu", torch.bfloat16):
        found = cross_entropy(x, w, torch.arange(3))
    expected = cross_entropy(x.bfloat16(), w.bfloat16(), torch.arange(3))
    torch.testing.assert_close(
        *((y, torch.autograd.grad(y, (x, w))) for y in (found, expected)), rtol=0, atol=0
    )


def test_the_example_learns(monkeypatch):
    monkeypatch.undo()
    found = runpy.run_path(str(ROOT / "examples/cross_entropy_torch.py"), run_name="__main__")
    assert found["losses"][0] == pytest.approx(np.log(200)) and found["losses"][-1] < 0.3
    assert found["accuracy"] > 0.95
