"""Every kernel family compiles for every generation with NVRTC 12 and 13, and tuned kernels do not spill."""

import functools
import os
import re
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import distributions, files
from pathlib import Path

import _cgemm
import emulator
import numpy as np
import pytest
from support import ROOT, why_no_gpu
from support.hardware import HARDWARE
from support.stand_ins import only_stand_ins

import cgemm
from cgemm._machine import locate

FAMILIES = {path.stem for path in ROOT.glob("csrc/kernels/*/*.cu")}

# Type, M, N, K, whether b is transposed, and options. The planner's choice for each is a tuned kernel.
PRODUCTS = [
    ("bfloat16", 4096, 4096, 4096, False, {}),
    ("float16", 4096, 4096, 4096, True, {"c": np.zeros(4096, np.float16), "epilogue": "gelu"}),
    ("float16", 128, 128, 262144, False, {}),
    ("float16", 4095, 4097, 4093, False, {}),
    ("int8", 4096, 4096, 4096, True, {"out_dtype": "int32"}),
    ("float8_e4m3fn", 4096, 4096, 4096, True, {"out_dtype": "bfloat16"}),
    ("float32", 4096, 4096, 4096, False, {}),
    ("float32", 4096, 4096, 4096, False, {"precision": "native"}),
    ("float32", 4096, 4096, 4096, True, {"precision": "tf32"}),
    ("float64", 8192, 8192, 8192, False, {}),
    ("float64", 1024, 1024, 1024, False, {"precision": "native"}),
    ("complex128", 2048, 2048, 2048, False, {"precision": "native"}),
    ("int32", 2048, 2048, 2048, False, {}),
    ("int8", 2008, 2872, 4096, True, {}),
    ("float32", 1, 1, 32768, False, {}),
    ("float32", 1, 20, 1 << 20, False, {}),
    ("float32", 1 << 20, 1, 20, False, {}),
    ("float32", 65536, 4, 4, False, {}),
    ("float64", 3001, 2003, 1, True, {}),
    ("bfloat16", 1000, 1000, 1000, False, {}),
    ("bfloat16", 1000, 1000, 1000, False, {"epilogue": lambda d: (cgemm.topk(d, 10), cgemm.logsumexp(d))}),
    ("float16", 8192, 65536, 384, True, {"epilogue": lambda d: (cgemm.topk(d, 10), d.argmin(1))}),
    ("float16", 16, 1 << 20, 384, True, {"epilogue": lambda d: cgemm.topk(d, 1000)}),
    ("float32", 65536, 1024, 128, True, {"epilogue": lambda d: d.argmin(1)}),
    ("float32", 16384, 16384, 32, True, {"epilogue": lambda d: np.exp(d).sum(1)}),
]


def composite_kernels(hardware):
    """Those of quantised arrays and of groups, none of which is tuned."""
    x, sizes = np.empty((4096, 512), "bfloat16"), [512] * 8
    w = cgemm.Quantized(
        np.empty((8, 256, 256), "uint8"), np.empty((8, 256, 4), "float16"), format="int4", block=(1, 128)
    )
    singles = x.astype("float32")
    calls = [(singles[:32], w.mT), (singles, w.mT), (x.T, x)]
    steps = [step for call in calls for step in _cgemm._plan(hardware, *call, group_sizes=sizes)["steps"]]
    rounding = (
        f"#define GENERATION 90\n#define FORMAT 0\n#define X_FORM {_cgemm._type_names.index('bfloat16')}\n"
    )
    steps.append({"name": "quantize", "definitions": rounding})
    runs = rounding.replace("FORMAT 0", "FORMAT 2") + "#define VALUES_FORM 1\n#define HELD 1\n"
    steps.append({"name": "quantize_runs", "definitions": runs})
    return {(step["name"], step["definitions"]): (f"{step['name']} for groups", False) for step in steps}


def grouped_kernels(hardware):
    """Hopper's tuned ones for groups of rows, and for block-scaled float8."""
    x, w = np.empty((32768, 512), "bfloat16"), np.empty((8, 512, 512), "bfloat16")
    codes, scales = np.empty((4096, 4096), "float8_e4m3fn"), np.empty((4096, 32), "float32")
    a, b = (cgemm.Quantized(codes, scales[::p], format="float8_e4m3fn", block=(p, 128)) for p in (1, 128))
    plans = {
        "groups": _cgemm._plan(hardware, x, w.mT, group_sizes=[1] * 8, kernel="hopper_half_128x256_ragged"),
        "block scales": _cgemm._plan(hardware, a, b.T, out_dtype="bfloat16"),
    }
    return {
        (step["name"], step["definitions"]): (f"{step['name']} for {purpose}", True)
        for purpose, plan in plans.items()
        for step in plan["steps"]
    }


def coded_kernels(hardware):
    """The tuned ones for quantised weights, and their stand-ins."""
    codes, scales = np.empty((14336, 2048), "uint8"), np.empty((14336, 32), "float32")
    w, kernels = cgemm.Quantized(codes, scales, format="int4", block=(1, 128)), {}
    for rows in (16, 64, 256, 4096) if hardware is HARDWARE["h100"] else (4096,):
        x, bias = np.empty((rows, 4096), "float16"), np.empty(14336, "float16") if rows in (16, 256) else None
        steps = _cgemm._plan(hardware, x, w.T, c=bias)["steps"]
        with only_stand_ins():
            steps += _cgemm._plan(hardware, x, w.T)["steps"][:1]
        kernels |= {(step["name"], step["definitions"]): (f"int4 by {rows} rows", True) for step in steps}
    return kernels


