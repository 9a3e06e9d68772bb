"""The counts of csrc/accelerate/ledger.h, and the table that shows them."""

import math
from collections import Counter
from typing import NamedTuple, Self

import _cgemm

# Both are numbered as in that header.
ROUTINES = "gemm", "syrk", "matmul", "mm", "addmm", "bmm", "baddbmm"
_VERDICTS = (
    "ran on the CPU",
    "ran on the GPU",
    "declined: too small to gain",
    "declined: the library is as fast",
    "declined: too little work so far to start a GPU",
    "declined: only a GPU would be faster",
    "declined: not sure to gain on this kind of GPU",
    "declined: called from a library's own threads",
    "declined: empty, or with arguments for the library to judge",
    "declined: no room for a copy of the result",
    "declined: too little of the thread's stack is left",
    "declined: cgemm failed",
)

_MOST_SHAPES = 40  # In a table. The rest are counted together.


class Kind(NamedTuple):
    """Calls that are counted together."""

    routine: str
    dtype: str
    shape: tuple[int, int, int, int]  # The batch, M, N and K; all 0 where it was not kept.
    verdict: str

    @property
    def is_taken(self) -> bool:
        return self.verdict.startswith("ran")

    @property
    def shape_text(self) -> str:
        batch, m, n, k = self.shape
        return "various" if batch == 0 else f"{batch} of " * (batch > 1) + f"{m} x {n} x {k}"


class Ledger(NamedTuple):
    calls: Counter[Kind]
    failure: str

    @classmethod
    def read(cls) -> Self:
        rows, failure = _cgemm._ledger()
        calls: Counter[Kind] = Counter()
        for routine, dtype, shape, verdict, count in rows:
            calls[Kind(ROUTINES[routine], dtype, shape, _VERDICTS[verdict])] += count
        return cls(calls, failure)

    def since(self, earlier: Self) -> Self:
        return self._replace(calls=self.calls - earlier.calls)

    def total(self, taken: bool) -> int:
        return sum(count for kind, count in self.calls.items() if kind.is_taken == taken)

    def _shown(self) -> Counter[Kind]:
        shown: Counter[Kind] = Counter()
        for kind in sorted(self.calls, key=lambda kind: (-math.prod(kind.shape) * self.calls[kind], kind)):
            shown[kind if len(shown) < _MOST_SHAPES else kind._replace(shape=(0, 0, 0, 0))] += self.calls[
                kind
            ]
        return shown

    def table(self) -> str:
        taken, declined = self.total(taken=True), self.total(taken=False)
        lines = [f"cgemm took {taken:,} of {taken + declined:,} products"]
        rows = [("operation", "type", "M x N x K", "calls", "outcome")] if self.calls else []
        for kind, count in self._shown().items():
            rows.append((kind.routine, kind.dtype, kind.shape_text, f"{count:,}", kind.verdict))
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for row in rows:
            cells = (f"{cell:{side}{width}}" for cell, side, width in zip(row, "<<>><", widths, strict=True))
            lines.append("  ".join(cells).rstrip())
        if any(kind.verdict == _VERDICTS[-1] for kind in self.calls):
            lines.append(f"The first failure: {self.failure}")
        return "\n".join(lines)
