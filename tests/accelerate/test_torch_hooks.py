"""PyTorch's products under `accelerate`, with every one forced through cgemm, the CPU's too."""

import copy
import warnings

import pytest
from support import run_python

import cgemm

torch = pytest.importorskip("torch")

pytestmark = pytest.mark.usefixtures("forced")
OPERATORS = ["mm", "addmm", "bmm", "baddbmm"]


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


def outcome(compute):
    try:
        return compute()
    except Exception as error:
        return type(error), str(error).splitlines()[0]


def assert_same(compute, **tolerances):
    """Returns the Acceleration."""
    expected = outcome(compute)
    with cgemm.accelerate(numpy=False) as acceleration:
        result = outcome(compute)
    if isinstance(expected, tuple) and isinstance(expected[0], type):
        assert result == expected
        assert acceleration.taken == 0
    else:
        torch.testing.assert_close(result, expected, check_stride=True, equal_nan=True, **tolerances)
    return acceleration


def op_infos(name):
    pytest.importorskip("expecttest")
    from torch.testing._internal.common_methods_invocations import op_db

    return [info for info in op_db if info.name == name]


def variants(info, sample):
    """The function, with `out` of the right size and of none, and in place."""
    first, others, options = sample.input, sample.args, sample.kwargs
    yield lambda: info.op(first, *others, **options)
    if isinstance(result := outcome(lambda: info.op(first, *others, **options)), torch.Tensor):
        for out in torch.full_like(result.mT.contiguous(), 7).mT, result.new_empty(0):
            yield lambda out=out: info.op(first, *others, **options, out=out.clone())
    if info.inplace_variant:
        yield lambda: info.inplace_variant(first.clone(), *others, **options)


def rounding(info, sample):
    """The most that two roundings, on either side, can come to where the terms cancel."""
    tensors = sample.input, *sample.args
    if tensors[0].dtype == torch.int32:
        return 0
    scalars = {name: abs(x) for name, x in sample.kwargs.items()}
    sizes = info.op(*(x.abs().double().nan_to_num() for x in tensors), **scalars)
    return 2 * torch.finfo(tensors[0].dtype).eps * float(sizes.max() if sizes.numel() else 0)


@pytest.mark.parametrize(
    "dtype", ["float16", "bfloat16", "float32", "float64", "complex64", "complex128", "int32"]
)
@pytest.mark.parametrize("name", OPERATORS)
def test_pytorchs_own_samples_and_error_inputs(device, name, dtype):
    taken = 0
    for info in op_infos(name):
        for sample in info.sample_inputs(device, getattr(torch, dtype)):
            for compute in variants(info, sample):
                taken += assert_same(compute, rtol=0, atol=rounding(info, sample)).taken
        for wrong in info.error_inputs(device) if info.error_inputs_func else []:
            assert_same(next(variants(info, wrong.sample_input)))
    assert (taken > 0) == (dtype != "int32")


