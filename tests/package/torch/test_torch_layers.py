"""A linear layer's own way through autograd, which must give what the general one does."""

import itertools

import pytest

import cgemm

torch = pytest.importorskip("torch")
checkpoint = pytest.importorskip("torch.utils.checkpoint").checkpoint
FlopCounterMode = pytest.importorskip("torch.utils.flop_counter").FlopCounterMode


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)], autouse=True)
def device(request):
    torch.manual_seed(0)
    with torch.device(request.param):
        yield request.param


def layer(x, w, bias):
    result = cgemm.gemm(x, w, c=bias)
    assert result.grad_fn.name() in ("CgemmLayerBackward", "CgemmAutocastLayerBackward")
    return result


def general(x, w, bias):
    result = cgemm.gemm(x, w, 1, c=bias)
    assert result.grad_fn.name() == "CgemmGemmBackward"
    return result


@pytest.mark.parametrize("shape", [(300, 8), (3, 100, 8), (2, 0, 8)], ids=str)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_gradients_and_their_strides(shape, dtype):
    operands = [torch.randint(-3, 4, size).to(dtype) for size in (shape, (16, 8), (16,))]
    operands[1] = operands[1].T
    for wanted in list(itertools.product([False, True], repeat=3))[1:]:
        inputs = [
            x for x, wants in zip(operands, wanted, strict=True) if x.requires_grad_(wants).requires_grad
        ]
        upstream = torch.randint(0, 8, (*shape[:-1], 16)).to(dtype)
        both = [torch.autograd.grad(f(*operands), inputs, upstream) for f in (layer, general)]
        torch.testing.assert_close(*both, rtol=0, atol=0, check_stride=0 not in shape)


ARRANGEMENTS = {
    "by columns": lambda x: x.mT.contiguous().mT,
    "rows apart": lambda x: x.transpose(0, 1).contiguous().transpose(0, 1),
    "padded": lambda x: torch.cat([x, x], -1)[..., : x.shape[-1]],
    "broadcast": lambda x: x[:1].expand_as(x),
    "negated lazily": lambda x: x._neg_view(),
}


@pytest.mark.parametrize("leading", [(5, 3), (4, 1), (1, 4), (6,)], ids=str)
def test_any_strides_of_the_input_and_the_gradient(leading):
    x, upstream, w = (torch.randint(-3, 4, size).float() for size in [(*leading, 8), (*leading, 4), (8, 4)])
    for of_x, of_upstream in itertools.product(ARRANGEMENTS.values(), repeat=2):
        inputs = [of_x(x).detach().requires_grad_(), w.requires_grad_()]
        results = layer(*inputs, None), torch.matmul(*inputs)
        both = [torch.autograd.grad(y, inputs, of_upstream(upstream)) for y in results]
        torch.testing.assert_close(*both, rtol=0, atol=0)


@pytest.mark.parametrize("freed", [0, 1])
@pytest.mark.parametrize("create_graph", [False, True])
def test_a_factor_that_has_been_freed_is_refused(freed, create_graph):
    inputs = [torch.ones(3, 2, 4).transpose(0, 1).requires_grad_(), torch.ones(4, 4, requires_grad=True)]
    loss = layer(*inputs, None).sum()
    inputs[freed].untyped_storage().resize_(0)
    with pytest.raises(ValueError, match="PyTorch storage, which has 0"):
        torch.autograd.grad(loss, inputs, create_graph=create_graph)


@pytest.mark.parametrize("swapped", [False, True])
def test_a_checkpoint_is_unpacked_once(swapped):
    x, w = torch.ones(2, 2, 4), torch.ones(4, 4, requires_grad=True)
    x = x.transpose(0, 1) if swapped else x
    checkpoint(layer, x, w, None, use_reentrant=False).sum().backward()
    assert (w.grad == 4).all()


def test_a_mode_that_starts_after_the_forward_pass_sees_the_backward_pass():
    loss = layer(torch.ones(2, 3, requires_grad=True), torch.ones(3, 5, requires_grad=True), None).sum()
    with FlopCounterMode(display=False) as counter:
        loss.backward()
    assert counter.get_total_flops() == 2 * (2 * 2 * 3 * 5)


