"""The tool that fits the cost model, on made-up timings and a copy of the sources."""

import csv
import dataclasses
import re
import shutil

import _cgemm
import pytest
from support import ROOT, run_python
from support.hardware import HARDWARE

from cgemm._bench.arrays import make_products
from cgemm._bench.cases import random_cases
from cgemm._bench.plans import placeholder

SLOWER_LAUNCH_SECONDS = 2e-6


def sweep():
    """Of a GPU that is as the model has it, but that takes longer to launch a kernel."""
    for case in random_cases(60, 1):
        (product,) = make_products(case, 1, placeholder, placeholder)
        arguments = HARDWARE["h100"], *product.operands()
        for kernel, seconds in _cgemm._plan(*arguments, out=product.out)["candidates"][:6]:
            launches = len(_cgemm._plan(*arguments, out=product.out, kernel=kernel)["steps"])
            microseconds = 1e6 * (seconds + launches * SLOWER_LAUNCH_SECONDS)
            yield dataclasses.asdict(case) | {"kernel": kernel, "status": "ok", "cgemm_us": microseconds}


def launch_seconds(root):
    source = (root / "csrc/cuda/plan/cost/costs.c").read_text()
    return float(re.search(r"\.launch_seconds = (.*),", source)[1])


def test_it_finds_the_constant_that_is_wrong(tmp_path):
    pytest.importorskip("scipy")
    for folder in "csrc", "tools":
        shutil.copytree(ROOT / folder, tmp_path / folder)
    rows = list(sweep())
    with (tmp_path / "sweep.csv").open("w") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    printed = run_python(tmp_path / "tools/fit_costs.py", tmp_path / "sweep.csv")
    before, after = map(float, re.findall(r"median error ([\d.]+)%", printed))
    assert before > 15 and after < 3
    assert launch_seconds(tmp_path) - launch_seconds(ROOT) == pytest.approx(SLOWER_LAUNCH_SECONDS, rel=0.3)