def kernels_of(hardware, thorough):
    """Each specialisation, with the product and the kernel that it serves, and whether it is tuned."""
    kernels = composite_kernels(hardware) | grouped_kernels(hardware) if hardware is HARDWARE["h100"] else {}
    for dtype, m, n, k, transposed, options in PRODUCTS:
        a, b = np.empty((m, k), dtype), np.empty((n, k), dtype).T if transposed else np.empty((k, n), dtype)
        candidates = _cgemm._plan(hardware, a, b, **options)["candidates"]
        for kernel, seconds in candidates if thorough else candidates[:1]:
            for step in _cgemm._plan(hardware, a, b, **options, kernel=kernel)["steps"]:
                purpose = f"{step['name']} in {kernel} for {dtype} {m}x{n}x{k}"
                kernels.setdefault(
                    (step["name"], step["definitions"]), (purpose, seconds <= 1.1 * candidates[0][1])
                )
    return kernels | coded_kernels(hardware)  # Last, since it ends any `only_stand_ins`.


def one_for_each_choice_of_parts(kernels):
    """Of each family. It is a tuned one where there is any."""
    chosen = {}
    for name, definitions in sorted(kernels, key=lambda kernel: not kernels[kernel][1]):
        chosen.setdefault(name + "".join(re.findall(r'/(\w+)\.h"', definitions)), (name, definitions))
    return chosen


@functools.lru_cache(maxsize=16)  # The disassembler takes longer to start than most kernels do to compile.
def disassembled(cubin):
    (disassembler,) = (path for path in files("nvidia-cuda-nvdisasm") if path.name == "nvdisasm")
    with tempfile.NamedTemporaryFile() as file:
        file.write(cubin)
        file.flush()
        return subprocess.check_output([disassembler.locate(), "-c", file.name], text=True)


def unreliable_instructions(cubin):
    """Before CUDA 13.4, ptxas can miscompile an integer clamp at zero that it fuses for Hopper."""
    return re.findall(r"\w*MNMX\S*RELU", disassembled(cubin))


def late_start(cubin):
    """A producer finds its tile before it waits for the previous kernel, and then has little left to read."""
    before_load = re.split("UTMALDG|LDGSTS", disassembled(cubin))[0]
    reads = before_load.rpartition("ACQBULK")[2].count("LDC")
    return [f"{reads} parameters are read between the wait and the first load"] * (reads > 10)


def compile_kernel(library, generation, name, definitions):
    """The cubin and NVRTC's log. The loader's cache is ignored, since a toolkit there could hide a fault."""
    program = Path(_cgemm.__file__).with_name("_cgemm_kernels") / "compiler"
    (loader,) = re.findall(r"/\S*/ld-linux\S*$", Path("/proc/self/maps").read_text(), re.MULTILINE)[:1]
    command = [loader, "--inhibit-cache", program, library, "", _cgemm.source_hash, str(generation)]
    with tempfile.NamedTemporaryFile() as answer:
        answering = ["sh", "-c", 'exec "$@" 3>"$0"', answer.name]
        finished = subprocess.run(
            [*answering, *command, name, definitions], stdout=subprocess.PIPE, text=True
        )
        assert finished.returncode == 0, finished.stdout
        return answer.read()[:-1], finished.stdout


def find_faults(gpu_model, nvrtc, thorough):
    hardware, library = HARDWARE[gpu_model], {12: locate.nvrtc_12, 13: locate.nvrtc_13}[nvrtc]()
    kernels = kernels_of(hardware, thorough)

    def faults(kernel):
        purpose, is_tuned = kernels[kernel]
        cubin, log = compile_kernel(library, hardware["generation"], *kernel)
        assert cubin.startswith(b"\x7fELF") and "bytes spill stores" in log
        # The second is how ptxas says that it has made wgmma synchronous.
        found = re.findall(r"[1-9]\d* bytes spill stores|Potential Performance Loss.*", log) * is_tuned
        if (gpu_model, nvrtc) == ("h100", 12):
            found += unreliable_instructions(cubin)
        if is_tuned and "ONE_SLAB 1" in kernel[1] and "NOTE_BYTES 0" in kernel[1]:
            found += late_start(cubin)
        return f"{purpose}: {'; '.join(found)}\n" if found else ""

    sample = kernels if thorough or gpu_model == "h100" else one_for_each_choice_of_parts(kernels).values()
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return "".join(pool.map(faults, sample))


@pytest.mark.parametrize("nvrtc", [12, 13])
@pytest.mark.parametrize("gpu_model", HARDWARE)
def test_kernels_compile_without_spills(gpu_model, nvrtc, request):
    thorough = request.config.getoption("thorough")
    if emulator.is_active() or not (why_no_gpu() or thorough):
        pytest.skip("beside a GPU, this runs only with --thorough")
    if gpu_model != "h100" and nvrtc != (13 if gpu_model == "rtx5090" else 12) and not thorough:
        pytest.skip("runs only with --thorough")
    if nvrtc == 13 and not list(distributions(name="nvidia-cuda-nvrtc")) and not os.environ.get("CI"):
        pytest.skip("NVRTC 13's wheel is not installed")
    faults = find_faults(gpu_model, nvrtc, thorough)
    assert not faults, faults


def test_those_products_reach_every_family():
    with only_stand_ins():
        kernels = kernels_of(HARDWARE["h100"], thorough=False)
    assert {name for name, _ in kernels | kernels_of(HARDWARE["h100"], thorough=False)} == FAMILIES
