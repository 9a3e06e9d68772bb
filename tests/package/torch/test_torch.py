"""PyTorch's tensors in and out: types, lazy views, streams and graphs. Gradients are the operator's."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import ALL_TYPES, draw, run_python

import cgemm

torch = pytest.importorskip("torch")
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch has no GPU")
DELAY_CYCLES = 200_000_000  # About a tenth of a second: work that does not wait for it runs first.


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_cuda)])
def device(request):
    return request.param


def whole(*shape, dtype="float32", device="cuda", seed=0):
    """Small whole numbers, whose products are exact."""
    values = draw(
        shape, "complex64" if "complex" in dtype else "uint8" if "uint" in dtype else "float32", "whole", seed
    )
    return torch.from_numpy(values).to(getattr(torch, dtype)).to(device)


def assert_equal(result, expected):
    wide = torch.complex128 if result.is_complex() else torch.float64
    torch.testing.assert_close(result.cpu().to(wide), expected.cpu().to(wide), rtol=0, atol=0)


def product(a, b):
    return a.cpu().double() @ b.cpu().double()


@pytest.mark.parametrize("dtype", ALL_TYPES)
def test_every_type_in_and_out(dtype):
    x, identity = whole(3, 4, dtype=dtype, device="cpu"), torch.eye(4, dtype=torch.bool)
    result = cgemm.gemm(x, identity, out_dtype=x.dtype)
    assert (type(result), result.dtype, cgemm.TensorView(x).dtype.name) == (torch.Tensor, x.dtype, dtype)
    assert_equal(result, x)
    assert torch.from_dlpack(cgemm.TensorView(x)).dtype == x.dtype


def test_the_result_is_an_ordinary_tensor(device):
    a, b = whole(5, 8, device=device), whole(3, 9, device=device, seed=1)[:, 1:].T
    result = cgemm.gemm(a.cpu().numpy(), b, torch.tensor(2, device=device), device=b.device)
    assert (type(result), result.device, result.is_contiguous()) == (torch.Tensor, b.device, True)
    assert_equal(result, 2 * product(a, b))
    result.resize_(1000)
    assert cgemm.gemm(a[0], a[0]).shape == ()
    assert cgemm.gemm(a[:0], b).shape == (0, 3)
    assert_equal(cgemm.gemm(a[:, :0], b[:0]), torch.zeros(5, 3))


def test_a_scalar_tensor_on_the_host_does_not_claim_the_result():
    assert type(cgemm.gemm(np.eye(2), np.eye(2), torch.tensor(2.0))) is np.ndarray


def test_lazy_conjugates_and_negatives(device):
    z = whole(4, 4, dtype="complex64", device=device)
    plain, negated = z.conj().resolve_conj().cpu(), z.conj().imag
    assert negated.is_neg()
    assert_equal(cgemm.gemm(z.conj(), z.mH, c=z.conj(), conj_b=True), plain @ z.cpu().T + plain)
    assert_equal(cgemm.gemm(negated, z.real, negated[0, 1]), plain.imag[0, 1] * plain.imag @ plain.real)
    assert_equal(cgemm.gemm(z, z, out=torch.empty_like(z).conj()), z.cpu() @ z.cpu())
    assert_equal(torch.from_numpy(cgemm.TensorView(z.conj()).numpy()), plain)
    assert_equal(torch.from_dlpack(cgemm.TensorView(negated)), plain.imag)


def test_a_reversed_view_reaches_pytorch_as_a_copy(device):
    x = whole(4, 3, device=device)
    assert_equal(torch.from_dlpack(cgemm.TensorView(x)[::-1]), x.flip(0))


def test_a_view_outlives_a_change_of_storage():
    x = torch.ones(1000, 1000)
    view = cgemm.TensorView(x)
    x.data = torch.zeros(1)
    assert view.numpy().sum() == 10**6


@pytest.mark.parametrize(
    "move",
    [lambda x: x.resize_(99, 99), torch.Tensor.share_memory_, lambda x: x.untyped_storage().resize_(0)],
    ids=["resized", "shared", "freed"],
)
def test_a_view_refuses_storage_that_has_moved(move):
    x = torch.ones(4, 4)
    view = cgemm.TensorView(x)[1:].T
    assert (view == 1).all()
    move(x)
    for use in lambda v: v.T @ v, cgemm.TensorView, cgemm.TensorView.numpy, np.asarray, np.from_dlpack:
        with pytest.raises(ValueError, match="memory has moved"):
            use(view)


def test_names_from_str_serve_with_and_without_gradients():
    for x in torch.ones(2, 2), torch.ones(2, 2, requires_grad=True):
        result = cgemm.gemm(x, x, out_dtype=str(torch.float64), device=torch.device("cpu", 0))
        assert result.dtype == torch.float64 and result.sum() == 8


def test_autograd_learns_that_out_was_written():
    weight, x = torch.ones(2, 2, requires_grad=True), torch.ones(2, 2)
    loss = (weight * x).sum()
    cgemm.gemm(x, x, out=x)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    with torch.inference_mode():
        assert cgemm.gemm(x, x, out=torch.empty(2, 2)).sum() == 32


def test_tensors_that_are_refused():
    x = torch.ones(2, 2)
    with pytest.raises(TypeError, match=r"b is a torch\.sparse_coo tensor"):
        cgemm.gemm(x, x.to_sparse())
    with pytest.raises(TypeError, match="a has a type that is not supported"):
        cgemm.gemm(x.to(torch.float8_e4m3fnuz), x)
    with pytest.raises(TypeError, match=r"out_dtype is torch\.complex32"):
        cgemm.gemm(x, x, out_dtype=torch.complex32)
    with pytest.raises(ValueError, match="out overlaps itself"):
        cgemm.gemm(x, x, out=x[:1].expand(2, 2))
    with pytest.raises(TypeError, match="no memory of its own"):
        cgemm.explain(x.to("meta"), x)
    with pytest.raises(TypeError, match="x requires gradients"):
        cgemm.TensorView(x.requires_grad_())
    assert cgemm.explain(x, x).device == "cpu"


def test_a_result_that_pytorch_has_no_room_for(device):
    column = torch.ones(1, 1, device=device).expand(2**24, 1)
    with pytest.raises(MemoryError, match="the result cannot be allocated"):
        cgemm.gemm(column, column.T)


def test_an_old_pytorch_is_refused_only_when_a_tensor_is_passed():
    script = """
