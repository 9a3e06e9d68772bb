"""The cores that the threads use, under OpenMP's binding, the program's own, and a container's quota."""

import ctypes
import os
import shutil
import subprocess
import threading
from pathlib import Path

import _cgemm
import numpy as np
import pytest
from support.machines import call_emulated, call_in_process

import cgemm

CORES = sorted(os.sched_getaffinity(0))
UNSET = {"CGEMM_NUM_THREADS": "", "OMP_NUM_THREADS": ""}

pytestmark = pytest.mark.skipif(len(CORES) < 2, reason="needs two cores")

# Sends the files of control groups to a folder of the test's.
REDIRECTION = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
static FILE *redirect(const char *path, const char *mode) {
  char moved[8192];
  snprintf(moved, sizeof moved, "%s%s", strstr(path, "/cgroup") ? getenv("GROUPS_ROOT") : "", path);
  return ((FILE *(*)(const char *, const char *))dlsym(RTLD_NEXT, "fopen64"))(moved, mode);
}
FILE *fopen(const char *path, const char *mode) { return redirect(path, mode); }
FILE *fopen64(const char *path, const char *mode) { return redirect(path, mode); }
"""


@pytest.fixture
def container(tmp_path):
    """The environment of a process whose control groups are the files under `tmp_path`."""
    library = tmp_path / "redirection.so"
    command = ["gcc", "-shared", "-fPIC", "-xc", "-", "-ldl", "-o", library]
    subprocess.run(command, input=REDIRECTION, text=True, check=True)
    return UNSET | {"LD_PRELOAD": library, "GROUPS_ROOT": tmp_path}


def multiply():
    cgemm.gemm(np.ones((600, 600)), np.ones((600, 600)), device="cpu")


def assert_cores_are(cores):
    assert _cgemm._report()["threads"] == min(len(cores), 256)
    tasks = Path("/proc/self/task").iterdir()
    masks = [os.sched_getaffinity(int(t.name)) for t in tasks if (t / "comm").read_text() == "cgemm\n"]
    assert bool(masks) == (len(cores) > 1)
    assert all(mask == set(cores) for mask in masks), masks


def bind_by_openmp(library="libgomp.so.1"):
    __import__("torch").ones(10**6).sum() if library == "torch" else ctypes.CDLL(library)
    assert len(os.sched_getaffinity(0)) == 1


def multiply_bound(library):
    bind_by_openmp(library)
    multiply()
    assert_cores_are(CORES)
    assert len(os.sched_getaffinity(0)) == 1


@pytest.mark.parametrize("library", ["libgomp.so.1", "torch"])
def test_openmp_binds_the_caller_alone(library, container):
    if library == "torch":
        pytest.importorskip("torch")
    call_in_process(multiply_bound, library, **container, OMP_PROC_BIND="true")


@pytest.fixture
def llvm_openmp():
    found = sorted(Path("/usr/lib").glob("llvm-*/lib/libomp.so.5"))
    return str(found[-1]) if found else pytest.skip("needs LLVM's OpenMP")


def multiply_beside_unused_runtimes(*paths):
    os.sched_setaffinity(0, CORES[:1])
    first, *_ = [ctypes.CDLL(path) for path in paths]
    multiply()
    os.environ["OMP_NUM_THREADS"] = "7"
    assert first.omp_get_max_threads() == 7


@pytest.mark.parametrize("copy", [None, "libiomp5.so", "libgomp-1234.so"])
@pytest.mark.parametrize("binds", ["false", "true"])
def test_no_runtime_is_started(copy, binds, llvm_openmp, tmp_path):
    copies = [str(shutil.copy(llvm_openmp, tmp_path / copy))] if copy else []
    call_in_process(multiply_beside_unused_runtimes, *copies, llvm_openmp, OMP_PROC_BIND=binds)


def multiply_after_a_parallel_region(path):
    del os.environ["OMP_NUM_THREADS"]
    region = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: None)
    ctypes.CDLL(path).GOMP_parallel(region, None, len(CORES), 0)
    assert len(os.sched_getaffinity(0)) < len(CORES)
    multiply()
    assert_cores_are(CORES)


@pytest.mark.parametrize(
    "binding",
    [{"OMP_PROC_BIND": "true", "OMP_PLACES": "threads"}, {"KMP_AFFINITY": "granularity=fine,compact"}],
)
def test_llvms_openmp_binds_the_caller_alone(binding, llvm_openmp, container):
    call_in_process(multiply_after_a_parallel_region, llvm_openmp, **container, **binding)


def upload_bound():
    bind_by_openmp()
    cgemm.to_device(np.ones(1 << 23))
    assert_cores_are(CORES)


def test_the_threads_that_copy_are_not_bound(container):
    call_emulated(upload_bound, **container, OMP_PROC_BIND="true")


def multiply_confined():
    os.sched_setaffinity(0, CORES[-1:])
    bind_by_openmp()
    multiply()
    assert_cores_are(CORES[-1:])


def multiply_from_a_pinned_thread():
    thread = threading.Thread(target=lambda: (os.sched_setaffinity(0, CORES[:1]), multiply()))
    thread.start()
    thread.join()
    assert_cores_are(CORES)


def multiply_in_a_confined_child():
    multiply()
    if (child := os.fork()) == 0:
        multiply_confined()  # An exception ends the child with status 1.
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize(
    "scenario", [multiply_confined, multiply_from_a_pinned_thread, multiply_in_a_confined_child]
)
def test_the_main_threads_own_choice_stands(scenario, container):
    call_in_process(scenario, **container, OMP_PROC_BIND="true")


def print_threads():
    print(_cgemm._report()["threads"])


VERSION_1 = "5:cpuset:/other\n4:cpu,cpuacct:/docker/job\n0::/\n"


@pytest.mark.parametrize(
    ("groups", "files", "threads"),
    [
        ("0::/\n", {"cpu.max": "100000 100000"}, 1),
        ("0::/\n", {"cpu.max": "20000 100000"}, 1),
        ("0::/\n", {"cpu.max": "150000 100000"}, 2),
        ("0::/\n", {"cpu.max": "max 100000"}, len(CORES)),
        ("0::/pod/job\n", {"pod/job/cpu.max": "max 100000", "pod/cpu.max": "50000 50000"}, 1),
        (VERSION_1, {"cpu/cpu.cfs_quota_us": 100000, "cpu/cpu.cfs_period_us": 100000}, 1),
        (VERSION_1, {"cpu/docker/job/cpu.cfs_quota_us": 900, "cpu/docker/job/cpu.cfs_period_us": 1000}, 1),
        (VERSION_1, {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000}, len(CORES)),
        (VERSION_1, {"cpu/other/cpu.cfs_quota_us": 1000, "cpu/other/cpu.cfs_period_us": 1000}, len(CORES)),
    ],
)
def test_a_quota_bounds_the_threads(groups, files, threads, container, tmp_path):
    files = {f"sys/fs/cgroup/{name}": f"{text}\n" for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert int(call_in_process(print_threads, **container)) == min(threads, 256)
