"""torch.compile with epilogue functions, which must never run with numbers that have since changed."""

import functools
import sys

import numpy as np
import pytest

import cgemm

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit:DeprecationWarning")
SETTINGS = {"shift": 1.0}


@pytest.fixture
def leaf():
    torch.compiler.reset()
    torch.manual_seed(0)
    return lambda *shape, device="cpu": torch.randn(shape, device=device, requires_grad=True)


class Counting:
    """A back end that counts its graphs."""

    def __init__(self):
        self.graphs = 0

    def __call__(self, graph, _):
        self.graphs += 1
        return graph


def shifted(d):
    return d + SETTINGS["shift"]


@pytest.mark.parametrize(
    ("device", "backend", "dynamic"),
    [
        ("cpu", "aot_eager", False),
        ("cpu", "aot_eager", True),
        pytest.param("cuda", "inductor", False, marks=pytest.mark.gpu),
    ],
)
def test_functions_and_their_gradients_are_one_graph(leaf, device, backend, dynamic):
    def model(x, w, gate):
        h = cgemm.gemm(x, w.T, 0.5, epilogue=lambda d, n, p: np.tanh(d) ** n * p, epilogue_args=(2, gate))
        return cgemm.gemm(h, w, epilogue=np.sin)

    compiled = torch.compile(model, fullgraph=True, dynamic=dynamic, backend=backend)
    for rows in (3, 7) if dynamic else (3,):
        x, w, gate = inputs = [leaf(*shape, device=device) for shape in [(2, rows, 4), (5, 4), (5,)]]
        found, expected = compiled(*inputs), ((0.5 * x @ w.T).tanh() ** 2 * gate @ w).sin()
        torch.testing.assert_close(found, expected)
        torch.testing.assert_close(*(torch.autograd.grad(y.sum(), inputs) for y in (found, expected)))


@pytest.mark.parametrize(
    ("route", "dynamic"),
    [
        ("closure", None),
        ("computed", None),
        ("computed", True),
        ("default", True),
        ("argument", None),
        ("global", None),
        ("function", None),
        ("partial", True),
    ],
)
@pytest.mark.sampled(3)
def test_a_number_that_changes_is_followed(leaf, monkeypatch, route, dynamic):
    def model(x, shift, function):
        half, arguments = shift / 2, ()
        if route == "closure":
            function = lambda d: d + shift  # noqa: E731
        elif route == "computed":
            function = lambda d: d + half + half  # noqa: E731
        elif route == "default":
            function = lambda d, shift=shift: d + shift  # noqa: E731
        elif route == "argument":
            function, arguments = np.add, (shift,)
        elif route == "global":
            function = lambda d: shifted(d)  # noqa: E731
        return cgemm.gemm(x, x, epilogue=function, epilogue_args=arguments)

    compiled, x = (
        torch.compile(model, fullgraph=True, dynamic=dynamic, backend="aot_eager"),
        leaf(3, 3).detach(),
    )
    for shift in 1.0, 5.0, 7.0, 1.0:
        monkeypatch.setitem(SETTINGS, "shift", shift)
        function = functools.partial(lambda s, d: d + s, shift) if route == "partial" else shifted
        torch.testing.assert_close(compiled(x, shift, function), x @ x + shift)


class Capped(torch.nn.Module):
    def __init__(self, cap):
        super().__init__()
        self.cap = cap

    def limit(self, d):
        return np.minimum(d, self.cap)

    def forward(self, x):
        return cgemm.gemm(x, x, epilogue=self.limit) + cgemm.gemm(x, x, epilogue=lambda d: d * self.cap)


def test_a_graph_is_made_again_only_when_the_formula_changes(leaf):
    backend, module, x = Counting(), Capped(0.5), leaf(3, 3)
    compiled = torch.compile(module, fullgraph=True, backend=backend)
    for cap, graphs in (0.5, 1), (0.5, 1), (0.25, 2), (0.5, 2):
        module.cap = cap
        torch.testing.assert_close(compiled(x), (x @ x).clamp(max=cap) + x @ x * cap)
        assert backend.graphs == graphs


@pytest.mark.parametrize(
    "holder", ["attribute", "dict", "list", "cell", "tensor", "array", "replaced number"]
)
def test_a_number_that_the_compiled_code_sets_is_followed_between_graphs(leaf, monkeypatch, holder):
    module, x, tensor, array, items, cell = Capped(0.5), leaf(3, 3), torch.zeros(()), np.zeros(1), [0.0], 0.0
    monkeypatch.setitem(SETTINGS, "shift", 1.0)

    def epilogue(d):
        held = float(tensor) if holder == "tensor" else float(array[0])
        return shifted(d) + float(module.cap) + held + items[-1] + cell

    def model(x):
        nonlocal cell
        if holder == "dict":
            SETTINGS["shift"] = 3.0
        elif holder == "list":
            items.append(2.0)
        elif holder == "cell":
            cell = 2.0
        elif holder == "tensor":
            tensor.add_(2)
        elif holder == "array":
            array[0] = 2
        else:
            module.cap = 2.5 if holder == "attribute" else tensor + 2.5
        return cgemm.gemm(x, x, epilogue=epilogue)

    torch.testing.assert_close(torch.compile(model, backend="aot_eager")(x), x @ x + 3.5)


