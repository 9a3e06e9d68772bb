"""The libraries' own tests, with every product forced through cgemm. `--thorough` runs the long ones too."""

import os
import re
import subprocess
import sys

import pytest

# Modules, and what to choose among their tests. Two of NumPy's need over 10 GB.
SUITES = {
    "numpy": (
        "_core.tests.test_multiarray _core.tests.test_numeric _core.tests.test_einsum",
        "(matmul or dot or einsum or inner) and not huge and not big_stride",
    ),
    "scipy": ("linalg.tests.test_blas linalg.tests.test_fblas linalg.tests.test_cython_blas", ""),
    "sklearn": (
        "metrics.tests.test_pairwise decomposition.tests.test_pca linear_model.tests.test_base",
        "euclidean_distances or cosine or rbf or whitening or explained_variance or linear_regression",
    ),
}
LONG_SUITES = SUITES | {"sklearn": ("metrics.tests.test_pairwise decomposition linear_model", "")}


@pytest.mark.parametrize("library", SUITES)
def test_its_own_tests_pass(library, tmp_path, request):
    pytest.importorskip(library)
    modules, choice = (LONG_SUITES if request.config.getoption("thorough") else SUITES)[library]
    suite = [*(f"{library}.{module}" for module in modules.split()), "-k", choice]
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    done = subprocess.run(
        [sys.executable, "-m", "cgemm", "run", "--report", "-m", "pytest", "-q", "--pyargs", *suite],
        cwd=tmp_path,
        env=inherited | {"CGEMM_ACCELERATE_ALL": "cpu", "OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-5000:] + done.stderr[:1000]
    assert re.search(r"cgemm took [1-9]", done.stderr) and "cgemm failed" not in done.stderr
    assert "cannot accelerate" not in done.stderr
