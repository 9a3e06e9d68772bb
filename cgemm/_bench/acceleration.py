"""The group `programs`: whole programs by the wall clock, alone and under `accelerate`."""

import math
import os
import tempfile
import time
from typing import Any

import numpy as np

import cgemm

from .programs import PROGRAMS, Run
from .worker import Worker, print_rows

TURN_SECONDS = 0.4
HEADING = f"{'program':18} {'alone, ms':>10} {'cgemm, ms':>10} {'gain':>7} {'first, ms':>10}  products taken"


def _timed(run: Run) -> tuple[float, Any]:
    start = time.perf_counter()
    result = run()
    return time.perf_counter() - start, result


def _turn(run: Run) -> float:
    """The best time of runs that outlast the other side's threads, which spin for a while after its turn."""
    times = [_timed(run)[0]]
    while sum(times) < TURN_SECONDS:
        times.append(_timed(run)[0])
    return min(times)


def compare(name: str, seconds: float, cache: str) -> str:
    """In a new process. The two take turns until `seconds` have passed, and each one's best time counts."""
    os.environ.update(CGEMM_CACHE_DIR=cache, CGEMM_BACKGROUND_COMPILE="1")  # As a new user has it.
    try:
        run = PROGRAMS[name].prepare()
    except ModuleNotFoundError as error:
        return f"skipped: {error}"
    alone, expected = _timed(run)
    with cgemm.accelerate() as acceleration:
        first, result = _timed(run)
    expected, result = np.asarray(expected, np.float64), np.asarray(result, np.float64)
    difference = np.linalg.norm(result - expected) / np.linalg.norm(expected)
    if not difference <= PROGRAMS[name].tolerance:
        raise ArithmeticError(f"the results differ by {difference:.1e}")
    accelerated, end = math.inf, time.perf_counter() + seconds
    while accelerated == math.inf or time.perf_counter() < end:
        alone = min(alone, _turn(run))
        with cgemm.accelerate():
            accelerated = min(accelerated, _turn(run))
    calls = f"{acceleration.taken:,} of {acceleration.taken + acceleration.declined:,}"
    times = f"{alone * 1e3:10.1f} {accelerated * 1e3:10.1f} {alone / accelerated:7.2f} {first * 1e3:10.1f}"
    return f"{times}  {calls}"


def run(names: list[str], threads: int, seconds: float, timeout: float) -> int:
    """The exit status: 1 if any program failed, or gave another result."""

    def line_of(worker: Worker, name: str) -> str:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as cache:
            return worker.call(timeout, compare, name, seconds, cache)

    print(HEADING, flush=True)
    return print_rows(names, line_of, threads, isolates=True)