def test_types_under_autocast_and_of_a_comparison(leaf):
    def model(x):
        return cgemm.gemm(x, x, c=x[0], epilogue=abs), cgemm.gemm(
            x.detach(), x.detach(), epilogue=lambda d: d > 0
        )

    x = leaf(3, 3)
    with torch.autocast(x.device.type, torch.bfloat16):
        found, expected = torch.compile(model, fullgraph=True, backend="aot_eager")(x), model(x)
    assert [y.dtype for y in found] == [torch.bfloat16, torch.bool]
    torch.testing.assert_close(found, expected, rtol=0, atol=0)


def test_vmap_in_a_graph(leaf):
    x, w = leaf(6, 3, 4), leaf(4, 5)
    mapped = torch.vmap(lambda x: cgemm.gemm(x, w, epilogue=abs))
    torch.testing.assert_close(torch.compile(mapped, fullgraph=True, backend="aot_eager")(x), abs(x @ w))


def test_a_function_that_cannot_be_traced_says_so(leaf):
    with pytest.raises(TypeError, match="truth value"):
        torch.compile(lambda x: cgemm.gemm(x, x, epilogue=lambda d: max(d, 0)), backend="eager")(leaf(3, 3))


@pytest.mark.parametrize("transform", ["grad", "jvp"])
def test_other_transforms_inside_compiled_code(leaf, transform):
    def run(multiply, x):
        if transform == "grad":
            return torch.func.grad(lambda x: multiply(x, x).sum())(x)
        return torch.func.jvp(lambda x: multiply(x, x), (x,), (x + 1,))

    x = leaf(3, 3).detach()
    compiled = torch.compile(run, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(compiled(cgemm.gemm, x), run(torch.matmul, x))


def test_dual_tensors_inside_compiled_code(leaf):
    forward_ad = torch.autograd.forward_ad

    def tangent(x):
        with forward_ad.dual_level():
            return forward_ad.unpack_dual(cgemm.gemm(forward_ad.make_dual(x, x + 1).sin(), x) * 2).tangent

    x = leaf(3, 3).detach()
    torch.testing.assert_close(torch.compile(tangent, backend="aot_eager")(x), 2 * (x + 1) * x.cos() @ x)


def test_a_compiler_whose_insides_have_moved_breaks_the_graph(leaf, monkeypatch):
    monkeypatch.setitem(sys.modules, "cgemm._torch.guards", None)
    backend, x = Counting(), leaf(3, 3)
    compiled = torch.compile(lambda x: cgemm.gemm(x + 1, x, epilogue=shifted) * 2, backend=backend)
    torch.testing.assert_close(compiled(x), ((x + 1) @ x + 1) * 2)
    assert backend.graphs == 2


@pytest.mark.parametrize("strict", [False, True])
def test_export(leaf, strict):
    exported, x = torch.export.export(Capped(0.5), (leaf(3, 3),), strict=strict).module(), leaf(3, 3)
    found, expected = exported(x), (x @ x).clamp(max=0.5) + x @ x * 0.5
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(y.sum(), x) for y in (found, expected)))


def test_export_with_coefficients_that_follow_a_size(leaf):
    class Scaled(torch.nn.Module):
        def forward(self, x):
            return cgemm.gemm(x.T, x, 1 / x.shape[0], x.shape[0], x[0], epilogue=np.sin)

    shapes, x = ({0: torch.export.Dim.DYNAMIC},), leaf(5, 3)
    exported = torch.export.export(Scaled(), (leaf(4, 3),), dynamic_shapes=shapes).module()
    torch.testing.assert_close(exported(x), (x.T @ x / 5 + 5 * x[0]).sin())


def test_fake_tensors_and_their_gradients():
    with torch._subclasses.FakeTensorMode():
        x, w = torch.ones(2, 3, 4, dtype=torch.bfloat16), torch.ones(4, 5, requires_grad=True)
        result = cgemm.gemm(x, w, epilogue=np.sin)
        assert (result.shape, result.dtype) == ((2, 3, 5), torch.float32)
        assert torch.autograd.grad(result.sum(), w)[0].shape == (4, 5)
