"""The file of timings. A line is a GPU, a case, and its kernels' microseconds, by family and arithmetic:

H100 bfloat16 1 512 640 4096 nt hopper_half 64x64=11.2 64x128_parts2=9.87 portable_half 32x32=20.5
"""

import itertools
import re
from pathlib import Path

from cgemm._bench.cases import Case

TIMINGS = Path(__file__).with_name("timings.txt")


def format_line(gpu: str, case: Case, microseconds: dict[str, float]) -> str:
    words = [*re.findall(r"H[12]00", gpu), case.dtype, case.batch, case.m, case.n, case.k, case.layout]
    names = sorted(name.split("_", 2) for name in microseconds)
    for kind, members in itertools.groupby(names, lambda name: "_".join(name[:2])):
        words += [kind, *(f"{name[2]}={microseconds['_'.join(name)]:.4g}" for name in members)]
    return " ".join(map(str, words))


def parse_line(line: str) -> tuple[str, Case, dict[str, float]]:
    gpu, dtype, batch, m, n, k, layout, *words = line.split()
    kind, microseconds = "", {}
    for name, _, time in (word.partition("=") for word in words):
        if time:
            microseconds[f"{kind}_{name}"] = float(time)
        else:
            kind = name
    return gpu, Case("timed", dtype, int(batch), int(m), int(n), int(k), layout), microseconds
