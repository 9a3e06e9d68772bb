"""`python -m cgemm run` is `python`, but for the products."""

import subprocess
import sys

import pytest

SHOW = """
import sys
print(sys.argv, sys.path, sorted(globals()), __file__, __spec__ and __spec__.name, type(__loader__))
assert sys.modules["__main__"].__dict__ is globals()
"""
SPAWN = """
import multiprocessing
def double(x):
    return 2 * x
if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(pool.map(double, [1, 2]))
"""
THREADS = """
import os
os.environ["OPENBLAS_NUM_THREADS"] = os.environ["MKL_NUM_THREADS"] = "1"
import numpy
numpy.ones((300, 300)) @ numpy.ones((300, 300))
print(len(os.listdir("/proc/self/task")))
"""
FINALIZER = """
import os
class Log:
    def __del__(self):
        print(os.sep)
log = Log()
"""
HOOK = (
    "import sys, traceback\nsys.excepthook = lambda *error: print(traceback.format_exception(*error))\n1 / 0"
)


def python(folder, *arguments):
    done = subprocess.run(
        [sys.executable, *arguments], cwd=folder, capture_output=True, text=True, timeout=120
    )
    return done.returncode, done.stdout, done.stderr


@pytest.mark.parametrize(
    ("source", "arguments"),
    [
        (SHOW, ["tool/job.py", "--report", "-m", "--", "-h"]),
        (SHOW, ["tool/job.py", "--", "x"]),
        (SHOW, ["-m", "tool.job", "--device", "x"]),
        (SHOW, ["tool", "x"]),
        (SPAWN, ["tool/job.py"]),
        (THREADS, ["tool/job.py"]),
        (HOOK, ["tool/job.py"]),
        ("def fail():\n    1 / 0\nfail()", ["tool/job.py"]),
        (FINALIZER + "1 / 0", ["-m", "tool.job"]),
        ("1 +", ["tool/job.py"]),
        (FINALIZER + "raise SystemExit(3)", ["tool/job.py"]),
        ("raise SystemExit('no')", ["tool/job.py"]),
        ("raise KeyboardInterrupt", ["tool/job.py"]),
        ("", ["missing.py"]),
        ("", ["-m", "missing"]),
    ],
)
def test_it_does_as_python_does(tmp_path, source, arguments):
    (tmp_path / "tool").mkdir()
    for name in "job.py", "__main__.py":
        (tmp_path / "tool" / name).write_text(source)
    assert python(tmp_path, "-m", "cgemm", "run", *arguments) == python(tmp_path, *arguments)


def test_the_report_comes_at_exit(tmp_path):
    (tmp_path / "job.py").write_text("import numpy\na = numpy.ones((32, 32), 'int32')\na @ a\nexit(5)")
    status, output, errors = python(tmp_path, "-m", "cgemm", "run", "--report", "--device", "cpu", "job.py")
    assert (status, output) == (5, "")
    assert errors.startswith("cgemm took 1 of 1 products\n")


@pytest.mark.parametrize("first", ["cgemm", "torch"])
def test_numpy_may_load_in_the_middle_of_another_library(tmp_path, first):
    (tmp_path / "torch.py").write_text("import numpy\n__version__ = '2.4.0'")
    (tmp_path / "job.py").write_text(f"import {first}, numpy\na = numpy.ones((32, 32), 'int32')\na @ a")
    status, _, errors = python(tmp_path, "-m", "cgemm", "run", "--report", "job.py")
    assert status == 0 and "cgemm took 1 of 1 products" in errors
    assert ("2.4.0, is too old" in errors) == (first == "torch")


def test_the_site_may_import_cgemm_first(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("from cgemm import gemm")
    (tmp_path / "job.py").write_text("import numpy\na = numpy.ones((32, 32), 'int32')\na @ a")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    status, _, errors = python(tmp_path, "-m", "cgemm", "run", "--report", "job.py")
    assert status == 0 and errors.startswith("cgemm took 1 of 1 products")


def test_a_program_runs_where_cgemm_cannot_load(tmp_path):
    (tmp_path / "job.py").write_text("import sys\nsys.modules['_cgemm'] = None\nimport numpy\nprint('done')")
    status, output, errors = python(tmp_path, "-m", "cgemm", "run", "job.py")
    assert (status, output) == (0, "done\n")
    assert errors.count("RuntimeWarning: cgemm cannot accelerate this program") == 1
