"""Clocks: the wall's for the host, and events around replayed graphs for the GPU."""

import contextlib
import itertools
import math
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any

Call = Callable[[], Any]

INTERLEAVED_SECONDS = 0.3
ALONE_SECONDS = 1.0
BURST_SECONDS = 2e-3
MOST_CALLS = 256  # In one burst.


def wall_seconds(call: Call, seconds: float, finish: Call = lambda: None) -> float:
    """The median time of a call that has run before, over short loops that end in `finish`."""
    samples: list[float] = []
    loops, deadline = 1, time.perf_counter() + seconds
    while not samples or time.perf_counter() < deadline:
        start = time.perf_counter()
        for _ in range(loops):
            call()
        finish()
        elapsed = time.perf_counter() - start
        if elapsed < BURST_SECONDS:
            loops, samples = 4 * loops, []
        else:
            samples.append(elapsed / loops)
    return statistics.median(samples)


class Burst:
    """A few milliseconds of GPU work: calls that have run before, in rotation, in a graph if they allow."""

    def __init__(self, cuda: Any, stream: Any, calls: Sequence[Call], seconds: float, capture: bool) -> None:
        self.cuda, self.stream, self.capture = cuda, stream, capture
        self._prepare(calls)
        wanted = min(BURST_SECONDS, seconds / 8)
        repeats = min(int(wanted / self.seconds), MOST_CALLS // len(calls))
        if repeats > 1:
            self._prepare([*calls] * repeats)

    def _prepare(self, calls: Sequence[Call]) -> None:
        self.calls, self.count = calls, len(calls)  # They keep alive what a graph points to.
        self.run: Call = self._captured(calls).replay if self.capture else lambda: [call() for call in calls]
        self.seconds = timed(self.cuda, [self])[0]
        if self.seconds < 5 * BURST_SECONDS:  # The first replay also uploads the graph.
            self.seconds = timed(self.cuda, [self])[0]

    def _captured(self, calls: Sequence[Call]) -> Any:
        # Dead graphs keep their memory, and PyTorch cannot take it back during a capture.
        if self.cuda.memory_reserved() > self.cuda.get_device_properties(self.stream.device).total_memory / 2:
            self.cuda.empty_cache()
        graph = self.cuda.CUDAGraph()
        with self.cuda.stream(self.stream):
            graph.capture_begin()
            try:
                for call in calls:
                    call()
            except Exception:
                with contextlib.suppress(RuntimeError):  # It would only say that the capture is spoiled.
                    graph.capture_end()
                raise
            graph.capture_end()
        return graph


def timed(cuda: Any, bursts: Sequence[Burst], lead: Burst | None = None) -> list[float]:
    """The time of each burst, queued back to back. An untimed `lead` keeps the GPU busy meanwhile."""
    events = [cuda.Event(enable_timing=True) for _ in range(len(bursts) + 1)]
    if lead:
        lead.run()
    events[0].record()
    for burst, event in zip(bursts, events[1:], strict=True):
        burst.run()
        event.record()
    events[-1].synchronize()
    return [start.elapsed_time(stop) / 1e3 for start, stop in itertools.pairwise(events)]


def take_turns(bursts: Sequence[Burst], seconds: float) -> list[float]:
    """Each one's mean time for a call. The order A B B A lets the clock's drift hit them alike."""
    turns = [*bursts, *reversed(bursts)] if len(bursts) > 1 else [*bursts]
    turns *= min(math.ceil(seconds / sum(burst.seconds for burst in turns)), 2048)
    times = timed(turns[0].cuda, turns, turns[0] if turns[0].seconds < 5 * BURST_SECONDS else None)
    return [
        statistics.fmean(time for turn, time in zip(turns, times, strict=True) if turn is burst) / burst.count
        for burst in bursts
    ]


def side_by_side(ours: Burst, peer: Burst, seconds: float | None) -> list[float]:
    """Contenders of like speed take turns. Others run alone, since one's power draw would slow the other."""
    slower, faster = sorted((burst.seconds / burst.count for burst in (ours, peer)), reverse=True)
    if slower <= 1.2 * faster:
        return take_turns([ours, peer], seconds or INTERLEAVED_SECONDS)
    return [take_turns([burst], seconds or ALONE_SECONDS)[0] for burst in (ours, peer)]
