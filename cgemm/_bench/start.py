"""The group `start`: whole programs, each in a new process with an empty cache."""

import math
import os
import subprocess
import sys
import tempfile

from . import peers, start_programs
from .worker import UNFAIR_VARIABLES

LINE = "{:20} {:>9} {:>9} {:>9} {:>9} {:>9} {:>7}  {}"


def _time(name: str, side: str, timeout: float) -> list[float]:
    # A compile that outlives the program may still write to the cache.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as cache:
        variables = {name: value for name, value in os.environ.items() if name not in UNFAIR_VARIABLES}
        variables |= {"CGEMM_CACHE_DIR": cache, "CGEMM_BACKGROUND_COMPILE": "1"}
        command = [sys.executable, "-P", start_programs.__file__, name, side]
        return [
            float(word) for word in subprocess.check_output(command, env=variables, timeout=timeout).split()
        ]


def run(rounds: int, timeout: float) -> int:
    """Of each program, the round with the median excess. The exit status: 1 if one was wrong or failed."""
    print(
        LINE.format("program", "peer ms", "cgemm ms", "excess", "target", "import", "pauses", ""), flush=True
    )
    status = 0
    for name, (_, allowed) in start_programs.PROGRAMS.items():
        if not name.startswith("numpy") and not peers.library("torch"):
            continue
        try:
            pairs = [(_time(name, "peer", timeout), _time(name, "cgemm", timeout)) for _ in range(rounds)]
        except subprocess.SubprocessError as error:
            print(f"{name:20} FAILED: {error}", flush=True)
            status = 1
            continue
        pairs.sort(key=lambda pair: pair[1][1] - pair[0][1])
        (_, theirs, _, expected), (importing, ours, pauses, result) = pairs[rounds // 2]
        right = math.isclose(result, expected, rel_tol=1e-5 if name.startswith("numpy") else 0.02)
        status |= not right
        figures = [f"{seconds * 1e3:.1f}" for seconds in (theirs, ours, ours - theirs, allowed, importing)]
        figures[3] = "> " * (ours - theirs > allowed) + figures[3]
        print(
            LINE.format(name, *figures, int(pauses), "" if right else f"WRONG: {result}, not {expected}"),
            flush=True,
        )
    return status
