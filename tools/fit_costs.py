"""Fits the constants in csrc/cuda/plan/cost/costs.c to tools/timings.txt, and rewrites them there.
It starts from the guesses beside them, so the same timings always give the same constants.

    python tools/fit_costs.py           # After time_kernels.py, or a change to the model.
    python tools/fit_costs.py --check   # Only says how well they fit.

It needs SciPy and gcc.
"""

import argparse
import ctypes
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from scipy.optimize import least_squares
from timings import TIMINGS, parse_line

from cgemm._bench.cases import PRECISIONS, SCOREBOARD, read_cases

ROOT = Path(__file__).resolve().parents[1]
PLAN = ROOT / "csrc/cuda/plan"
COSTS = PLAN / "cost/costs.c"
CONSTANT = re.compile(r"(?P<name>\w+) = [\d.e+-]+(?P<rest>\}?, +// From (?P<guess>[\d.e+-]+)\.)")

# Choosing well matters most, and the clock drifts from case to case. So some of the error that a case's
# kernels share is forgiven.
SHARED_ERROR_FORGIVEN = 0.6
SHARPNESS = 40
LOSS_WEIGHT = 5
WORST_LOSS = 0.15  # What the model cannot explain must not bend the rest.
SCOREBOARD_WEIGHT = 8  # On the loss: its round sizes are what users run most.
# Keeps constants that the timings hardly touch near their guesses.
INERTIA = 2
# `mma.sync` never fills an H100's tensor cores, so its timings say little about their efficiency. On GPUs
# with smaller ones it decides between the units, and must not drift.
HELD = "warp_efficiency"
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
        ["gcc", "-O1", "-shared", "-fPIC", *includes, *sources, "-lm", "-o", folder / "planner.so"],
        check=True,
    )
    planner = ctypes.CDLL(str(folder / "planner.so"), os.RTLD_LAZY)
    planner.sample_of.restype = ctypes.c_void_p
    return planner


class Samples:
    """The timings of those kernels that the planner still offers, and its estimates of them."""

    def __init__(self, planner: ctypes.CDLL, lines: list[str]) -> None:
        self.planner = planner
        count = ctypes.c_int.in_dll(planner, "cost_count").value
        self.constants = np.ctypeslib.as_array((ctypes.c_double * count).in_dll(planner, "costs"))
        rows, timed = [], list(map(parse_line, lines))
        for number, (gpu, case, microseconds) in enumerate(timed):
            for kernel, time in microseconds.items():
                if handle := planner.sample_of(
                    *(text.encode() for text in (gpu, case.operand_type, case.result_type)),
                    PRECISIONS.index(case.precision or ""),
                    (ctypes.c_int64 * 4)(case.batch, case.m, case.n, case.k),
                    *(case.layout.encode(), kernel.encode()),
                ):
                    rows.append((handle, number, kernel, time / 1e6))
        handles, self.lines, self.kernels, seconds = zip(*rows, strict=True)
        self.handles, self.measured = (ctypes.c_void_p * len(handles))(*handles), np.array(seconds)
        _, self.starts, self.case = np.unique(self.lines, return_index=True, return_inverse=True)
        self.slowness = self.measured / np.minimum.reduceat(self.measured, self.starts)[self.case]
        scoreboard = {(case.dtype, case.shape, case.layout) for case in read_cases(SCOREBOARD)}
        cases = [timed[self.lines[start]][1] for start in self.starts]
        listed = [(case.dtype, case.shape, case.layout) in scoreboard for case in cases]
        self.loss_weights = LOSS_WEIGHT * np.where(listed, SCOREBOARD_WEIGHT, 1.0)

    def estimates(self) -> np.ndarray:
        estimated = np.empty(len(self.measured))
        self.planner.weigh(ctypes.c_void_p(estimated.ctypes.data), self.handles, len(estimated))
        return estimated

    def mean(self, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.bincount(self.case, values * weights) / np.bincount(self.case, weights)

    def residuals(self, with_losses: bool) -> np.ndarray:
        errors, weights = np.log(self.estimates() / self.measured), self.slowness**-2
        shared = self.mean(errors, weights)[self.case]
        # What each case would lose by a random choice among the kernels that seem nearly the best.
        seeming = errors + np.log(self.slowness)
        odds = np.exp(SHARPNESS * (np.minimum.reduceat(seeming, self.starts)[self.case] - seeming))
        losses = self.mean(np.log(self.slowness), odds)
        losses = np.tanh(losses / WORST_LOSS) * WORST_LOSS
        misfits = weights * (errors - SHARED_ERROR_FORGIVEN * shared)
        return np.concatenate([misfits, with_losses * self.loss_weights * losses])

    def chosen(self) -> np.ndarray:
        return np.lexsort((self.estimates(), self.case))[self.starts]

    def summary(self) -> str:
        error = np.median(abs(self.estimates() / self.measured - 1))
        loss = np.exp(np.log(self.slowness[self.chosen()]).mean()) - 1
        return f"median error {error:.1%}; the choice is {loss:.1%} slower than the best"


def fit(samples: Samples, rounds: int) -> None:
    # The initializer lists every field, in order, and each is a double.
    source = COSTS.read_text()
    constants = list(CONSTANT.finditer(source))
    if len(constants) != len(samples.constants):
        sys.exit(f"costs.c must give all {len(samples.constants)} numbers of costs.h, each with its guess")
    guesses = np.array([float(constant["guess"]) for constant in constants])
    inertia = np.array([HELD_INERTIA if constant["name"] == HELD else INERTIA for constant in constants])

    def residuals(changes: np.ndarray, with_losses: bool) -> np.ndarray:
        samples.constants[:] = guesses * np.exp(changes)
        return np.concatenate([samples.residuals(with_losses), inertia * changes])

    changes = np.zeros(len(guesses))
    for with_losses in False, True:  # Choices give no slope until the estimates are near.
        changes = least_squares(residuals, changes, max_nfev=rounds, args=[with_losses]).x
    samples.constants[:] = [float(f"{value:.3g}") for value in guesses * np.exp(changes)]
    values = iter(samples.constants)
    COSTS.write_text(CONSTANT.sub(lambda old: f"{old['name']} = {next(values):.3g}{old['rest']}", source))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--check", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        samples = Samples(build_planner(Path(folder)), TIMINGS.read_text().splitlines())
    print(f"{len(samples.measured)} timings of {len(samples.starts)} cases: {samples.summary()}")
    if not options.check:
        fit(samples, rounds=6)
        print(f"fitted: {samples.summary()}")


if __name__ == "__main__":
    main()
