"""Groups and a Quantized as an operator: for PyTorch's compiler, exporter and modes."""

import pytest
from support.quantized import draw_quantized

import cgemm

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit:DeprecationWarning")


class Layers(torch.nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.up, self.bias = (torch.nn.Parameter(torch.randn(shape)) for shape in [(3, 16, 8), (3, 1, 16)])
        self.down, _ = draw_quantized((5, 16), block=(1, 4), zeros="uint8", put=torch.from_numpy)

    def forward(self, x, sizes):
        options = {"epilogue": lambda d: d / (1 + abs(d)), "group_sizes": sizes}
        return cgemm.gemm(cgemm.gemm(x, self.up.mT, 1 / x.shape[0], c=self.bias, **options), self.down.T)


def inputs(rows):
    return torch.randn(rows, 8, requires_grad=True), torch.tensor([2, 0, rows - 3])


def assert_same(function, layers, rows):
    x, sizes = inputs(rows)
    both = function(x, sizes), layers(x, sizes)
    torch.testing.assert_close(*both)
    wanted = x, layers.up, layers.bias
    torch.testing.assert_close(*(torch.autograd.grad(y.square().sum(), wanted) for y in both))


def test_one_graph_serves_every_count_of_rows():
    layers = Layers()
    compiled = torch.compile(layers, fullgraph=True, dynamic=True, backend="aot_eager")
    assert_same(compiled, layers, 7)
    with torch.compiler.set_stance("fail_on_recompile"):
        assert_same(compiled, layers, 12)


def test_without_gradients_each_call_is_one_node():
    layers, (x, _), nodes = Layers(), inputs(7), []

    def keep(graph, _):
        nodes.extend(str(node.target) for node in graph.graph.nodes if "cgemm" in str(node.target))
        return graph

    with torch.no_grad():
        found = torch.compile(layers, fullgraph=True, backend=keep)(x, [2, 0, 4])
        assert torch.equal(found, layers(x, [2, 0, 4]))
    assert nodes == ["cgemm.composite.default"] * 2


def test_the_compiler_keeps_the_order_of_an_operators_factors():
    """It would swap those of `w @ x` if a Quantized had `__torch_function__`."""
    w, x = cgemm.quantize(torch.randn(2, 8, 8), "int8"), torch.randn(8, 8)
    for function in (lambda x: w[1] @ x), (lambda x: x @ w[1]):
        assert torch.equal(torch.compile(function, backend="eager")(x), function(x))


def test_an_exported_program_takes_other_sizes_and_has_gradients():
    layers = Layers()
    shapes = {0: torch.export.Dim("rows", min=4)}, None
    assert_same(torch.export.export(layers, inputs(7), dynamic_shapes=shapes).module(), layers, 12)


@pytest.mark.parametrize("b_shape", [(3, 8, 4), (8, 4)], ids=["rows", "depth"])
def test_opcheck(b_shape):
    operands = (torch.randn(shape, requires_grad=True) for shape in [(6, 8), b_shape])
    arguments = torch.tensor([2, 0, 3]), *[None, None, None, []] * 2, *operands, 2
    torch.library.opcheck(torch.ops.cgemm.composite.default, arguments, {"epilogue": "tanh"})


def test_operations_are_counted():
    from torch.utils.flop_counter import FlopCounterMode

    layers, (x, sizes) = Layers(), inputs(7)
    grouped, coded = 2 * 7 * 16 * 8, 2 * 7 * 5 * 16
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        layers(x, sizes)
    assert counter.get_total_flops() == grouped + coded
    with FlopCounterMode(display=False) as counter:
        layers(x, sizes).sum().backward()
    assert counter.get_total_flops() == 3 * grouped + 2 * coded


def test_expanding_before_a_reduction_is_not_counted():
    from torch.utils.flop_counter import FlopCounterMode

    x, w = torch.randn(40, 8), cgemm.quantize(torch.randn(50, 8), "int8")
    with FlopCounterMode(display=False) as counter:
        cgemm.gemm(x, w.T, epilogue=cgemm.logsumexp)
    assert counter.get_total_flops() == 2 * 40 * 50 * 8


def test_an_exported_reduction_keeps_the_weights_quantised():
    x, w = torch.randn(40, 8), cgemm.quantize(torch.randn(50, 8), "int8")

    class Loss(torch.nn.Module):
        def forward(self, x):
            return cgemm.gemm(x, w.T, epilogue=cgemm.logsumexp)

    program = torch.export.export(Loss(), (x,))
    assert sum(part.nbytes for part in program.constants.values()) == w.nbytes
    torch.testing.assert_close(program.module()(x), (x @ w.dequantize().T).logsumexp(-1))


def test_tensors_with_no_memory_of_their_own():
    layers, (x, sizes) = Layers(), inputs(4)
    torch.testing.assert_close(torch.func.functionalize(layers)(x.detach(), sizes), layers(x, sizes))
    jacobians = (
        torch.autograd.functional.jacobian(lambda x: layers(x, sizes), x, vectorize=v) for v in (True, False)
    )
    torch.testing.assert_close(*jacobians)
    found = cgemm.gemm(x.to("meta"), layers.up.mT.to("meta"), group_sizes=sizes)
    assert found.is_meta and found.shape == (4, 16)


def test_a_graph_drops_no_gradient_of_scales():
    layers = Layers()
    layers.down.arrays()[1].requires_grad_()
    with pytest.raises(Exception, match="a Quantized gets none"):
        torch.compile(layers, backend="aot_eager")(*inputs(7))


@pytest.mark.gpu
def test_compiled_on_a_gpu():
    if not torch.cuda.is_available():
        pytest.skip("PyTorch has no GPU")
    layers, (x, sizes) = Layers(), inputs(7)
    expected = layers(x, sizes)
    layers.cuda().down = cgemm.quantize(layers.down.dequantize().cuda(), "int8", block=(1, 1))
    found = torch.compile(layers, fullgraph=True, backend="aot_eager")(x.cuda(), sizes.cuda()).cpu()
    for y, z in (found, expected), [torch.autograd.grad(y.sum(), x)[0] for y in (found, expected)]:
        assert (y - z).abs().max() <= 1e-5 * z.abs().max()
