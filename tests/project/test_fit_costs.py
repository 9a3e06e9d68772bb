"""The cost model against the timings in the repository, and the tool that fits it."""

import re
import shutil

import pytest
from support import ROOT, run_python

SUMMARY = r"median error ([\d.]+)%; the choice is ([\d.]+)% slower"


def test_the_constants_fit_the_timings_and_a_wrong_one_is_found(tmp_path):
    pytest.importorskip("scipy")
    for folder in "csrc", "tools":
        shutil.copytree(ROOT / folder, tmp_path / folder)
    costs, timings = tmp_path / "csrc/cuda/plan/cost/costs.c", tmp_path / "tools/timings.txt"

    def fit(*options):
        printed = run_python(tmp_path / "tools/fit_costs.py", *options)
        return [tuple(map(float, figures)) for figures in re.findall(SUMMARY, printed)]

    def launch_seconds():
        return re.search(r"(?<=\.launch_seconds = ).*(?=,)", costs.read_text())[0]

    lines = timings.read_text().splitlines()
    timings.write_text("\n".join(lines[::2]))
    ((error, loss),) = fit("--check")
    assert error < 7 and loss < 2

    right = launch_seconds()
    costs.write_text(costs.read_text().replace(f".launch_seconds = {right}", ".launch_seconds = 4e-06"))
    timings.write_text("\n".join(lines[::16]))
    before, after = fit()
    assert before[0] > 10 and after[0] < 7
    assert 4e-6 - float(launch_seconds()) == pytest.approx(4e-6 - float(right), rel=0.3)
