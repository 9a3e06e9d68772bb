"""The group `quantized`: quantised factors, `quantize` and groups, beside PyTorch or NumPy."""

import importlib
import importlib.util
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import cgemm

from . import timing
from .worker import Worker, print_rows

LINE = "{:>24} {:>10} {:>10} {:>7} {:>7}  {}"
ROTATED_BYTES = 200 << 20  # Of weights that calls take in turn, so that none finds its own in the L2.
ON_CPU = "int4_cpu"


class Row(NamedTuple):
    prepare: Callable[..., "Contest"]  # From the module torch, the row and the device.
    type: str  # A format, or the operands' type.
    m: int
    n: int
    k: int
    target: float
    groups: int = 0


class Contest(NamedTuple):
    peer: list[timing.Call]
    ours: list[timing.Call]
    expected: Any  # Of our first call, in float32.
    kernel: str


def _weights(torch: Any, row: Row, device: str) -> Contest:
    """The peer has bfloat16 weights."""
    x, w = (torch.randn(count, row.k, dtype=torch.bfloat16, device=device) for count in (row.m, row.n))
    plain = [w.clone() for _ in range(min(-(-ROTATED_BYTES // w.nbytes), 8))]
    coded = [cgemm.quantize(w, row.type).T for _ in range(4 * len(plain))]
    return Contest(
        [partial(torch.mm, x, each.T) for each in plain],
        [partial(cgemm.gemm, x, each) for each in coded],
        x.float() @ coded[0].dequantize(),
        cgemm.explain(x, coded[0]).kernel,
    )


def _block_scaled(torch: Any, row: Row, device: str) -> Contest:
    x = cgemm.quantize(torch.randn(row.m, row.k, device=device), row.type, (1, 128))
    w = cgemm.quantize(torch.randn(row.n, row.k, device=device), row.type, (128, 128))
    (a, a_scales, _), (b, b_scales, _) = x.arrays(), w.arrays()
    return Contest(
        [partial(torch._scaled_mm, a, b.T, a_scales.T.contiguous().T, b_scales.T, out_dtype=torch.bfloat16)],
        [partial(cgemm.gemm, x, w.T, out_dtype="bfloat16")],
        x.dequantize() @ w.T.dequantize(),
        cgemm.explain(x, w.T, out_dtype="bfloat16").kernel,
    )


def _rounding(torch: Any, row: Row, device: str) -> Contest:
    """The peer is a copy that moves as many bytes, at the speed of memory."""
    x = torch.randn(row.m, row.k, dtype=torch.bfloat16, device=device)
    copied = torch.ones((x.nbytes + cgemm.quantize(x, row.type).nbytes) // 8, device=device)
    return Contest(
        [partial(torch.neg, copied)], [partial(cgemm.quantize, x, row.type)], x.float(), "quantize"
    )


def _groups(torch: Any, row: Row, device: str) -> Contest:
    dtype = getattr(torch, row.type)
    x = torch.randn(row.m, row.k, dtype=dtype, device=device)
    w = torch.randn(row.groups, row.n, row.k, dtype=dtype, device=device).mT
    shares = torch.rand(row.groups, device=device) + 0.25
    sizes = shares.multinomial(row.m, replacement=True).bincount(minlength=row.groups)
    runs = zip(x.split(sizes.tolist()), w, strict=True)
    return Contest(
        [partial(torch._grouped_mm, x, w, sizes.cumsum(0, dtype=torch.int32))],
        [partial(cgemm.gemm, x, w, group_sizes=sizes)],
        torch.cat([rows.float() @ matrix.float() for rows, matrix in runs]),
        cgemm.explain(x, w, group_sizes=sizes).kernel,
    )


_TARGETS = {
    "int4": {1: 2.8, 16: 2.8, 64: 2.0, 256: 1.0, 4096: 0.9},
    "float4_e2m1fn": {1: 2.4, 16: 2.4},
    "int8": {1: 1.7, 16: 1.7},
}
ROWS = {
    f"{format.partition('_')[0]}_{m}": Row(_weights, format, m, 14336, 4096, target)
    for format, targets in _TARGETS.items()
    for m, target in targets.items()
} | {
    "float8_few": Row(_block_scaled, "float8_e4m3fn", 64, 7168, 16384, 1),
    "float8_short": Row(_block_scaled, "float8_e4m3fn", 4096, 7168, 2048, 1),
    "float8_long": Row(_block_scaled, "float8_e4m3fn", 4096, 7168, 16384, 1),
    "quantize": Row(_rounding, "int8", 14336, 1, 4096, 0.7),
    "groups_8": Row(_groups, "bfloat16", 16384, 14336, 4096, 1.03, groups=8),
    "groups_128": Row(_groups, "bfloat16", 32768, 1536, 2048, 1.2, groups=128),
    "groups_128_few": Row(_groups, "bfloat16", 512, 1536, 2048, 0.98, groups=128),
    "groups_float32": Row(_groups, "float32", 65536, 512, 512, 3.5, groups=64),
    ON_CPU: Row(_weights, "int4", 1, 14336, 4096, 3),
}


def _verify(found: Any, expected: Any) -> None:
    if not (error := float(abs(found - expected).max() / abs(expected).max())) < 1e-2:
        raise ArithmeticError(f"the results differ by {error:.2g}")


def compare(name: str, seconds: float, device: str = "cuda") -> tuple[float, float, str]:
    """The peer's time, cgemm's, and its kernel."""
    torch, row = importlib.import_module("torch"), ROWS[name]
    torch.manual_seed(0)
    contest = row.prepare(torch, row, device)
    found = contest.ours[0]()
    _verify(found.dequantize() if isinstance(found, cgemm.Quantized) else found.float(), contest.expected)

    for call in contest.peer + contest.ours:
        call()
    if device == "cpu":
        peer, ours = (timing.wall_seconds(calls[0], seconds) for calls in contest[:2])
    else:
        torch.cuda.synchronize()
        # PyTorch's groups of float32 read their sizes on the host, which no graph can hold.
        burst = partial(
            timing.Burst, torch.cuda, torch.cuda.Stream(), seconds=seconds, capture=not row.groups
        )
        ours, peer = timing.side_by_side(burst(contest.ours), burst(contest.peer), seconds)
    return peer, ours, contest.kernel


def compare_with_numpy(name: str, seconds: float) -> tuple[float, float, str]:
    """The peer has float32 weights."""
    row, random = ROWS[name], np.random.default_rng(0)
    x, w = (random.standard_normal((count, row.k), "float32") for count in (row.m, row.n))
    coded = cgemm.quantize(w, row.type).T
    plain = coded.T.dequantize().T
    calls = partial(np.matmul, x, plain), partial(cgemm.gemm, x, coded, device="cpu")
    _verify(calls[1](), calls[0]())
    peer, ours = (timing.wall_seconds(call, seconds) for call in calls)
    return peer, ours, cgemm.explain(x, coded, device="cpu").kernel


def available(has_gpu: bool) -> list[str]:
    return [*ROWS] if has_gpu and importlib.util.find_spec("torch") else [ON_CPU]


def run(names: list[str], threads: int, seconds: float, timeout: float) -> int:
    """The exit status: 1 if a row was wrong or failed."""

    def line_of(worker: Worker, name: str) -> str:
        row, job = ROWS[name], compare_with_numpy if name == ON_CPU else compare
        peer, ours, kernel = worker.call(timeout, job, name, seconds)
        ratio = "< " * (peer / ours < row.target) + f"{peer / ours:.2f}"
        figures = f"{peer * 1e6:.1f}", f"{ours * 1e6:.1f}", ratio, f"{row.target:.3g}"
        return LINE.format(f"{row.m} x {row.n} x {row.k}", *figures, kernel)

    print(
        f"{'work':18}",
        LINE.format("M x N x K", "peer us", "cgemm us", "ratio", "target", "kernel"),
        flush=True,
    )
    return print_rows(names, line_of, threads)
