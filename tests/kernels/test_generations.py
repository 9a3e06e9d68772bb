"""The small GPU cases again: as older generations on a real GPU, and on emulated GPUs where there is none."""

import os

import emulator
import pytest
from support import run_python, why_no_gpu

CPUS = len(os.sched_getaffinity(0))
# Older generations differ only in their main loops.
SCHEMES = ["tests/kernels/test_residues.py", "tests/kernels/test_slices.py"]
REDUCTIONS = "tests/package/epilogue/test_reductions.py"
REDUCING = "tests/kernels/test_reducing.py::test_a_multiply_that_reduces"
MAIN_LOOPS = [
    "tests/core/test_products.py",
    *SCHEMES,
    "-k",
    "each_family or strides_of_every_argument or whole_numbers_are_exact or unwrapped_sum",
]


def run_small_cases(selection, workers, **environment):
    options = ["-m", "gpu and small", "--require-gpu", "-q", "-n", workers, "-p", "no:cacheprovider"]
    run_python("-m", "pytest", *selection, *options, timeout=1200, **environment)


@pytest.mark.gpu
@pytest.mark.parametrize("generation", [75, 80, 89])
def test_as_an_older_generation(generation):
    run_small_cases(MAIN_LOOPS, min(CPUS, 5), CGEMM_GPU_ARCH=generation)


@pytest.mark.gpu
@pytest.mark.parametrize("generation", [75, 80])
def test_reducing_as_an_older_generation(generation):
    run_small_cases([REDUCING], min(CPUS, 5), CGEMM_GPU_ARCH=generation)


@pytest.mark.parametrize("model", ["h100", "a100", "t4"])
def test_on_an_emulated_gpu(model):
    if not why_no_gpu():
        pytest.skip("the GPU cases run on the GPU that is present")
    everything = [
        "tests/core/test_products.py",
        "tests/kernels/test_main_loops.py",
        "tests/core/test_known_faults.py",
        "tests/cuda/test_stand_ins.py",
        *SCHEMES,
    ]
    everything += [
        f"{REDUCTIONS}::test_every_reduction_in_panels[{case}]" for case in ("gpu-1", "streamed-1")
    ]
    everything += [f"{REDUCING}[mixed]"]
    everything += ["tests/core/test_groups.py", "tests/package/quantized", "tests/kernels/test_tails.py"]
    selection = everything if model == "h100" else MAIN_LOOPS
    run_small_cases(selection, min(CPUS, 8), **emulator.environment(model))