REFUSED = {
    "inner sizes": lambda x: torch.mm(x(2, 3), x(4, 2)),
    "a vector": lambda x: torch.mm(x(2, 3), x(3)),
    "a stack for mm": lambda x: torch.mm(x(2, 3, 3), x(2, 3, 3)),
    "a matrix for bmm": lambda x: torch.bmm(x(2, 3, 3), x(3, 3)),
    "a broadcast batch": lambda x: torch.bmm(x(1, 3, 3), x(2, 3, 3)),
    "two types": lambda x: torch.mm(x(3, 3), x(3, 3).double()),
    "c's type": lambda x: torch.addmm(x(3).half(), x(3, 3), x(3, 3)),
    "c's shape": lambda x: torch.addmm(x(4), x(3, 3), x(3, 3), beta=0),
    "c's rank": lambda x: torch.addmm(x(1, 3, 3), x(3, 3), x(3, 3)),
    "c on the host": lambda x: torch.addmm(torch.tensor(1.0), x(3, 3), x(3, 3)),
    "a broadcast in place": lambda x: x(3).addmm_(x(3, 3), x(3, 3)),
    "out's type": lambda x: torch.mm(x(3, 3), x(3, 3), out=x(3, 3).double()),
    "a complex alpha": lambda x: torch.addmm(x(3), x(3, 3), x(3, 3), alpha=1j),
    "a huge beta": lambda x: torch.addmm(x(3), x(3, 3), x(3, 3), beta=1e300),
    "bools": lambda x: torch.mm(x(3, 3).bool(), x(3, 3).bool()),
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_gemm_would_allow_is_still_pytorchs_to_judge(device, name):
    assert_same(lambda: REFUSED[name](lambda *shape: torch.ones(shape, device=device)))


def network(device):
    torch.manual_seed(0)
    layer = torch.nn.TransformerEncoderLayer(32, 2, 64, dropout=0, batch_first=True, device=device)
    return layer, torch.randn(3, 5, 32, device=device)


@pytest.mark.parametrize("autocast", [False, True])
def test_gradients(device, autocast):
    layer, x = network(device)

    def step():
        model = copy.deepcopy(layer)
        with torch.autocast(device, torch.bfloat16, enabled=autocast):
            y = model(x)
        (y * x).mean().backward()
        return [y, *(weight.grad for weight in model.parameters())]

    assert assert_same(step, **({"rtol": 0.02, "atol": 0.02} if autocast else {})).taken >= 11


def test_forward_mode_gradients(device, acceleration):
    a, forward = torch.ones(3, 3, device=device), torch.autograd.forward_ad
    with forward.dual_level():
        product, tangent = forward.unpack_dual(forward.make_dual(a, 2 * a) @ a)
    assert (product == 3).all() and (tangent == 6).all()


def in_inference_mode(a, b):
    with torch.inference_mode():
        return (a @ b).addmm_(a, b)


def versions(a, b):
    out = torch.empty_like(a)
    return torch.mm(a, b, out=out)._version, out.addmm_(a, b)._version


class Marked(torch.Tensor):
    pass


USES = {
    "lazy signs": lambda a, b: torch.complex(a, b).mH @ torch.complex(b, a),
    "einsum": lambda a, b: torch.einsum("ij,kj->ki", a, b),
    "ignored NaN": lambda a, b: torch.addmm(a * torch.nan, a, b, beta=0),
    "vmap of grad": lambda a, b: torch.vmap(torch.func.grad(lambda x: (x @ b).sin().sum()))(a[:, None]),
    "inference mode": in_inference_mode,
    "versions": versions,
    "subclass": lambda a, b: int(type(a.as_subclass(Marked) @ b) is Marked),
    "trace": lambda a, b: torch.jit.trace(lambda x, y: x @ y, (a, b))(b, a),
    "compile": lambda a, b: torch.compile(lambda x, y: (x @ y).relu(), backend="aot_eager", fullgraph=True)(
        a, b
    ),
}


@pytest.mark.parametrize("name", USES)
def test_what_lies_above_the_kernels_still_works(device, name):
    a, b = torch.randn(2, 6, 6, device=device)
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        assert assert_same(lambda: USES[name](a, b)).taken > 0


NAMED = {
    "mm": lambda a, b: torch.mm(a, b),
    "matmul": lambda a, b: a @ b,
    "linear": lambda a, b: torch.nn.functional.linear(a, b.t(), b[0]),
    "scaled": lambda a, b: torch.addmm(b[0], a, b, beta=2, alpha=3),
    "only c": lambda a, b: torch.addmm(
        a, a.rename(None), b.rename(None), out=torch.empty_like(a.rename(None))
    ),
    "only out": lambda a, b: torch.mm(a.rename(None), b.rename(None), out=a.clone()),
    "in place": lambda a, b: a.rename(None).clone().addmm_(a, b),
    "bmm": lambda a, b: torch.bmm(a.align_to("n", ...), b.align_to("n", ...)),
    "baddbmm": lambda a, b: torch.baddbmm(b[0], a.align_to("n", ...), b.align_to("n", ...)),
    "clashing names": lambda a, b: torch.addmm(b, a, b),
    "gradient": lambda a, b: torch.autograd.grad(torch.mm(a.requires_grad_(), b).sum(), a)[0],
}


@pytest.mark.skipif(not hasattr(torch.Tensor, "refine_names"), reason="this PyTorch has no named tensors")
@pytest.mark.filterwarnings("ignore:Named tensors")
@pytest.mark.parametrize("name", NAMED)
def test_named_tensors_give_what_they_give_without_it(device, name):
    a, b = torch.arange(18.0, device=device).view(2, 3, 3)

    def compute():
        result = NAMED[name](a.refine_names("i", "k"), b.refine_names("k", "j"))
        return result.names, result.rename(None).tolist()

    expected = outcome(compute)
    assert (expected[0] is RuntimeError) == (name in ("baddbmm", "clashing names"))
    with cgemm.accelerate(numpy=False) as acceleration:
        assert outcome(compute) == expected
        taken = acceleration.taken
        torch.mm(a, b)
        assert acceleration.taken == taken + 1


def test_it_can_start_where_new_tensors_have_no_memory():
    with torch._subclasses.FakeTensorMode():
        acceleration = cgemm.accelerate(numpy=False)
    with acceleration:
        torch.ones(2, 2) @ torch.ones(2, 2)
    assert acceleration.taken == 1


def test_stopping_gives_the_kernels_back():
    kernel = repr(torch.library.get_kernel("aten::addmm", "CUDA"))
    with cgemm.accelerate():
        assert repr(torch.library.get_kernel("aten::addmm", "CUDA")) != kernel
        with cgemm.accelerate(torch=False):
            assert repr(torch.library.get_kernel("aten::addmm", "CUDA")) == kernel
    assert repr(torch.library.get_kernel("aten::addmm", "CUDA")) == kernel


def test_a_kernel_outlives_its_hook_for_a_thread_that_is_in_it():
    program = """
import sys, threading, time
import cgemm, torch
from concurrent.futures import ThreadPoolExecutor
a, started = torch.ones(2, 2), threading.Event()
torch.mm(a, a)
sys.setswitchinterval(100)  # The GIL changes hands only where it is given up.
with ThreadPoolExecutor(1) as pool:
    for _ in range(5):
        with cgemm.accelerate(numpy=False):
            started.clear()
            product = pool.submit(lambda: started.set() or torch.mm(a, a))
            started.wait()
            end = time.perf_counter() + 0.02  # For the other thread to reach the kernel, and wait there.
            while time.perf_counter() < end: pass
        print(int(product.result().sum()))
"""
    spoil_freed_memory = "glibc.malloc.tcache_count=0:glibc.malloc.perturb=165"
    assert run_python("-c", program, GLIBC_TUNABLES=spoil_freed_memory).split() == ["8"] * 5


def test_it_is_hooked_silently_when_imported_later():
    program = """
import os; os.dup2(1, 2)
import cgemm
acceleration = cgemm.accelerate()
import torch
torch.ones(2, 2) @ torch.ones(2, 2)
print(acceleration.taken)
"""
    assert run_python("-c", program) == "1\n"


@pytest.mark.gpu
def test_streams_and_graphs_are_pytorchs(acceleration):
    a, b = torch.ones(2, 256, 256, device="cuda")
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        torch.cuda._sleep(50_000_000)
        assert (a.fill_(2) @ b == 512).all()
    with torch.cuda.graph(graph):
        product = a @ b
    a.fill_(3)
    graph.replay()
    assert (product == 768).all()
    assert acceleration.taken == 2


@pytest.mark.gpu
def test_the_tf32_setting_is_respected(monkeypatch):
    monkeypatch.delenv("CGEMM_ACCELERATE_ALL")
    a = torch.ones(4096, 4096, device="cuda")
    monkeypatch.setattr(torch.backends.cuda.matmul, "fp32_precision", "tf32")
    with cgemm.accelerate() as acceleration:
        a @ a
    assert (acceleration.taken, acceleration.declined) == (0, 1)
