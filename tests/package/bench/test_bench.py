"""The benchmark: its cases, its verdict on results, and its command line."""

import contextlib
import csv
import dataclasses
import os
import time
import types

import numpy as np
import pytest
from support import run_python

from cgemm._bench import measure, peers
from cgemm._bench.arrays import NumPyArrays, TorchArrays, make_products
from cgemm._bench.cases import (
    DRAWN,
    RESULT_TYPES,
    SCOREBOARD,
    Case,
    random_cases,
    random_cpu_cases,
    read_cases,
)
from cgemm._bench.real_data import KINDS
from cgemm._bench.verify import Verifier
from cgemm._bench.worker import Worker, WorkerError


def bench(*arguments):
    return run_python("-m", "cgemm", "bench", "--seconds", 0.002, *arguments)


def test_random_cases_repeat_and_cover_the_range():
    cases = random_cases(200, 0)
    assert cases == random_cases(200, 0) != random_cases(200, 1)
    sizes = np.array([(case.m, case.n, case.k) for case in cases])
    assert sizes.min() == 1 and 10_000 < sizes.max() <= 16384
    assert not (sizes[1::2] % 8).any()
    assert len({(case.dtype, case.layout) for case in cases}) == 12
    on_cpu = random_cpu_cases(100, 0)
    assert {case.group for case in on_cpu} == {"cpu"}
    assert len({(case.dtype, case.layout) for case in on_cpu}) == 8


@pytest.mark.parametrize("group", DRAWN)
def test_drawn_groups_follow_their_seed(group):
    draw, size = DRAWN[group]
    assert len(set(draw(size, 0))) > size // 2 and draw(size, 0) == draw(size, 0) != draw(size, 1)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("kind", KINDS)
def test_real_data_is_alike_in_both_libraries_and_verifies(kind, dtype):
    torch = pytest.importorskip("torch")
    case = Case("cpu", dtype, 1, 300, 40, 300, "nn", data=kind)
    trial = measure.HostTrial(case, 0.001, NumPyArrays())
    assert trial.measure(None).right
    (normal,) = make_products(case, 1, NumPyArrays().draw, np.empty)
    assert not np.allclose(normal.stored[0], trial.checked.stored[0])
    KINDS[kind](*map(torch.from_numpy, normal.operands()))
    for theirs, ours in zip(normal.stored, trial.checked.stored, strict=True):
        np.testing.assert_allclose(theirs, ours, rtol=1e-4, atol=1e-36)


@pytest.mark.parametrize("dtype", ["bfloat16", "int8"])
def test_pytorch_is_a_peer_on_the_cpu(dtype):
    pytest.importorskip("torch")
    ours, peer = measure.compare(Case("cpu", dtype, 1, 24, 16, 40, "nt", peer="torch"), None, 0.002, False)
    assert ours.right and peer.name == "torch" and peer.error <= 2 * ours.error


@pytest.mark.parametrize("dtype", RESULT_TYPES)
@pytest.mark.parametrize(("batch", "m", "n", "k"), [(1, 200, 200, 300), (3, 50, 1, 1)])
def test_one_wrong_element_fails_the_check(dtype, batch, m, n, k):
    case, arrays = Case("sweep", dtype, batch, m, n, k, "tn"), NumPyArrays()
    (product,) = make_products(case, 1, arrays.draw, arrays.empty)
    verifier = Verifier(arrays, product)
    a, b = (operand.astype(verifier.wide) for operand in product.operands())
    result = (a @ b).astype(case.result_type)
    assert verifier.check(result)[0]
    result.flat[77] = ~result.flat[77] if case.is_integer else 100
    assert not verifier.check(result)[0]


def test_float32_at_the_accuracy_of_tf32_fails_the_check():
    case, arrays = Case("sweep", "float32", 1, 64, 64, 8192, "nn"), NumPyArrays()
    (product,) = make_products(case, 1, arrays.draw, arrays.empty)
    a, b = product.operands()
    right, error = Verifier(arrays, product).check(a.astype(np.float16).astype(np.float32) @ b)
    assert not right and 1e-4 < error < 4e-4


