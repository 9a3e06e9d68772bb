"""Times rival kernels on many shapes, and adds the timings to those that the cost model is fitted to.

    python tools/time_kernels.py middling --seed 101

Compiling costs far more than timing. So the first cases choose the kernels, and the others are timed on those
alone. It needs PyTorch.
"""

import argparse
import functools
import itertools
import math
import random
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import _cgemm
from timings import TIMINGS, format_line

from cgemm._bench import cases
from cgemm._bench.arrays import Shape, TorchArrays, make_products
from cgemm._bench.cases import Case
from cgemm._bench.measure import our_call
from cgemm._bench.plans import placeholder
from cgemm._bench.timing import Call

Kernel = tuple[str, str, int]  # As _cgemm._load takes it.
Job = tuple[Case, list[str]]

RIVALS = 12
WITHIN = 1.6  # Of the favourite's estimate.
L2_BYTES = 50 << 20
POOL_BYTES = 1 << 30
GRAPH_SECONDS = 3e-4
OTHER_TYPES = ["int8", "float8_e4m3fn", "float32:tf32", "float32:native", "complex64", "complex128", "int32"]


def other_cases(count: int, seed: int) -> list[Case]:
    """What the benchmark's samples lack: round sizes in every type, and batches of small matrices."""
    generator = random.Random(seed)
    drawn = []
    for index in range(count):
        dtype = generator.choice(["bfloat16", "float32", "float64", *OTHER_TYPES * (index % 4 > 0)])
        if index % 4:
            batch, (m, n, k) = 1, (64 * round(2 ** generator.uniform(0, 6.5)) for _ in range(3))
        else:
            m, n, k = (2 ** generator.randint(2, 7) for _ in range(3))
            batch = round(2 ** generator.uniform(18, 26) / (m * n + m * k + k * n)) + 2
        drawn.append(Case("other", dtype, batch, m, n, k, generator.choice(["nn", "nt"])))
    return drawn


GROUPS = {"random": cases.random_cases, "middling": cases.middling_cases, "other": other_cases}


