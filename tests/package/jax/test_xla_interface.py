"""csrc/xla: its declarations against jaxlib's header, and its GPU handler in the emulator."""

import ctypes
import re
import subprocess
from ctypes import c_char_p, c_int64, c_void_p

import _cgemm
import emulator
import numpy as np
import pytest
from support import ROOT, assert_product, draw
from support.machines import call_emulated

import cgemm

# Each of cgemm's structs, with XLA's name for it and then for each of its members. `head` is the first two.
STRUCTS = {
    "XlaExtension": "Metadata_Extension extension_base.struct_size extension_base.type extension_base.next",
    "XlaHead": "Buffer struct_size extension_start",
    "XlaVersion": "Api_Version head major_version minor_version",
    "XlaMetadata": "Metadata struct_size api_version traits",
    "XlaMetadataRequest": "Metadata_Extension extension_base metadata",
    "XlaBuffer": "Buffer head dtype data rank dims",
    "XlaBuffers": "Args head size types args",
    "XlaString": "ByteSpan ptr len",
    "XlaAttributes": "Attrs head size types names attrs",
    "XlaCreateError": "Error_Create_Args head message errc",
    "XlaDestroyError": "Error_Destroy_Args head error",
    "XlaGetStream": "Stream_Get_Args head ctx stream",
    "XlaAllocate": "DeviceMemory_Allocate_Args head ctx size alignment data",
    "XlaDeallocate": "DeviceMemory_Free_Args head ctx size data",
    # Of the functions that cgemm does not call, some have been renamed.
    "XlaFunctions": "Api head api_version internal_api XLA_FFI_Error_Create - XLA_FFI_Error_Destroy - "
    "XLA_FFI_Stream_Get - - - - XLA_FFI_DeviceMemory_Allocate XLA_FFI_DeviceMemory_Free",
    "XlaFrame": "CallFrame head api ctx stage args rets attrs",
}
NUMBERS = {
    "XLA_MAJOR_VERSION": "== XLA_FFI_API_MAJOR",
    "XLA_MINOR_VERSION": "<= XLA_FFI_API_MINOR",
    "XLA_ASKS_FOR_METADATA": "== XLA_FFI_Extension_Metadata",
    "XLA_STAGE_EXECUTE": "== XLA_FFI_ExecutionStage_EXECUTE",
    "XLA_ATTRIBUTE_STRING": "== XLA_FFI_AttrType_STRING",
    "XLA_INVALID_ARGUMENT": "== XLA_FFI_Error_Code_INVALID_ARGUMENT",
    "XLA_RESOURCE_EXHAUSTED": "== XLA_FFI_Error_Code_RESOURCE_EXHAUSTED",
    "XLA_INTERNAL": "== XLA_FFI_Error_Code_INTERNAL",
}


def test_the_declarations_are_jaxlibs():
    jax, header = pytest.importorskip("jax"), (ROOT / "csrc/xla/interface.h").read_text()
    assert re.findall(r"XLA_\w+", header) == list(NUMBERS)
    claims = [f"(int){name} {claim}" for name, claim in NUMBERS.items()]
    bodies = {name: body for body, name in re.findall(r"\{([^}]*)\} (\w+);", header)}
    assert bodies.keys() == STRUCTS.keys()
    for ours, text in [*STRUCTS.items(), ("XlaBuffers", "Rets head size types rets")]:
        theirs, *members = f"XLA_FFI_{text}".split()
        for own, other in zip(re.findall(r"(\w+)(?:\)\(.*\))?[,;]", bodies[ours]), members, strict=True):
            if other not in ("head", "-"):
                claims.append(f"offsetof({ours}, {own}) == offsetof({theirs}, {other})")
                claims.append(f"sizeof ((({ours} *)0)->{own}) == sizeof ((({theirs} *)0)->{other})")
        if theirs.endswith(("_Args", "_Version")):  # XLA refuses one that is smaller than it knows.
            claims.append(f"sizeof({ours}) >= {theirs}_STRUCT_SIZE")
    source = '#include "xla/interface.h"\n#include "xla/ffi/api/c_api.h"\n'
    source += "".join(f'_Static_assert({claim}, "{claim}");\n' for claim in claims)
    command = ["gcc", "-fsyntax-only", f"-I{ROOT / 'csrc'}", f"-I{jax.ffi.include_dir()}", "-xc", "-"]
    finished = subprocess.run(command, input=source, capture_output=True, text=True, check=False)
    assert finished.returncode == 0, finished.stderr


class Launch(ctypes.Structure):
    _fields_ = (
        ("handler", c_void_p),
        ("description", c_char_p),
        *((name, c_int64) for name in ["length", "device", "pool_bytes", "operand_count", "result_count"]),
        ("buffers", ctypes.POINTER(c_int64)),
        *((name, c_int64) for name in ["allocations", "held_bytes", "errors", "error_code"]),
        ("message", ctypes.c_char * 2048),
    )


