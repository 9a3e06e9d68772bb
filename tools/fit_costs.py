"""Fits the constants in csrc/cuda/plan/cost/costs.c to sweeps made on an H100, and rewrites them there.

    python -m cgemm bench --group random --seed 1 --candidates 2 --seconds 0.002 --csv sweep.csv
    python tools/fit_costs.py sweep.csv

A sweep that is named twice counts twice. It needs SciPy and gcc.
"""

import csv
import ctypes
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.optimize import least_squares

from cgemm._bench.cases import PRECISIONS, Case

ROOT = Path(__file__).resolve().parents[1]
PLAN = ROOT / "csrc/cuda/plan"
INITIALIZER = re.compile(r"(?<=Costs costs = \{).*?(?=\n\};)", re.DOTALL)
NUMBER = re.compile(r"(?<![\w.])\d[\d.]*(?:e[-+]?\d+)?")

# Choosing well matters most, so some of the error that a case's kernels share is forgiven.
SHARED_ERROR_FORGIVEN = 0.4
SHARPNESS = 30
LOSS_WEIGHT = 5
# Keeps constants that the sweeps hardly touch near their old values.
INERTIA = 1
# `mma.sync` never fills an H100's tensor cores, so its sweeps say little about their efficiency. On GPUs
# with smaller ones it decides between the units, and must not drift.
HELD = re.compile(r"\.portable = \{\.efficiency = \{[^,]*(,[^}]*)")
HELD_INERTIA = 31


def build_planner(folder: Path) -> ctypes.CDLL:
    """The planner alone, with `costs` made writable."""
    (folder / "cuda/plan/cost").mkdir(parents=True)
    for name in "costs.h", "costs.c":
        (folder / "cuda/plan/cost" / name).write_text(
            (PLAN / "cost" / name).read_text().replace("const Costs", "Costs")
        )
    sources = [path for path in PLAN.rglob("*.c") if path.name != "costs.c"]
    sources += [folder / "cuda/plan/cost/costs.c", ROOT / "tools/weigh.c", *ROOT.glob("csrc/core/*.c")]
    includes = [f"-I{path}" for path in (folder, ROOT / "csrc")]
    subprocess.run(
        ["gcc", "-O2", "-shared", "-fPIC", *includes, *sources, "-lm", "-o", folder / "planner.so"],
        check=True,
    )
    planner = ctypes.CDLL(str(folder / "planner.so"), os.RTLD_LAZY)
    planner.sample_of.restype = ctypes.c_void_p
    return planner


def read_samples(planner: ctypes.CDLL, paths: list[str]) -> Iterator[tuple[int, Case, float]]:
    for number, path in enumerate(paths):
        for row in csv.DictReader(Path(path).read_text().splitlines()):
            case = Case.parse(row)
            sample = planner.sample_of(
                *(
                    case.operand_type.encode(),
                    case.result_type.encode(),
                    PRECISIONS.index(case.precision or ""),
                ),
                (ctypes.c_int64 * 4)(case.batch, case.m, case.n, case.k),
                *(case.layout.encode(), row["kernel"].encode()),
            )
            if sample and row["status"] == "ok" and not case.epilogue:
                yield sample, replace(case, group=f"{case.group} {number}"), float(row["cgemm_us"]) / 1e6


def main(paths: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        planner = build_planner(Path(folder))
    samples, cases, seconds = zip(*read_samples(planner, paths), strict=True)
    measured, handles = np.array(seconds), (ctypes.c_void_p * len(samples))(*samples)
    numbers: dict[Case, int] = {}
    group = np.array([numbers.setdefault(case, len(numbers)) for case in cases])
    members = [np.flatnonzero(group == number) for number in numbers.values()]
    best = np.array([measured[indices].min() for indices in members])
    weights = best[group] / measured

    # The initializer lists every field, in order, and each is a double.
    source = (PLAN / "cost/costs.c").read_text()
    (initializer,) = INITIALIZER.findall(source)
    count = ctypes.c_int.in_dll(planner, "cost_count").value
    places = [number.start() for number in NUMBER.finditer(initializer)]
    if len(places) != count:
        sys.exit(f"costs.c must give all {count} numbers of costs.h")
    constants = np.ctypeslib.as_array((ctypes.c_double * count).in_dll(planner, "costs"))
    old = constants.copy()
    (held,) = HELD.finditer(initializer)
    inertia = np.where([place in range(*held.span(1)) for place in places], HELD_INERTIA, INERTIA)

    def estimates(changes: np.ndarray) -> np.ndarray:
        constants[:] = old * np.exp(changes)
        estimated = np.empty(len(samples))
        planner.weigh(ctypes.c_void_p(estimated.ctypes.data), handles, len(samples))
        return estimated

    def residuals(changes: np.ndarray) -> np.ndarray:
        errors = np.log(estimates(changes) / measured)
        shared = np.bincount(group, errors * weights) / np.bincount(group, weights)
        # What each case would lose by a random choice among the kernels that seem nearly the best.
        odds = (np.exp(errors) * measured / best[group]) ** -SHARPNESS
        losses = np.bincount(group, odds * np.log(measured / best[group])) / np.bincount(group, odds)
        misfits = weights * (errors - SHARED_ERROR_FORGIVEN * shared[group])
        return np.concatenate([misfits, LOSS_WEIGHT * losses, inertia * changes])

    fitted = least_squares(residuals, np.zeros(len(old)), max_nfev=20).x
    for label, changes in ("before", 0 * fitted), ("after", fitted):
        estimated = estimates(changes)
        chosen = np.array([measured[indices[estimated[indices].argmin()]] for indices in members])
        error, loss = np.median(abs(estimated / measured - 1)), np.exp(np.log(chosen / best).mean()) - 1
        print(f"{label}: median error {error:.1%}; the choice is {loss:.1%} slower than the best")
    values = iter(constants)
    (PLAN / "cost/costs.c").write_text(
        source.replace(initializer, NUMBER.sub(lambda _: f"{next(values):.3g}", initializer))
    )


if __name__ == "__main__":
    main(sys.argv[1:])