def rivals_of(case: Case, hardware: dict[str, Any]) -> dict[str, set[Kernel]]:
    """The likeliest candidates, with the kernels that they need."""
    (product,) = make_products(case, 1, placeholder, placeholder)
    plan = functools.partial(
        _cgemm._plan, hardware, *product.operands(), out=product.out, **product.options()
    )
    candidates = plan()["candidates"]
    names = [name for name, seconds in candidates if seconds <= WITHIN * candidates[0][1]]
    # The best few, and an even sample of the rest.
    rest = names[RIVALS // 2 :]
    names = names[: RIVALS // 2] + rest[:: max(1, math.ceil(2 * len(rest) / RIVALS))]
    return {name: kernels_of(plan(kernel=name), hardware) for name in names}


def kernels_of(plan: dict[str, Any], hardware: dict[str, Any]) -> set[Kernel]:
    return {
        (step["name"], step["definitions"], step["shared_bytes"] and hardware["block_shared_bytes"])
        for step in plan["steps"]
    }


def choose_jobs(
    drawn: Iterable[Case], hardware: dict[str, Any], most_kernels: int
) -> tuple[list[Job], list[Kernel]]:
    jobs: list[Job] = []
    kernels: dict[Kernel, None] = {}
    for case in (case for case in drawn if case.bytes < POOL_BYTES // 2):
        rivals = rivals_of(case, hardware)
        if len(kernels) < most_kernels:
            kernels |= dict.fromkeys(itertools.chain(*rivals.values()))
        names = [name for name, needed in rivals.items() if needed <= kernels.keys()]
        if len(names) >= min(2, len(rivals)):
            jobs.append((case, names))
    return jobs, list(kernels)


@dataclass
class Race:
    """A graph for each of a case's kernels, of `calls` calls."""

    case: Case
    graphs: dict[str, Any]
    calls: int


class Track:
    """Every case's arrays are views of the same few pools, so thousands of graphs can wait to be timed."""

    def __init__(self, torch: Any) -> None:
        self.cuda, self.arrays = torch.cuda, TorchArrays(torch, "cuda")
        self.cuda.set_stream(self.cuda.Stream())
        self.workspaces = self.cuda.graph_pool_handle()
        self.results = self.arrays.empty((POOL_BYTES,), "uint8")
        self.operands: dict[str, Any] = {}

    def products(self, case: Case) -> list[Any]:
        """As the benchmark's, they rotate past the L2, unless they are too small to."""
        used = 0

        def draw(shape: Shape, dtype: str) -> Any:
            nonlocal used
            if dtype not in self.operands:
                self.operands[dtype] = self.arrays.draw(
                    (POOL_BYTES // placeholder((1,), dtype).itemsize,), dtype
                )
            used += math.prod(shape)
            return self.operands[dtype][used - math.prod(shape) : used].view(shape)

        def empty(shape: Shape, dtype: str) -> Any:
            return self.results.view(getattr(self.arrays.torch, dtype))[: math.prod(shape)].view(shape)

        copies = min(math.ceil(2 * L2_BYTES / case.bytes), 128 if case.bytes > L2_BYTES / 256 else 48)
        repeats = min(GRAPH_SECONDS / copies / (case.bytes / 3e12 + case.operations / 6e14), 48 / copies)
        return make_products(case, copies, draw, empty) * max(1, round(repeats))

    def capture(self, calls: list[Call]) -> Any:
        graph = self.cuda.CUDAGraph()
        graph.capture_begin(self.workspaces)
        for call in calls:
            call()
        graph.capture_end()
        return graph

    def prepare(self, case: Case, names: list[str]) -> Race:
        products = self.products(case)
        calls = [our_call(product, out=product.out) for product in products]
        graphs = {
            name: self.capture([functools.partial(call, kernel=name) for call in calls]) for name in names
        }
        return Race(case, graphs, len(products))

    def run(self, races: list[Race]) -> Iterator[tuple[Case, dict[str, float]]]:
        """Each kernel's microseconds. The GPU never rests, so that its clock is that of sustained work."""
        laps = []
        for race in races:
            for graph in race.graphs.values():  # The first replay uploads it.
                graph.replay()
            order = [*race.graphs, *reversed(race.graphs)]
            events = [self.cuda.Event(enable_timing=True) for _ in range(len(order) + 1)]
            events[0].record()
            for name, event in zip(order, events[1:], strict=True):
                race.graphs[name].replay()
                event.record()
            laps.append((race, order, events))
        for race, order, events in laps:
            events[-1].synchronize()
            times = dict.fromkeys(order, 0.0)
            for name, (start, stop) in zip(order, itertools.pairwise(events), strict=True):
                times[name] += 500 * start.elapsed_time(stop) / race.calls
            yield race.case, times


def main() -> None:
    import torch

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("group", choices=[*GROUPS, "scoreboard"])
    parser.add_argument("--seed", type=int, default=100, help="the benchmark's figures use seeds under 100")
    parser.add_argument("--cases", type=int, default=600)
    parser.add_argument("--kernels", type=int, default=200, help="about how many to compile")
    options = parser.parse_args()
    if options.group in GROUPS:
        drawn = GROUPS[options.group](options.cases, options.seed)
    else:
        scoreboard = cases.read_cases(cases.SCOREBOARD)
        drawn = [case for case in scoreboard if case.group in ("half", "shapes", "types")]
    hardware = _cgemm._hardware(0)
    jobs, kernels = choose_jobs(drawn, hardware, options.kernels)
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda kernel: _cgemm._load(0, *kernel), kernels))
    track = Track(torch)
    races = [track.prepare(*job) for job in jobs]
    with TIMINGS.open("a") as file:
        for case, times in track.run(races):
            print(format_line(hardware["name"], case, times), file=file)


if __name__ == "__main__":
    main()
