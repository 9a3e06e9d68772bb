"""Fresh interpreters, for what is decided once in a process."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
# Where a child process finds `support` and the test modules, whose names are unique.
FOLDERS = [ROOT / "tests", *sorted({path.parent for path in ROOT.glob("tests/**/test_*.py")})]


def run_python(*arguments, timeout=300, **environment):
    """Runs Python in the clone with more environment variables, asserts success, and returns its output."""
    __tracebackhide__ = True
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    rest = environment.pop("PYTHONPATH", os.environ.get("PYTHONPATH"))
    path = os.pathsep.join(filter(None, [*map(str, FOLDERS), rest]))
    finished = subprocess.run(
        [sys.executable, *map(str, arguments)],
        cwd=ROOT,
        env=inherited | {"PYTHONPATH": path} | {name: str(value) for name, value in environment.items()},
        capture_output=True,
        text=True,
        timeout=timeout,
        check=False,
    )
    assert finished.returncode == 0, (
        f"exit status {finished.returncode}\n{finished.stdout}\n{finished.stderr}"
    )
    return finished.stdout
