"""A linear layer's own way through autograd, which must give what the general one does."""

import itertools

import pytest

import cgemm

torch = pytest.importorskip("torch")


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