def test_a_sweep_is_saved_and_plotted(tmp_path):
    table, picture = tmp_path / "results.csv", tmp_path / "results.png"
    sweep = ["--group", "cpu", "--m", 24, "--k", 8, 40, "--dtype", "float64", "--layout", "nt", "gram"]
    printed = bench(*sweep, "--candidates", "--csv", table)
    with table.open() as file:
        rows = list(csv.DictReader(file))
    assert len({(row["k"], row["layout"]) for row in rows}) == 4 < len(rows)
    assert all(row["status"] == "ok" and row["peer"] == "numpy" and float(row["ratio"]) > 0 for row in rows)
    assert "geometric mean" in printed
    assert bench("--load", table, "--plot", picture).splitlines()[-5:] == printed.splitlines()[-5:]
    assert picture.read_bytes().startswith(b"\x89PNG")


def test_a_hang_or_a_crash_costs_one_call():
    worker = Worker(threads=1)
    try:
        with pytest.raises(WorkerError, match="died with status 3"):
            worker.call(60, os._exit, 3)
        with pytest.raises(WorkerError, match="no answer"):
            worker.call(0.01, time.sleep, 60)
        assert worker.call(60, os.getenv, "CGEMM_NUM_THREADS") == "1"
    finally:
        worker.stop()


@pytest.mark.gpu
def test_a_sweep_on_the_gpu():
    printed = bench(
        "--group", "shapes", "call", "host", "--m", 150, "--n", 136, "--k", 144, "--dtype", "bfloat16"
    )
    assert printed.count("150x136x144") == 3


class CudaOnTheHost:
    """What the benchmark uses of torch.cuda. Capturing runs the calls, and replaying only takes time."""

    class Event:
        def __init__(self, enable_timing):
            self.synchronize = lambda: None

        def record(self):
            self.time = time.perf_counter()

        def elapsed_time(self, stop):
            return 1e3 * (stop.time - self.time)

    def __init__(self):
        self.Stream = lambda: types.SimpleNamespace(device=0)
        self.stream = contextlib.nullcontext
        self.synchronize = self.current_device = self.memory_reserved = lambda: 0
        self.get_device_properties = lambda _: types.SimpleNamespace(L2_cache_size=20_000, total_memory=1)
        self.CUDAGraph = lambda: types.SimpleNamespace(
            capture_begin=self.synchronize, capture_end=self.synchronize, replay=lambda: time.sleep(1e-4)
        )


def test_every_kind_of_scoreboard_case_with_pytorch_on_the_host(monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.setattr(peers, "library", lambda name: torch if name == "torch" else None)
    cases = [case for case in read_cases(SCOREBOARD) if case.group not in ("host", "cpu", "call")]
    for case in {
        dataclasses.replace(case, batch=min(case.batch, 3), m=48, n=48, k=32, target=None) for case in cases
    }:
        arrays = TorchArrays(torch, "cpu")
        trial = measure.GraphTrial(case, 0.001, arrays, CudaOnTheHost())
        ours, peer = trial.compare(None, peer_once=False)
        assert ours.right and ours.seconds > 0, case
        assert (
            case.peer == "cupy" or "float8" in case.dtype or (peer.name == case.peer and peer.seconds > 0)
        ), case


@pytest.mark.parametrize(("wrong_round", "expected"), [(None, (2, 8)), (1, (1, 9))])
def test_rounds_report_the_median_ratio_or_a_wrong_result(monkeypatch, wrong_round, expected):
    ours, peers = enumerate([5, 1, 2]), iter([5, 9, 8])

    def read_ours(*_):
        index, seconds = next(ours)
        return measure.Reading("", seconds, right=index != wrong_round)

    monkeypatch.setattr(measure.HostTrial, "measure", read_ours)
    monkeypatch.setattr(measure.HostTrial, "measure_peers", lambda _: [measure.Reading("", next(peers))])
    readings = measure.compare(Case("cpu", "float32", 1, 4, 4, 4, "nn"), None, None, False, rounds=3)
    assert tuple(reading.seconds for reading in readings) == expected