def test_transforms_and_tangents_that_start_after_the_forward_pass():
    x, w, upstream = (torch.randint(-3, 4, size).float() for size in [(2, 3), (3, 4), (5, 2, 4)])
    inputs, forward = (x.requires_grad_(), w.requires_grad_()), torch.autograd.forward_ad

    def derivatives(result):
        def pull(gradient):
            return torch.autograd.grad(result, inputs, gradient, retain_graph=True)

        with forward.dual_level():
            tangents = [forward.unpack_dual(y).tangent for y in pull(forward.make_dual(*upstream[:2]))]
        return (
            tangents,
            torch.vmap(pull)(upstream),
            torch.vmap(lambda y: pull(upstream[0])[0] * y[0, 0])(upstream),
        )

    torch.testing.assert_close(derivatives(layer(x, w, None)), derivatives(x @ w), rtol=0, atol=0)


@pytest.mark.parametrize("multiply", [layer, general])
def test_a_sparse_gradient(multiply):
    inputs = [torch.randint(-3, 4, size).float().requires_grad_() for size in [(3, 4), (4, 5), (5,)]]
    columns = torch.tensor([[0], [4], [1]])
    both = [
        torch.autograd.grad(multiply(*inputs).gather(1, columns, sparse_grad=is_sparse).sum(), inputs)
        for is_sparse in (True, False)
    ]
    torch.testing.assert_close(*both, rtol=0, atol=0)


@pytest.mark.parametrize("alpha", [None, 1])
@pytest.mark.parametrize("autocast", [False, True])
def test_inference_mode_records_nothing_even_with_gradients_enabled(device, autocast, alpha):
    w = torch.ones(3, 4, requires_grad=True)
    with torch.inference_mode(), torch.enable_grad(), torch.autocast(device, enabled=autocast):
        result = cgemm.gemm(torch.ones(2, 3), w, alpha)
    assert not result.requires_grad and (result == 3).all()


@pytest.mark.filterwarnings("error:Dynamo", "ignore::DeprecationWarning")
@pytest.mark.parametrize("alpha", [None, 1])
@pytest.mark.parametrize("autocast", [False, True])
def test_the_compiler_leaves_both_passes_alone_between_graphs(device, autocast, alpha):
    x, w = torch.ones(2, 3), torch.ones(3, 4, requires_grad=True)
    forward = torch.compiler.disable(lambda: cgemm.gemm(x, w, alpha), recursive=False)
    torch.compiler.reset()
    with torch.autocast(device, enabled=autocast):
        torch.compile(lambda: forward().sum().backward(), backend="eager")()
    assert (w.grad == 2).all()


def test_higher_and_batched_gradients():
    inputs = [
        torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in [(2, 3, 4), (4, 5), (5,)]
    ]
    assert torch.autograd.gradcheck(
        lambda x, w, c: cgemm.gemm(x, w, c=c), inputs, fast_mode=True, check_batched_grad=True
    )
    assert torch.autograd.gradgradcheck(layer, inputs, fast_mode=True)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_first_and_second_gradients_under_autocast(device, dtype):
    """The values are few and small, so that bfloat16 holds every sum."""
    x, w, bias = (torch.randint(-1, 2, size).float() for size in [(2, 2, 3), (4, 3), (4,)])
    inputs = [each.requires_grad_() for each in (x.to(dtype), w.T, bias)]

    def derivatives(multiply):
        with torch.autocast(device, torch.bfloat16):
            result = multiply(*inputs)
        first = torch.autograd.grad(result.float().square().sum(), inputs, create_graph=True)
        of_product = torch.autograd.grad(result.sum(), inputs[:2], create_graph=True)
        totals = (sum(x.sum() for x in each) for each in (first, of_product))
        return result, first, [torch.autograd.grad(x, inputs[:2], retain_graph=True) for x in totals]

    torch.testing.assert_close(
        derivatives(layer), derivatives(lambda x, w, c: x @ w + c.bfloat16()), rtol=0, atol=0
    )


@pytest.mark.parametrize("device", [pytest.param("cuda", marks=pytest.mark.gpu)], indirect=True)
def test_a_training_step_in_a_cuda_graph():
    x, w, bias = inputs = [torch.randn(shape, requires_grad=True) for shape in [(32, 16), (16, 16), (16,)]]

    def step():
        with torch.autocast("cuda", torch.bfloat16, cache_enabled=False):
            result = cgemm.gemm(layer(x, w.T, bias), w.T, c=0.5, epilogue="gelu")
        return torch.autograd.grad(result.sum(), inputs)

    side, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        step()
    with torch.cuda.graph(graph, stream=side):
        found = step()
    x.detach().mul_(2)
    graph.replay()
    torch.testing.assert_close(found, step(), rtol=0, atol=0)
