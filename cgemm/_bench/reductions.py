"""The group `reductions`: products that end in one, beside PyTorch's product and reduction, or faiss."""

import functools
import importlib.util
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import cgemm

from . import timing
from .worker import Worker, print_rows

LINE = "{:9} {:>24} {:>9} {:>9} {:>7} {:>7}  {}"
PEER_BYTES = 8 << 30  # Of the rows of the product that PyTorch stores at a time.
CHECKED_ROWS = 16
FAISS = "top10_cpu"  # The row whose peer that is.


class Work(NamedTuple):
    """Both take the points' squared norms in float32, and a weight for each."""

    options: Callable[[Any, Any], dict[str, Any]]  # Of gemm, which gives values or indices.
    unfused: Callable[[Any, Any, Any, Any], Any]  # In PyTorch, from queries and points.
    scores: Callable[[Any, Any], Any] | None = (
        None  # What indices are chosen by, from the product and the norms.
    )


def _top(k: int) -> Work:
    return Work(
        lambda *_: {"epilogue": lambda d: cgemm.topk(d, k)},
        lambda x, y, *_: (x @ y.T).topk(k).indices,
        lambda product, _: product,
    )


def _single_product(x: Any, y: Any) -> Any:
    """With float32 sums, as cgemm reduces them. PyTorch gives those of narrow factors only on a GPU."""
    torch = importlib.import_module("torch")
    return torch.mm(x, y.T, out_dtype=torch.float32) if x.is_cuda else x.float() @ y.float().T


ARGMIN = Work(
    lambda norms, _: {"alpha": -2, "c": norms, "epilogue": lambda d: d.argmin(1, keepdims=True)},
    lambda x, y, norms, _: norms.to(x.dtype).addmm(x, y.T, alpha=-2).argmin(1, keepdim=True),
    lambda product, norms: norms - 2 * product,
)
LOGSUMEXP = Work(
    lambda *_: {"epilogue": cgemm.logsumexp}, lambda x, y, *_: _single_product(x, y).logsumexp(1)
)
# The queries' own norms are a factor of each sum, which neither side applies.
GAUSSIAN = Work(
    lambda norms, weights: {
        "alpha": 2,
        "beta": -1,
        "c": norms,
        "epilogue": lambda d, w: (np.exp(d) * w).sum(1),
        "epilogue_args": (weights,),
    },
    lambda x, y, norms, weights: norms.addmm(x, y.T, beta=-1, alpha=2).exp_() @ weights,
)
# Those two peers are tuned. These are as most programs write them.
PLAIN_LOGSUMEXP = LOGSUMEXP._replace(unfused=lambda x, y, *_: (x @ y.T).float().logsumexp(1))
PLAIN_GAUSSIAN = GAUSSIAN._replace(
    unfused=lambda x, y, norms, weights: (2 * (x @ y.T) - norms).exp() @ weights
)


class Row(NamedTuple):
    work: Work
    dtype: str
    m: int
    n: int
    k: int
    target: float
    is_sorted: bool = False  # By every query's score. The peer is then cgemm on the same points, shuffled.


ROWS = {
    "top10_float32": Row(_top(10), "float32", 8192, 1 << 20, 384, 5),
    "top10": Row(_top(10), "float16", 8192, 1 << 20, 384, 5),
    "top10_short": Row(_top(10), "float16", 8192, 1 << 20, 128, 8),
    "top10_few": Row(_top(10), "float16", 16, 1 << 22, 768, 1.15),
    "top100": Row(_top(100), "float16", 8192, 1 << 20, 384, 3.5),
    "top10_sorted": Row(_top(10), "float16", 8192, 1 << 20, 384, 1 / 3, is_sorted=True),
    "argmin_float32": Row(ARGMIN, "float32", 1 << 20, 1024, 128, 3),
    "argmin": Row(ARGMIN, "float16", 1 << 20, 1024, 128, 3.6),
    "argmin_wide": Row(ARGMIN, "float16", 1 << 20, 16384, 128, 4),
    "logsumexp": Row(LOGSUMEXP, "bfloat16", 8192, 128256, 2048, 2.5),
    "gaussian": Row(GAUSSIAN, "float32", 100_000, 100_000, 32, 8),
    "logsumexp_plain": Row(PLAIN_LOGSUMEXP, "bfloat16", 8192, 128256, 2048, 2.5),
    "gaussian_plain": Row(PLAIN_GAUSSIAN, "float32", 100_000, 100_000, 32, 8),
    FAISS: Row(_top(10), "float32", 1000, 200_000, 128, 1),
}


