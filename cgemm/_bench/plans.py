"""What the planner offers for a case, and compiling it ahead. This runs in the worker process."""

import contextlib
import fnmatch
import math
import os
import platform
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import _cgemm
import numpy as np

import cgemm

from . import peers
from .arrays import Shape, make_products
from .cases import Case


@dataclass(frozen=True)
class Job:
    case: Case
    kernel: str | None = None
    estimate: float | None = None  # The planner's, in seconds.


def gpu_name() -> str:
    """Raises CudaError where there is no GPU."""
    return str(_cgemm._hardware(0)["name"])


def cpu_name() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    return next(
        (line.partition(": ")[2] for line in lines if line.startswith("model name")), platform.machine()
    )


def placeholder(shape: Shape, dtype: str) -> Any:
    """Aligned as GPU memory is. Planning reads no element, so the pages are never touched."""
    memory = np.empty(math.prod(shape) * np.dtype(dtype).itemsize + 256, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % 256)


def _jobs_of(
    case: Case, pattern: str | None, within: float | None, steps: set[tuple[str, str, int]]
) -> list[Job]:
    (product,) = make_products(case, 1, placeholder, placeholder)
    (a, b), options = product.operands(), product.options() | {"out": product.out}
    estimates: dict[str, float | None]
    if case.group == "cpu":
        estimates = dict.fromkeys(cgemm.explain(a, b, **options, device="cpu").candidates)
    else:
        hardware = _cgemm._hardware(0)
        estimates = dict(_cgemm._plan(hardware, a, b, **options)["candidates"])
    favourite = next(iter(estimates.values()))
    jobs = [Job(case, name, seconds) for name, seconds in estimates.items()]
    if within is not None:
        jobs = [job for job in jobs if not (job.estimate and favourite and job.estimate > within * favourite)]
    if pattern:
        jobs = [job for job in jobs if job.kernel == pattern or fnmatch.fnmatchcase(str(job.kernel), pattern)]
    if within is None:
        jobs = jobs[:1] if pattern else [Job(case, None, None if case.on_host else favourite)]
    for job in jobs if case.group != "cpu" else ():
        plan = _cgemm._plan(hardware, a, b, **options, kernel=job.kernel)
        steps.update((step["name"], step["definitions"], step["shared_bytes"]) for step in plan["steps"])
    return jobs or [Job(case, pattern)] * (within is None)


def prepare(cases: list[Case], pattern: str | None, within: float | None) -> list[Job]:
    """Lists what to time, and compiles its kernels side by side. A failure here recurs when its case runs.

    With `within`, that is each candidate estimated within this factor of the favourite; else just one.
    """
    if any(case.group != "cpu" for case in cases):
        peers.library("torch")  # It may bring its own NVRTC, which the cases will then use.
    jobs: list[Job] = []
    steps: set[tuple[str, str, int]] = set()
    for case in cases:
        try:
            jobs += _jobs_of(case, pattern, within, steps)
        except (ValueError, TypeError, MemoryError, cgemm.CudaError):
            jobs.append(Job(case, pattern))

    def load(step: tuple[str, str, int]) -> None:
        with contextlib.suppress(cgemm.CudaError):
            _cgemm._load(0, *step)

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(load, steps))
    return jobs
