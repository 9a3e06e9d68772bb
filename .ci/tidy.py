"""Runs clang-tidy on every C file, and on the kernels, as C, with the emulator's instructions."""

import os
import subprocess
import sys
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[1]
sys.path[:0] = [str(ROOT / "tests"), str(ROOT / "tests/kernels")]

import emulator  # noqa: E402
from support.hardware import HARDWARE  # noqa: E402
from test_compilation import kernels_of, one_for_each_choice_of_parts  # noqa: E402

SYSTEM = [
    f"-isystem{np.get_include()}",
    f"-isystem{sysconfig.get_path('include')}",
    *emulator.cuda_includes(),
]
FLAGS = ["-std=gnu11", "-w", "-Itests/emulator/shadow", "-Itests/emulator", "-Icsrc", *SYSTEM]


def kernel_sources(folder: Path) -> list[Path]:
    """One specialisation of each family for each choice of parts."""
    sources = {}
    for model in ("h100", "a100", "t4"):
        kernels = kernels_of(HARDWARE[model], thorough=False)
        for parts, (name, definitions) in one_for_each_choice_of_parts(kernels).items():
            (source,) = ROOT.glob(f"csrc/kernels/*/{name}.cu")
            text = f'#include "gpu/prelude.h"\n// NOLINTBEGIN\n{definitions}\n// NOLINTEND\n'
            sources.setdefault(folder / f"{parts}.c", f'{text}#include "{source}"  // NOLINT\n')
    for path, text in sources.items():
        path.write_text(text)
    return list(sources)


def tidy(path: Path) -> bool:
    command = ["clang-tidy", "--quiet", "--config-file=.clang-tidy", str(path), "--", *FLAGS]
    finished = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    if finished.returncode:
        print(finished.stdout or finished.stderr, flush=True)
    return finished.returncode == 0


with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
    everything = [*ROOT.glob("csrc/**/*.c"), *ROOT.glob("tests/**/*.c"), *kernel_sources(Path(folder))]
    sys.exit(not all(list(pool.map(tidy, [Path(name).resolve() for name in sys.argv[1:]] or everything))))
