"""The emulator notices the faults it is there to find. Each kernel runs with and without its fault."""

import ctypes
import json
import os

import emulator
import pytest
from support import ROOT, run_python

SOURCE = """
#include "kernels/instructions/async_copy.h"
#include "kernels/instructions/barrier.h"
typedef struct { uint32_t *words; } Parameters;
KERNEL(64, 1) cgemm_trial(PARAMETERS Parameters parameters) {
  const int thread = thread_index();
  uint32_t *words = parameters.words, *shared = (uint32_t *)shared_memory();
  %s
}
"""
# A right kernel reverses 64 words. Each has the text whose removal is its fault, and the sign of that.
KERNELS = {
    "a missing barrier": (
        "shared[thread] = words[thread]; block_synchronize(); words[thread] = shared[63 - thread];",
        "block_synchronize();",
        "wrong",
    ),
    "a missing wait": (
        """async_copy((char *)&shared[thread], (char *)&words[63 - thread], 4, 4, true);
           async_copy_commit(); ASYNC_COPY_WAIT(0); block_synchronize(); words[thread] = shared[thread];""",
        "ASYNC_COPY_WAIT(0);",
        "wrong",
    ),
    "a missing arrival": (
        """Barrier *barrier = (Barrier *)shared; if (thread == 0) barrier_initialize(barrier, 64);
           const uint32_t word = words[63 - thread]; block_synchronize();
           barrier_arrive(barrier); barrier_wait(barrier, 0); words[thread] = word;""",
        "barrier_arrive(barrier);",
        "deadlock",
    ),
    "a misaligned vector": (
        """uint32_t pair[2]; vector_load(pair, (char *)&words[(63 - thread) / 2 * 2], 8);
           block_synchronize(); words[thread] = pair[1 - thread % 2];""",
        " / 2 * 2",
        "accesses a vector",
    ),
}


def outcome(body):
    """Runs in a process under the emulator."""
    cuda, nvrtc = ctypes.CDLL("libcuda.so.1"), ctypes.CDLL(os.environ["EMULATOR_NVRTC"])
    files = {
        f"{path.relative_to(ROOT / 'csrc')}".encode(): path.read_bytes()
        for path in ROOT.glob("csrc/[ck]*/*.h")
    }
    files[b"kernels/trial.cu"] = (SOURCE % body).encode()
    texts, paths = ((ctypes.c_char_p * len(files))(*items) for items in (files.values(), files))
    program, context, module, function, words = (ctypes.c_void_p() for _ in range(5))
    cubin, log, by = ctypes.create_string_buffer(4096), ctypes.create_string_buffer(2**16), ctypes.byref
    source = b'#include "kernels/trial.cu"\n'
    assert nvrtc.nvrtcCreateProgram(by(program), source, None, len(files), texts, paths) == 0
    status = nvrtc.nvrtcCompileProgram(program, 0, None)
    assert nvrtc.nvrtcGetProgramLog(program, log) == status == 0, log.value.decode()
    assert nvrtc.nvrtcGetCUBIN(program, cubin) == 0
    assert (
        cuda.cuInit(0) == cuda.cuDevicePrimaryCtxRetain(by(context), 0) == cuda.cuCtxSetCurrent(context) == 0
    )
    assert cuda.cuModuleLoadData(by(module), cubin) == 0
    assert cuda.cuModuleGetFunction(by(function), module, b"cgemm_trial") == 0
    assert cuda.cuMemAlloc_v2(by(words), ctypes.c_size_t(256)) == 0
    memory = (ctypes.c_uint32 * 64).from_address(words.value)
    memory[:] = range(64)
    grid_block_and_shared_bytes = (ctypes.c_uint * 14)(1, 1, 1, 64, 1, 1, 256)
    parameters = (ctypes.c_void_p * 1)(ctypes.addressof(words))
    if status := cuda.cuLaunchKernelEx(grid_block_and_shared_bytes, function, parameters, None):
        text = ctypes.c_char_p()
        cuda.cuGetErrorString(status, by(text))
        return text.value.decode()
    return "right" if list(memory) == list(range(64))[::-1] else "wrong"


@pytest.mark.parametrize("fault", KERNELS)
def test_it_finds(fault):
    body, needed, sign = KERNELS[fault]
    bodies = [body.replace(needed, ""), body]
    script = f"import json, {__name__} as tests; print(json.dumps(list(map(tests.outcome, {bodies!r}))))"
    faulty, sound = json.loads(run_python("-c", script, **emulator.environment(sanitize=False)))
    assert sign in faulty
    assert sound == "right"
