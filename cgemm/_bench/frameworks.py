"""The group `frameworks`: calls and training steps in PyTorch and JAX, beside their own products."""

import functools
import statistics
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import cgemm

from .timing import Call, wall_seconds
from .worker import print_rows

HEADING = f"{'case':18} {'peer, us':>11} {'cgemm, us':>11} {'ratio':>7} {'target':>7}"


class Pair(NamedTuple):
    """Each call gives an array, by which the two are compared."""

    peer: Call
    ours: Call
    finish: Call
    note: Callable[[], str] = str


def _torch_pair(peer: Call, ours: Call, device: str) -> Pair:
    import torch

    return Pair(peer, ours, torch.get_device_module(device).synchronize)


def _tensors(device: str, dtype: str, *shapes: tuple[int, ...]) -> list[Any]:
    import torch

    torch.manual_seed(0)
    return [torch.randn(x, dtype=getattr(torch, dtype), device=device, requires_grad=True) for x in shapes]


def _layer(x: Any, weights: Any, bias: Any) -> Any:
    return cgemm.gemm(x, weights.T, c=bias)


def small_call(device: str, backward: bool) -> Pair:
    import torch

    *inputs, upstream = _tensors(device, "bfloat16", (64, 64), (64, 64), (64,), (64, 64))

    def run(layer: Callable[..., Any]) -> Any:
        result = layer(*inputs)
        return torch.autograd.grad(result, inputs, upstream)[1] if backward else result

    return _torch_pair(lambda: run(torch.nn.functional.linear), lambda: run(_layer), device)


def vmap(device: str) -> Pair:
    import torch

    a, b = (x.detach() for x in _tensors(device, "bfloat16", (1024, 32, 32), (1024, 32, 32)))
    peer, ours = torch.vmap(torch.matmul), torch.vmap(cgemm.gemm)
    return _torch_pair(lambda: peer(a, b), lambda: ours(a, b), device)


def gpt2(device: str, tokens: tuple[int, int] = (8, 512), **options: Any) -> Pair:
    from . import transformers

    prepare = functools.partial(transformers.prepare, "gpt2", tokens, True, device=device, **options)
    return _torch_pair(prepare(), prepare(linear=_layer), device)


def cross_entropy(device: str, sizes: tuple[int, int, int] = (8192, 128256, 2048)) -> Pair:
    import torch

    rows, words, width = sizes
    x, weights = inputs = _tensors(device, "bfloat16", (rows, width), (words, width))
    weights.detach().mul_(width**-0.5)
    labels, positions = torch.randint(words, (rows,), device=device), torch.arange(words, device=device)

    def peer() -> Any:
        return torch.autograd.grad(
            torch.nn.functional.cross_entropy((x @ weights.T).float(), labels), inputs
        )[0]

    def ours() -> Any:
        total, picked = cgemm.gemm(
            x,
            weights.T,
            epilogue=lambda d, j, t: (cgemm.logsumexp(d, axis=1), np.where(j == t, d, 0).sum(axis=1)),
            epilogue_args=(positions, labels[:, None]),
        )
        return torch.autograd.grad((total - picked).mean(), inputs)[0]

    def memory() -> str:
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated() + x.nbytes + weights.nbytes
        ours()
        return f"{(torch.cuda.max_memory_allocated() - before) / 1e9:.2f} GB beyond operands and gradients"

    return _torch_pair(peer, ours, device)._replace(note=memory if device == "cuda" else str)


def jit(device: str, dtype: str, size: int) -> Pair:
    import jax

    values = np.random.default_rng(0).standard_normal((2, size, size), np.float32)
    a, b = (jax.device_put(x, jax.devices(device)[0]).astype(dtype) for x in values)
    latest = [a]

    def run(product: Callable[..., Any]) -> Any:
        latest[0] = product(a, b)
        return latest[0]

    precision = "highest" if dtype == "float32" else None
    peer, ours = jax.jit(functools.partial(jax.numpy.matmul, precision=precision)), jax.jit(cgemm.gemm)
    return Pair(lambda: run(peer), lambda: run(ours), lambda: latest[0].block_until_ready())


class Contest(NamedTuple):
    prepare: Callable[[str], Pair]
    target: float
    tolerance: float  # On the relative difference, in norm, between the two results.


_with = functools.partial
CONTESTS = {
    "small_forward": Contest(_with(small_call, backward=False), 0.65, 1e-2),
    "small_backward": Contest(_with(small_call, backward=True), 0.75, 1e-2),
    "vmap": Contest(vmap, 0.5, 1e-2),
    "gpt2_bfloat16": Contest(_with(gpt2, dtype="bfloat16"), 0.95, 5e-2),
    "gpt2_mixed": Contest(_with(gpt2, autocast=True), 0.95, 5e-2),
    "gpt2_float32": Contest(gpt2, 1.7, 1e-4),
    "cross_entropy": Contest(cross_entropy, 1.1, 2e-2),
    "jit_float32": Contest(_with(jit, dtype="float32", size=4096), 2.8, 1e-5),
    "jit_bfloat16": Contest(_with(jit, dtype="bfloat16", size=256), 0.85, 1e-2),
}


def _as_doubles(x: Any) -> Any:
    return np.asarray(x.detach().double().cpu() if hasattr(x, "detach") else x, np.float64)


def compare(name: str, device: str, seconds: float) -> str:
    """The two take three turns each, and the medians count."""
    contest = CONTESTS[name]
    try:
        pair = contest.prepare(device)
    except ModuleNotFoundError as error:
        return f"skipped: {error}"
    expected, found = _as_doubles(pair.peer()), _as_doubles(pair.ours())
    difference = np.linalg.norm(found - expected) / np.linalg.norm(expected)
    if not difference <= contest.tolerance:
        raise ArithmeticError(f"the results differ by {difference:.1e}")
    turns = [[wall_seconds(call, seconds / 3, pair.finish) for call in pair[:2]] for _ in range(3)]
    peer, ours = map(statistics.median, zip(*turns, strict=True))
    ratios = f"{peer / ours:7.2f} {contest.target:7.2f} {'<' if peer / ours < contest.target else ' '}"
    return f"{peer * 1e6:11.1f} {ours * 1e6:11.1f} {ratios} {pair.note()}".rstrip()


def run(names: list[str], device: str, threads: int, seconds: float, timeout: float) -> int:
    """Each case has a process, since JAX keeps most of the GPU. The exit status is 1 if any failed."""
    print(HEADING, flush=True)
    return print_rows(
        names,
        lambda worker, name: worker.call(timeout, compare, name, device, seconds),
        threads,
        isolates=True,
    )