def launch(library, description, operands, results, device=0, pool_bytes=1 << 30):
    """Holds the GIL throughout, so a handler that wanted it would never end."""
    get_pointer = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, c_char_p)
    handler = get_pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(_cgemm._xla_handler(True), None)
    arrays = [cgemm.to_device(np.asarray(x, order="C"), f"cuda:{device}") for x in (*operands, *results)]
    words = [word for x in arrays for word in (x.__cuda_array_interface__["data"][0], x.ndim, *x.shape)]
    counts, buffers = (len(operands), len(results)), (c_int64 * len(words))(*words)
    run, before = Launch(handler, description, len(description), device, pool_bytes, *counts, buffers), held()
    ctypes.CDLL("libcuda.so.1", ctypes.RTLD_GLOBAL)
    assert ctypes.PyDLL(library).fake_xla_run(ctypes.byref(run)) == 0
    assert (run.held_bytes, held()) == (0, before)
    return run, *(x.numpy() for x in arrays[len(operands) :])


def held():
    return [emulator.usage()[name] for name in ("device_bytes", "streams", "events")]


def multiply_on_the_second_gpu(library):
    a, b, c, p = (draw(shape, "float32", "whole") for shape in [(2, 9, 5), (5, 7), (7,), (9, 1)])
    alpha, beta = np.array(3, "float32"), np.array(-2, "float32")
    options = {"epilogue": lambda d, p: d * p + 1, "epilogue_args": [p]}
    description = _cgemm._xla_description((0b111111, 0b10), a, b, alpha, beta, c, **options)
    run, result = launch(library, description, [a, b.T, alpha, beta, c, p], [a @ b], device=1)
    assert run.errors == 0, run.message
    np.testing.assert_array_equal(result, (3 * a @ b - 2 * c) * p + 1)

    description = _cgemm._xla_description((0b11011, 0), a, b, 0.5, beta, c, out_dtype="float32")
    run, result = launch(library, description, [a[..., :0], b[:0], beta, c], [a @ b], device=1)
    assert run.errors == 0, run.message
    np.testing.assert_array_equal(result, np.broadcast_to(-2 * c, result.shape))


def use_the_pool(library):
    a, b = draw((2, 20000), "float32"), draw((20000, 2), "float32")
    zeros, description = np.zeros((2, 2), "float32"), _cgemm._xla_description((0b11, 0), a, b)
    for pool_bytes in 1 << 30, 0:
        run, result = launch(library, description, [a, b], [zeros], pool_bytes=pool_bytes)
        assert (run.errors, run.allocations) == (0, pool_bytes > 0), run.message
        assert_product(result, a, b)

    kernel = cgemm.explain(cgemm.to_device(a), b).kernel
    description = _cgemm._xla_description((0b11, 0), a, b, kernel=kernel)
    run, _ = launch(library, description, [a, b], [zeros], pool_bytes=0)
    assert (run.errors, run.error_code) == (1, 8) and run.message.startswith(b"cgemm: JAX's pool has no room")


def reduce(library):
    a, b = draw((9, 5), "float32", "whole"), draw((5, 7), "float32", "whole")
    description = _cgemm._xla_description((0b11, 0), a, b, epilogue=lambda d: (d.argmax(1), d.sum(1)))
    run, indices, sums = launch(library, description, [a, b], [np.zeros(9, "int64"), np.zeros(9, "float32")])
    assert run.errors == 0 and run.allocations > 0, run.message
    np.testing.assert_array_equal([indices, sums], [(a @ b).argmax(1), (a @ b).sum(1)])


def fail(library):
    x = draw((3, 3), "float32")
    description = _cgemm._xla_description((0b11, 0), x, x)
    for given, operands, words in [
        (b"?" + description[1:], [x, x], b"another build"),
        (description[:-1], [x, x], b"another build"),
        (description, [x], b"other buffers"),
        (description, [x, x[:2]], b"inner sizes"),
    ]:
        run, result = launch(library, given, operands, [x])
        assert (run.errors, run.error_code) == (1, 3) and words in run.message
        np.testing.assert_array_equal(result, x)


@pytest.mark.parametrize(
    ("case", "background"), [(multiply_on_the_second_gpu, 0), (use_the_pool, 1), (reduce, 0), (fail, 0)]
)
def test_the_gpus_handler(case, background, tmp_path):
    library, source = str(tmp_path / "fake_xla.so"), ROOT / "tests/package/jax/fake_xla.c"
    flags = ["-shared", "-fPIC", "-pthread", f"-I{ROOT / 'csrc'}", *emulator.cuda_includes()]
    subprocess.run(["gcc", *flags, source, "-o", library], check=True)
    call_emulated(case, library, EMULATOR_DEVICES=2, CGEMM_BACKGROUND_COMPILE=background)