import pytest, torch
torch.__version__ = "2.9.1+cu128"
del torch.Tensor.__dlpack_c_exchange_api__
import cgemm, torch._dynamo
assert cgemm.gemm([2], [3]) == 6
x = torch.eye(2)
for operand in x, torch.nn.Parameter(x), torch._subclasses.FakeTensorMode().from_tensor(x):
    with pytest.raises(ImportError, match="needs PyTorch 2.11 or later, and this is 2.9.1"):
        cgemm.gemm(operand, operand)
"""
    run_python("-c", script)


def late_copy(x):
    """A tensor that gets the values of `x` only after the current stream has been busy for a while."""
    late = torch.zeros_like(x)
    torch.cuda.synchronize()
    torch.cuda._sleep(DELAY_CYCLES)
    return late.copy_(x)


@needs_cuda
@pytest.mark.parametrize("given", [lambda _: None, lambda stream: stream, lambda stream: stream.cuda_stream])
def test_work_is_ordered_with_the_current_stream_and_the_host_does_not_wait(given):
    x, side, other = whole(64, 64), torch.cuda.Stream(), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        for alpha in 2, 3:  # The first pass loads kernels and fills the stream's pool, which may wait.
            result = cgemm.gemm(late_copy(x), x, alpha, stream=given(other))
            host_waited = side.query()
            assert_equal(result, alpha * product(x, x))
            del result
        assert not host_waited

        with torch.cuda.stream(other):
            torch.cuda._sleep(DELAY_CYCLES)
        assert_equal(cgemm.gemm(x, x, 3, stream=given(other)), 3 * product(x, x))


@needs_cuda
def test_tensor_views_are_ordered_with_a_side_stream():
    x = whole(64, 64)
    own = cgemm.to_device(x)
    cgemm.gemm(own, x)
    with torch.cuda.stream(torch.cuda.Stream()):
        result = cgemm.gemm(own, late_copy(x))
        assert isinstance(result, cgemm.TensorView)
    with torch.cuda.stream(torch.cuda.Stream()):
        assert_equal(torch.from_dlpack(result), product(x, x))


@needs_cuda
@pytest.mark.parametrize(
    ("m", "n", "k", "dtype"),
    [
        (64, 64, 64, "float32"),
        (1024, 1024, 1024, "float32"),
        (1001, 1003, 1005, "bfloat16"),
        (64, 64, 32768, "float16"),
    ],
)
@pytest.mark.parametrize("in_place", [False, True])
def test_graph_capture(m, n, k, dtype, in_place):
    a, b, alpha = whole(m, k, dtype=dtype), whole(k, n, dtype=dtype, seed=1), torch.ones((), device="cuda")
    c = torch.zeros(m + 1, n, device="cuda")
    options = {"c": c[1:], "out": c[:-1]} if in_place else {"out_dtype": torch.float32}
    cgemm.gemm(a, b, alpha, **options)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = cgemm.gemm(a, b, alpha, **options)
    bystanders = [torch.ones(2**size, device="cuda") for size in range(10, 24)]
    for seed in 2, 3:
        a.copy_(whole(m, k, dtype=dtype, seed=seed))
        alpha.fill_(seed)
        c.zero_()
        graph.replay()
        assert_equal(result, seed * a.double() @ b.double())
    assert all(x.all() for x in bystanders)


@needs_cuda
def test_capture_takes_tensor_views_and_refuses_host_arrays():
    x = whole(64, 64)
    own, on_host, graph = cgemm.to_device(x), x.cpu(), torch.cuda.CUDAGraph()
    cgemm.gemm(own, x)
    with torch.cuda.graph(graph):
        with pytest.raises(ValueError, match="b is on the host"):
            cgemm.gemm(x, on_host)
        result = cgemm.gemm(own, x)
    for _ in range(2):
        graph.replay()
    assert_equal(torch.from_dlpack(result), product(x, x))


@needs_cuda
def test_threads_that_have_no_context():
    x = whole(64, 64)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda alpha: cgemm.gemm(x, x, alpha), range(1, 9)))
    assert_equal(torch.stack(results), torch.arange(1, 9)[:, None, None] * product(x, x))
