"""A GPU in software, behind the real driver and NVRTC interfaces. See README.md."""

import contextlib
import ctypes
import fcntl
import hashlib
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
CSRC = HERE.parents[1] / "csrc"
GPUS = ["h100", "a100", "rtx4090", "t4"]

COMMON_FLAGS = ["-std=gnu11", "-shared", "-fPIC", "-ffp-contract=off", "-fno-math-errno", "-Wall", "-Wextra"]
# Fibers switch stacks, which a shadow stack and a fortified longjmp would refuse.
LIBRARY_FLAGS = ["-O3", "-g", "-Werror", "-Wno-unused-parameter", "-fcf-protection=none", "-U_FORTIFY_SOURCE"]
KERNEL_FLAGS = ["-O1", "-g1", "-Werror=implicit-function-declaration", "-Wno-psabi"]
SANITIZER_FLAGS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]


def cuda_includes():
    """NVIDIA's wheels come before a system toolkit, as in setup.py."""
    folders = [folder for entry in sys.path for folder in sorted(Path(entry).glob("nvidia/cuda_*/include"))]
    folders.append(Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "include"))
    return [f"-isystem{folder}" for folder in folders]


def _build():
    digest = hashlib.sha256()
    for path in [Path(__file__), *sorted(HERE.rglob("*.[ch]")), *sorted(CSRC.glob("core/narrow_float.h"))]:
        digest.update(path.read_bytes())
    folder = Path(tempfile.gettempdir(), f"cgemm-emulator-{os.getuid()}", digest.hexdigest()[:16])
    folder.parent.mkdir(mode=0o700, exist_ok=True)
    folder.mkdir(exist_ok=True)
    libraries = {
        "libcuda.so.1": [*HERE.glob("driver/*.c"), *HERE.glob("gpu/*.c")],
        "nvrtc.so": [HERE / "nvrtc.c"],
    }
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        for name, sources in libraries.items():
            if not (folder / name).exists():
                flags = [*COMMON_FLAGS, *LIBRARY_FLAGS, f"-I{HERE}", f"-I{CSRC}", *cuda_includes()]
                linking = [f"-Wl,-soname,{name},-Bsymbolic", "-pthread", "-ldl", "-lm"]
                subprocess.run(["gcc", *flags, *sources, *linking, "-o", folder / "draft"], check=True)
                (folder / "draft").rename(folder / name)
    return folder


def environment(gpu="h100", sanitize=True):
    """The variables under which a new process finds the emulated GPU. Builds the emulator if needed."""
    folder = _build()
    kernels = folder / ("sanitized" if sanitize else "plain")
    kernels.mkdir(exist_ok=True)
    flags = [*COMMON_FLAGS, *KERNEL_FLAGS, *SANITIZER_FLAGS * sanitize, f"-I{HERE / 'shadow'}", f"-I{HERE}"]

    def before(name, first):
        return os.pathsep.join(filter(None, [str(first), os.environ.get(name)]))

    variables = {
        "LD_LIBRARY_PATH": before("LD_LIBRARY_PATH", folder),
        "PYTHONPATH": before("PYTHONPATH", f"{HERE / 'startup'}{os.pathsep}{HERE.parent}"),
        "CGEMM_CACHE_DIR": str(kernels / "cache"),
        "EMULATOR_GPU": gpu,
        "EMULATOR_NVRTC": str(folder / "nvrtc.so"),
        "EMULATOR_KERNELS": str(kernels),
        "EMULATOR_COMPILE": shlex.join(["gcc", *flags, "-Wl,--no-as-needed", str(folder / "libcuda.so.1")]),
    }
    if not sanitize:
        return variables
    # The C++ library comes early so that the sanitizer can pass on the exceptions of other extensions.
    preloads = [
        subprocess.check_output(["gcc", f"-print-file-name={name}"], text=True).strip()
        for name in ("libasan.so", "libstdc++.so.6")
    ]
    return variables | {
        "LD_PRELOAD": " ".join(preloads),
        "ASAN_OPTIONS": "detect_leaks=0:detect_stack_use_after_return=0:allocator_may_return_null=1",
        "UBSAN_OPTIONS": "print_stacktrace=1",
        "PYTEST_ADDOPTS": "--capture=sys",  # Else a sanitizer's report would die with the process.
    }


def is_active():
    return "EMULATOR_GPU" in os.environ


def fail(function, *, after=0, times=1, error=2):
    """Makes a driver function, named as in `cuMemAlloc`, return `error` (by default, out of memory)."""
    ctypes.CDLL("libcuda.so.1").emulator_fail(function.encode(), after, times, error)


def use(address):
    """Has some stream use an allocation until the whole device is waited for. A free before that is early."""
    assert ctypes.CDLL("libcuda.so.1").emulator_use(ctypes.c_void_p(address)) == 0


@contextlib.contextmanager
def capture_elsewhere(mode, blocking=False):
    """As if another thread captured a graph meanwhile. Asserts that nothing spoils it."""
    driver = ctypes.CDLL("libcuda.so.1")
    driver.emulator_begin_capture(mode == "global", blocking)
    yield
    assert driver.emulator_end_capture(), "the capture was invalidated"


def destroy_graph():
    """Ends the graph that `EMULATOR_CAPTURING` captures into, which drops what it owns."""
    ctypes.CDLL("libcuda.so.1").emulator_destroy_graph()


def usage():
    """What is held now, and the kernels launched and bytes uploaded so far."""
    names = ["device_bytes", "pinned_bytes", "streams", "events", "launches", "uploaded_bytes"]
    names += ["unused_pool_bytes", "early_frees"]
    return dict(
        zip(names, (ctypes.c_int64 * len(names)).in_dll(ctypes.CDLL("libcuda.so.1"), "usage"), strict=True)
    )
