"""The benchmark's options, and the loop over its cases."""

import argparse
import itertools
import math
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import _cgemm

import cgemm

from . import acceleration, frameworks, measure, plans, quantized, reductions, report, start
from .cases import DRAWN, GROUPS, LAYOUTS, SCOREBOARD, Case, read_cases
from .plot import plot
from .programs import PROGRAMS
from .worker import Worker, WorkerError

# The groups whose cases --only chooses among.
NAMED = {
    "programs": [*PROGRAMS],
    "frameworks": [*frameworks.CONTESTS],
    "reductions": [*reductions.ROWS],
    "quantized": [*quantized.ROWS],
}


def positive(text: str) -> float:
    if not float(text) > 0:
        raise ValueError(text)
    return float(text)


def count(text: str) -> int:
    positive(text)
    return int(text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.description = (
        "Times and verifies the scoreboard, or a sweep over every combination of the sizes given."
    )
    parser.epilog = "The output and the names of kernels may change in any release."
    add = parser.add_argument_group("cases").add_argument
    add("--group", nargs="+", choices=GROUPS, help="of the scoreboard, or random shapes; in a sweep, "
        "call, host and cpu choose how it is timed")  # fmt: skip
    add("--m", nargs="+", type=int, help="rows of the result")
    add("--n", nargs="+", type=int, help="columns of the result (default: m)")
    add("--k", nargs="+", type=int, help="terms in each sum (default: m)")
    add("--batch", nargs="+", type=int, help="matrices in the batch (default: 1)")
    add(
        "--dtype",
        nargs="+",
        help="such as bfloat16 or float32:native (default: float32); without --m, a filter",
    )
    add("--layout", nargs="+", choices=LAYOUTS, help="n is C order, t its transpose; without --m, a filter")
    add("--seed", type=int, default=0, help="of the groups that are drawn at random")
    add("--cases", type=Path, metavar="CSV", help="use these in place of the scoreboard")
    add("--only", nargs="+", choices=[*itertools.chain(*NAMED.values())], metavar="NAME",
        help="these of the group programs, frameworks, reductions or quantized")  # fmt: skip
    add = parser.add_argument_group("timing").add_argument
    add("--kernel", help="force this kernel, or the first candidate that matches this pattern")
    add("--candidates", nargs="?", type=positive, const=math.inf, metavar="FACTOR",
        help="time every candidate kernel, or those estimated within FACTOR of the favourite")  # fmt: skip
    add("--seconds", type=positive, help="for each reading (default: 0.3 taking turns, 1 alone)")
    add("--rounds", type=count, default=1, help="read both this often, in turn, and report the median ratio")
    add("--timeout", type=positive, default=600, help="seconds before a case counts as hung (default: 600)")
    add = parser.add_argument_group("output").add_argument
    add("--csv", type=Path, help="save the results")
    add("--plot", type=Path, metavar="PNG", help="draw the results; needs matplotlib")
    add(
        "--load",
        nargs="+",
        type=Path,
        metavar="CSV",
        help="run nothing: show saved results, the last of each",
    )


def chosen_cases(arguments: argparse.Namespace, has_gpu: bool) -> list[Case]:
    if arguments.m:
        groups = arguments.group or ["sweep" if has_gpu else "cpu"]
        dtypes, layouts = arguments.dtype or ["float32"], arguments.layout or ["nn"]
        sizes = arguments.batch or [1], arguments.m, arguments.n or [None], arguments.k or [None]
        return [
            Case(group, dtype, batch, m, m if n is None else n, m if k is None else k, layout)
            for group, dtype, batch, m, n, k, layout in itertools.product(groups, dtypes, *sizes, layouts)
        ]
    if arguments.n or arguments.k or arguments.batch:
        raise ValueError("a sweep needs --m")
    cases = read_cases(arguments.cases or SCOREBOARD)
    if arguments.group:
        groups = {group: [case for case in cases if case.group == group] for group in arguments.group}
        if not arguments.cases:
            groups |= {group: draw(size, arguments.seed) for group, (draw, size) in DRAWN.items()}
        cases = [case for group in arguments.group for case in groups[group]]
    elif not has_gpu:
        cases = [case for case in cases if case.group == "cpu"]
    return [
        case
        for case in cases
        if {case.dtype, case.operand_type} & set(arguments.dtype or [case.dtype])
        and case.layout in (arguments.layout or LAYOUTS)
    ]


def threads_allowed() -> int:
    asked = (os.environ.get(name, "").partition(",")[0] for name in ("CGEMM_NUM_THREADS", "OMP_NUM_THREADS"))
    return next((int(text) for text in asked if text.isdigit() and int(text)), len(os.sched_getaffinity(0)))


def run_jobs(worker: Worker, cases: list[Case], arguments: argparse.Namespace) -> Iterator[report.Row]:
    began, sweeping = time.perf_counter(), arguments.candidates is not None
    jobs = worker.call(None, plans.prepare, cases, arguments.kernel, arguments.candidates)
    print(
        f"({len(jobs)} to time, prepared in {time.perf_counter() - began:.1f} s)", file=sys.stderr, flush=True
    )
    fatal: set[str | None] = set()
    for job in jobs:
        ours, peer, failure = measure.Reading(job.kernel or ""), None, ""
        try:
            if sweeping and job.kernel in fatal:
                failure = "failed: skipped, since this kernel ended a process"
            else:
                request = job.case, job.kernel, arguments.seconds, sweeping, arguments.rounds
                ours, peer = worker.call(arguments.timeout, measure.compare, *request)
        except WorkerError as error:
            failure = f"failed: {' '.join(str(error).split())[:400]}"
            if not survived(worker, job.case, arguments.timeout):
                fatal.add(job.kernel)
        yield report.make_row(job.case, ours, peer, job.estimate, failure)


def survived(worker: Worker, case: Case, timeout: float) -> bool:
    """A fault spoils the GPU for the whole process, so then the next case gets a new one."""
    try:
        if worker.process and case.group != "cpu":
            worker.call(timeout, measure.probe_gpu)
    except WorkerError:
        worker.stop()
    return worker.process is not None


def run_cases(arguments: argparse.Namespace) -> Iterator[report.Row]:
    try:
        gpu, why_not = plans.gpu_name(), ""
    except cgemm.CudaError as error:
        gpu, why_not = "", str(error)
    cases = chosen_cases(arguments, bool(gpu))
    if not gpu and (not cases or any(case.group != "cpu" for case in cases)):
        raise ValueError(f"only the group cpu can run here: {why_not}")
    if not cases:
        raise ValueError("no case matches")
    allowed = threads_allowed()
    by_threads: dict[int, list[Case]] = {}
    for case in cases:
        by_threads.setdefault(1 if case.peer_is_serial else allowed, []).append(case)
    cpu = f"{plans.cpu_name()} ({allowed} threads)"
    hardware = f"{gpu} and {cpu}" if gpu else cpu
    print(hardware, report.HEADING, sep="\n", flush=True)
    for threads, share in by_threads.items():
        worker = Worker(threads)
        try:
            yield from (row | {"hardware": hardware} for row in run_jobs(worker, share, arguments))
        finally:
            worker.stop()


def saved_rows(arguments: argparse.Namespace) -> list[report.Row]:
    latest: dict[str, list[report.Row]] = {}
    for path in arguments.load:
        latest |= report.by_case(report.read_rows(path))
    return [
        row for rows in latest.values() for row in rows if row["group"] in (arguments.group or [row["group"]])
    ]


def run_programs(arguments: argparse.Namespace) -> int:
    has_gpu = _cgemm._report()["usable_gpus"] > 0
    names = arguments.only or [name for name in PROGRAMS if has_gpu or not PROGRAMS[name].needs_gpu]
    return acceleration.run(names, threads_allowed(), arguments.seconds or 3, arguments.timeout)


def run_frameworks(arguments: argparse.Namespace) -> int:
    has_gpu = _cgemm._report()["usable_gpus"] > 0
    if not (has_gpu or arguments.only):
        raise ValueError("the group frameworks is sized for a GPU: name with --only what the CPU should run")
    names, device = arguments.only or list(frameworks.CONTESTS), "cuda" if has_gpu else "cpu"
    return frameworks.run(names, device, threads_allowed(), arguments.seconds or 1, arguments.timeout)


def run(arguments: argparse.Namespace) -> int:
    """The exit status: 1 if any case was wrong or failed."""
    if alone := {"start", *NAMED}.intersection(arguments.group or ()):
        if len(arguments.group) > 1 or arguments.csv or arguments.plot:
            raise ValueError(f"the group {min(alone)} runs alone, and only prints its table")
        if strangers := set(arguments.only or ()) - set(NAMED.get(min(alone), ())):
            raise ValueError(f"{min(strangers)} is not of the group {min(alone)}")
        if "frameworks" in alone:
            return run_frameworks(arguments)
        if group := {"reductions": reductions, "quantized": quantized}.get(min(alone)):
            names = arguments.only or group.available(_cgemm._report()["usable_gpus"] > 0)
            return int(group.run(names, threads_allowed(), arguments.seconds or 0.5, arguments.timeout))
        return start.run(arguments.rounds, arguments.timeout) if "start" in alone else run_programs(arguments)
    source = saved_rows(arguments) if arguments.load else run_cases(arguments)
    if arguments.load:
        print(report.HEADING)
    if arguments.csv:
        report.write_rows(arguments.csv, [], "w")
    rows = []
    for row in source:
        rows.append(row)
        print(report.format_row(row), flush=True)
        if arguments.csv:
            report.write_rows(arguments.csv, [row], "a")
    print(*report.summary(rows), sep="\n")
    if arguments.plot:
        plot(rows, arguments.plot)
    return int(any(row["status"] != "ok" for row in rows))
