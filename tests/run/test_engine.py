"""The engine needs no interpreter: engine_check.c multiplies through its one header."""

import fcntl
import os
import runpy
import subprocess
from concurrent.futures import ThreadPoolExecutor

import emulator
import pytest
from support import ROOT

CSRC = ROOT / "csrc"
# Neither Python's headers nor its library are named, so any use of them fails the build.
FLAGS = ["-std=gnu11", "-O1", "-pthread", "-ffp-contract=off", f"-I{CSRC}", *emulator.cuda_includes()]
EVERYWHERE = ["host_arrays", "overlapping", "refused"]
ON_A_GPU = ["streamed", "gpu_arrays", "overlapping_gpu_arrays"]


def build(folder):
    (folder / "embedded.c").write_text(runpy.run_path(str(CSRC / "embed.py"))["embedded_source"]())
    sources = [path for layer in ("cpu", "core", "cuda", "run") for path in (CSRC / layer).rglob("*.c")]
    sources += [folder / "embedded.c", ROOT / "tests/run/engine_check.c"]
    objects = [folder / f"{number}.o" for number in range(len(sources))]

    def compile_one(source, target):
        subprocess.run(["gcc", *FLAGS, "-c", source, "-o", target], check=True)

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(compile_one, sources, objects))
    subprocess.run(["gcc", "-pthread", *objects, "-ldl", "-lm", "-o", folder / "engine_check"], check=True)


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    """Built once, in the folder that xdist's workers share."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "engine"
    folder.mkdir(exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "engine_check").exists():
            build(folder)
    return folder / "engine_check"


def check(program, case, place, variables):
    command = [program, case, place, variables.get("CGEMM_CACHE_DIR", program.parent)]
    finished = subprocess.run(
        command, env=os.environ | variables, capture_output=True, text=True, timeout=120, check=False
    )
    assert finished.returncode == 0, finished.stderr


@pytest.mark.parametrize("case", EVERYWHERE)
def test_on_the_cpu(program, case):
    check(program, case, "cpu", {})


@pytest.mark.parametrize("case", EVERYWHERE + ON_A_GPU)
def test_in_the_emulator(program, case):
    check(program, case, "gpu", emulator.environment(sanitize=False))


@pytest.mark.parametrize("case", EVERYWHERE + ON_A_GPU)
def test_those_results_come_from_the_kernels(program, case):
    with pytest.raises(AssertionError, match=r"\(0, 0\) is \S+, not"):
        check(program, case, "gpu", emulator.environment(sanitize=False) | {"EMULATOR_SKIP_KERNELS": "1"})