def _operands(torch: Any, row: Row, device: str) -> tuple[Any, Any]:
    """Vectors of about unit length. Sorted points grow along a direction that every query favours."""
    torch.manual_seed(0)
    dtype = getattr(torch, row.dtype)
    x, y = (torch.randn(count, row.k, dtype=dtype, device=device) * row.k**-0.5 for count in (row.m, row.n))
    if row.is_sorted:
        x, y = x.abs(), (torch.linspace(0, 1, row.n, device=device)[:, None] * y[0].abs()).to(dtype)
    return x, y


def _verify(row: Row, found: Any, x: Any, y: Any, norms: Any, weights: Any) -> None:
    """Some rows, against float32. Indices are judged by their scores, since near ties may go either way."""
    some = slice(None, None, max(1, row.m // CHECKED_ROWS))
    x, y, found = x[some].float(), y.float(), (found[1] if isinstance(found, tuple) else found)[some]
    expected = row.work.unfused(x, y, norms, weights)
    if row.work.scores:
        scores = row.work.scores(x @ y.T, norms)
        found, expected = scores.gather(1, found), scores.gather(1, expected)
    if not (error := float((found - expected).abs().max() / expected.abs().max())) < 1e-4:
        raise ArithmeticError(f"the results differ by {error:.2g}")


def compare(name: str, seconds: float, device: str = "cuda") -> tuple[float, float, str]:
    """The peer's time, cgemm's, and its kernel."""
    torch, row = importlib.import_module("torch"), ROWS[name]
    x, y = _operands(torch, row, device)
    norms, weights = y.float().square().sum(1), torch.rand(row.n, device=device)
    options = row.work.options(norms, weights)
    ours = functools.partial(cgemm.gemm, x, y.T, **options)
    _verify(row, ours(), x, y, norms, weights)

    def unfused() -> Any:
        return [
            row.work.unfused(rows, y, norms, weights) for rows in x.split(PEER_BYTES // (row.n * x.itemsize))
        ]

    peer: timing.Call = unfused
    if row.is_sorted:
        peer = functools.partial(cgemm.gemm, x, y[torch.randperm(row.n, device=device)].T, **options)
    finish = torch.cuda.synchronize if device == "cuda" else lambda: None
    times = []
    for call in peer, ours:
        call(), finish()
        times.append(timing.wall_seconds(call, seconds, finish))
    return times[0], times[1], cgemm.explain(x, y.T, **options).kernel


def compare_with_faiss(name: str, seconds: float) -> tuple[float, float, str]:
    row, random = ROWS[name], np.random.default_rng(0)
    x, y = (random.standard_normal((count, row.k), "float32") for count in (row.m, row.n))
    index = importlib.import_module("faiss").IndexFlatIP(row.k)
    index.add(y)
    options: dict[str, Any] = row.work.options(None, None) | {"device": "cpu"}
    calls = functools.partial(index.search, x, 10), functools.partial(cgemm.gemm, x, y.T, **options)
    if not np.allclose(calls[0]()[0], calls[1]()[0], rtol=1e-5):
        raise ArithmeticError("the scores differ from faiss's")
    peer, ours = (timing.wall_seconds(call, seconds) for call in calls)
    return peer, ours, cgemm.explain(x, y.T, **options).kernel


def available(has_gpu: bool) -> list[str]:
    """The rows whose peer is installed."""
    on_gpu, on_cpu = has_gpu and importlib.util.find_spec("torch"), importlib.util.find_spec("faiss")
    if not (on_gpu or on_cpu):
        raise ValueError("the group reductions needs a GPU and PyTorch, or faiss")
    return [name for name in ROWS if (on_cpu if name == FAISS else on_gpu)]


def run(names: list[str], threads: int, seconds: float, timeout: float) -> int:
    """The exit status: 1 if a row was wrong or failed."""

    def line_of(worker: Worker, name: str) -> str:
        row, job = ROWS[name], compare_with_faiss if name == FAISS else compare
        peer, ours, kernel = worker.call(timeout, job, name, seconds)
        ratio = "< " * (peer / ours < row.target) + f"{peer / ours:.2f}"
        figures = f"{peer * 1e3:.2f}", f"{ours * 1e3:.2f}", ratio, f"{row.target:.3g}"
        return LINE.format(row.dtype, f"{row.m} x {row.n} x {row.k}", *figures, kernel)

    print(
        f"{'work':18}",
        LINE.format("type", "M x N x K", "peer ms", "cgemm ms", "ratio", "target", "kernel"),
        flush=True,
    )
    return print_rows(names, line_of, threads)
