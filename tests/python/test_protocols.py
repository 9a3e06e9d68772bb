"""Objects known only by the CUDA array interface or DLPack, well formed and malformed."""

import ctypes
import sys
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import emulator
import numpy as np
import pytest
from support import run_python
from support.device_array import DLManagedTensor, new_capsule
from support.machines import call_emulated

import cgemm

pytestmark = pytest.mark.small
X = np.arange(16, dtype="float32").reshape(4, 4)
MISSING = object()


class Interface:
    def __init__(self, address, /, **changes):
        entries = {"version": 3, "data": (address, False), "shape": (4, 4), "typestr": "<f4"} | changes
        self.__cuda_array_interface__ = {key: value for key, value in entries.items() if value is not MISSING}


class Producer:
    """Counts the capsules that it has given out and that have not been deleted."""

    def __init__(self, address, announced=(1, 0), shape=(4, 4), strides=None, **changes):
        self.announced, self.outstanding, self.streams = announced, 0, []
        self.deleter = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(self.delete)
        fields = {"data": address, "device_type": 1, "ndim": 2, "code": 2, "bits": 32, "lanes": 1} | changes
        self.tensor = DLManagedTensor(**fields, deleter=ctypes.cast(self.deleter, ctypes.c_void_p))
        self.tensor.shape = shape and (ctypes.c_int64 * 2)(*shape)
        self.tensor.strides = strides and (ctypes.c_int64 * 2)(*strides)

    def delete(self, _):
        self.outstanding -= 1

    def __dlpack_device__(self):
        return self.announced

    def __dlpack__(self, stream, max_version):
        self.outstanding += 1
        self.streams.append(stream)
        return new_capsule(ctypes.addressof(self.tensor), b"dltensor", None)


@pytest.fixture
def address(gpu):
    memory = cgemm.to_device(X)
    yield memory.__cuda_array_interface__["data"][0]


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"shape": MISSING}, ValueError, "'shape' is missing"),
        ({"shape": 16}, ValueError, "malformed 'shape'"),
        ({"shape": (4, 4.0)}, ValueError, "malformed 'shape'"),
        ({"shape": (4, 2**70)}, ValueError, "malformed 'shape'"),
        ({"shape": (1,) * 65}, ValueError, "limit of 64"),
        ({"shape": (-4, 4)}, ValueError, "negative size"),
        ({"shape": (2**40, 2**40)}, ValueError, "overflow"),
        ({"shape": (2**40, 2**40), "strides": (0, 0)}, ValueError, "overflow"),
        ({"strides": (2**62, 4)}, ValueError, "overflow"),
        ({"strides": (-(2**63), 4)}, ValueError, "overflow"),
        ({"strides": (-(2**40), 4)}, ValueError, "overflow"),
        ({"strides": (16,)}, ValueError, "differ in length"),
        ({"strides": "ab"}, ValueError, "malformed 'strides'"),
        ({"typestr": MISSING}, ValueError, "'typestr' is missing"),
        ({"typestr": 4}, ValueError, "'typestr' is missing or is not a string"),
        ({"typestr": ""}, TypeError, "'typestr' that is not supported"),
        ({"typestr": "<f3"}, TypeError, "'typestr' that is not supported"),
        ({"typestr": "<V2"}, TypeError, "dtype .*V2"),
        ({"typestr": "|O"}, TypeError, "dtype object"),
        ({"data": MISSING}, ValueError, "'data' is missing"),
        ({"data": 4096}, ValueError, "not a pair"),
        ({"data": ("0x1000", False)}, ValueError, "malformed 'data'"),
        ({"data": (2**64, False)}, ValueError, "malformed 'data'"),
        ({"data": (-4096, False)}, ValueError, "overflow"),
        ({"data": (0, False)}, ValueError, "null pointer"),
        ({"mask": Interface(4096)}, TypeError, "masked"),
    ],
)
def test_a_malformed_interface_is_refused_without_the_driver(changes, error, message):
    with pytest.raises(error, match=f"^b .*{message}"):
        cgemm.gemm(X, Interface(4096, **changes))


def test_an_interface_that_is_no_dict_or_raises():
    class Raises:
        @property
        def __cuda_array_interface__(self):
            raise ZeroDivisionError

    wrong = Interface(4096)
    wrong.__cuda_array_interface__ = [("shape", (4, 4))]
    with pytest.raises(ValueError, match="not a dict"):
        cgemm.TensorView(wrong)
    with pytest.raises(ZeroDivisionError):
        cgemm.gemm(Raises(), X)


@pytest.mark.parametrize(
    "changes",
    [
        {"data": (X.ctypes.data, False)},
        {"shape": (2**36, 4)},
        {"strides": (-(2**40), 4)},
        {"stream": 0},
        {"stream": 77},
        {"stream": "default"},
    ],
)
def test_an_interface_that_the_gpu_contradicts(address, changes):
    with pytest.raises(ValueError, match=r"^a\b"):
        cgemm.gemm(Interface(address, **changes), X)
    np.testing.assert_array_equal(cgemm.gemm(Interface(address), X).numpy(), X @ X)


@pytest.mark.parametrize(
    "changes",
    [{"version": 2}, {"stream": None, "strides": None}, {"stream": 1}, {"stream": 2, "shape": [4, 4]}],
)
def test_an_unknown_gpu_array_gives_a_tensor_view(address, changes):
    x = Interface(address, **changes)
    np.testing.assert_array_equal(cgemm.gemm(x, x).numpy(), X @ X, strict=True)


def test_empty_and_read_only_interfaces(address):
    empty = Interface(0, shape=(4, 0))
    np.testing.assert_array_equal(cgemm.gemm(empty, Interface(0, shape=(0, 4))).numpy(), 0 * X, strict=True)
    assert cgemm.gemm(X, empty).shape == (4, 0)
    with pytest.raises(ValueError, match="out is read-only"):
        cgemm.gemm(X, X, out=Interface(0, data=(address, True)))


def test_an_array_with_no_stream_is_held_until_its_work_is_done(address):
    x = Interface(address)
    alive, result = weakref.ref(x), cgemm.gemm(x, x)
    del x
    np.testing.assert_array_equal(result.numpy(), X @ X)
    deadline = time.monotonic() + 10
    while alive() is not None and time.monotonic() < deadline:
        time.sleep(0.001)
    assert alive() is None


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"announced": (10, 0)}, ValueError, "neither the host nor a CUDA GPU"),
        ({"announced": (2, -1)}, ValueError, "neither the host nor a CUDA GPU"),
        ({"announced": "cuda"}, ValueError, "does not tell its device"),
        ({"device_type": 2}, ValueError, "not on the device that"),
        ({"ndim": -1}, ValueError, "-1 axes"),
        ({"ndim": 65}, ValueError, "limit is 64"),
        ({"shape": None}, ValueError, "no shape"),
        ({"shape": (4, -4)}, ValueError, "negative size"),
        ({"shape": (2**40, 2**40)}, ValueError, "overflow"),
        ({"strides": (2**62 - 1, 1)}, ValueError, "overflow"),
        ({"strides": (2**60, 1)}, ValueError, "overflow"),
        ({"byte_offset": 2**64 - 8}, ValueError, "overflow"),
        ({"data": None, "byte_offset": 64}, ValueError, "null pointer"),
        ({"bits": 128}, TypeError, "code 2, bits 128"),
        ({"code": 3}, TypeError, "code 3"),
        ({"lanes": 4}, TypeError, "lanes 4"),
    ],
)
def test_a_malformed_dlpack_tensor_is_refused_and_deleted(changes, error, message):
    producer = Producer(X.ctypes.data, **changes)
    with pytest.raises(error, match=f"^a .*{message}"):
        cgemm.gemm(producer, X)
    assert producer.outstanding == 0


def test_a_dlpack_answer_that_is_no_fresh_capsule():
    class Repeats:
        capsule, __dlpack_device__ = X.__dlpack__(), X.__dlpack_device__

        def __dlpack__(self, **_):
            return self.capsule

    np.testing.assert_array_equal(cgemm.gemm(Repeats(), X), X @ X)
    for answer in Repeats.capsule, None:
        Repeats.capsule = answer
        with pytest.raises(ValueError, match="not an unused DLPack capsule"):
            cgemm.gemm(Repeats(), X)


def test_dlpack_offsets_and_the_strides_of_single_rows():
    producer = Producer(X.ctypes.data, shape=(1, 4), strides=(2**63 - 1, -1), byte_offset=28)
    view = cgemm.TensorView(producer)
    np.testing.assert_array_equal(cgemm.gemm(view, X), X[1:2, ::-1] @ X)
    assert (producer.outstanding, producer.streams) == (1, [None])
    del view
    assert producer.outstanding == 0


def test_an_empty_view_gives_numpy_an_address():
    producer = Producer(None, shape=(0, 4))
    assert cgemm.TensorView(producer).__array_interface__["data"][0] != 0
    np.testing.assert_array_equal(np.asarray(cgemm.TensorView(producer)), X[:0], strict=True)


def test_an_empty_view_exports_a_null_pointer_through_dlpack():
    get_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    view = cgemm.TensorView(X)[:0]
    capsule = view.__dlpack__()
    assert DLManagedTensor.from_address(get_pointer(capsule, b"dltensor")).data is None
    np.testing.assert_array_equal(np.from_dlpack(view), X[:0], strict=True)


def test_a_librarys_own_thread_deletes_an_export_without_the_gil():
    """XLA's do, while a thread that has the GIL waits for them. A PyDLL keeps it throughout."""
    process, array = ctypes.PyDLL(None), X.copy()
    capsule, alive = ctypes.py_object(cgemm.TensorView(array).__dlpack__()), weakref.ref(array)
    process.PyCapsule_GetPointer.restype = ctypes.POINTER(DLManagedTensor)
    tensor = process.PyCapsule_GetPointer(capsule, b"dltensor")
    process.PyCapsule_SetName(capsule, None)
    del array, capsule
    assert alive() is not None
    thread, deadline = ctypes.c_void_p(), (ctypes.c_long * 2)(int(time.time()) + 5, 0)
    assert process.pthread_create(ctypes.byref(thread), None, ctypes.c_void_p(tensor[0].deleter), tensor) == 0
    assert process.pthread_timedjoin_np(thread, None, deadline) == 0
    cgemm.release_memory()
    assert alive() is None


def test_a_first_export_may_come_while_python_ends():
    script = """
import os, cgemm, numpy as np
class Last:
    def __del__(self, export=np.from_dlpack, view=cgemm.TensorView(np.ones(3)), write=os.write):
        write(1, b"%d" % export(view).size)
last = Last()
"""
    assert run_python("-c", script) == "3"


def test_out_through_dlpack_must_be_writable_and_not_a_copy():
    class Wraps:
        def __init__(self, array, **options):
            self.__dlpack_device__ = array.__dlpack_device__
            self.__dlpack__ = lambda **asked: array.__dlpack__(**asked, **options)

    out = np.zeros_like(X)
    for refused in Wraps(np.broadcast_to(out, out.shape)), Wraps(out, copy=True):
        with pytest.raises(ValueError, match="out is read-only"):
            cgemm.gemm(X, X, out=refused)
    cgemm.gemm(X, X, out=Wraps(out))
    np.testing.assert_array_equal(out, X @ X)


def test_a_gpu_producer_is_told_the_stream(address):
    producer = Producer(address, (2, 0), device_type=2)
    references = sys.getrefcount(producer)
    for stream in None, 0, 2:
        np.testing.assert_array_equal(cgemm.gemm(producer, X, stream=stream).numpy(), X @ X)
    cgemm.release_memory()
    assert (producer.streams, producer.outstanding) == ([1, 1, 2], 0)
    assert sys.getrefcount(producer) == references
    with pytest.raises(ValueError, match=r"^a\b"):
        cgemm.gemm(Producer(X.ctypes.data, (2, 0), device_type=2), X)


def use_a_stream_that_hides_its_context():
    x = cgemm.to_device(X)
    driver, context, stream = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_void_p()
    assert driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == driver.cuCtxSetCurrent(context) == 0
    assert driver.cuStreamCreate(ctypes.byref(stream), 1) == 0
    emulator.fail("cuStreamGetCtx", error=801)  # Not supported.
    np.testing.assert_array_equal(cgemm.gemm(x, x, stream=stream.value).numpy(), X @ X)


def test_the_stream_of_a_green_context_is_accepted():
    call_emulated(use_a_stream_that_hides_its_context)


def use_a_producer_that_takes_no_stream():
    class TakesNoStream(Producer):
        def __dlpack__(self, stream, max_version):
            if stream is not None:
                raise RuntimeError("only None is supported")
            return super().__dlpack__(stream, max_version)

    memory = cgemm.to_device(X)
    address = memory.__cuda_array_interface__["data"][0]
    producer, out = TakesNoStream(address, (2, 0), device_type=2), Interface(address)
    np.testing.assert_array_equal(cgemm.TensorView(producer).numpy(), X)
    np.testing.assert_array_equal(cgemm.gemm(producer, X, stream=2).numpy(), X @ X)
    emulator.fail("cuStreamWaitEvent", error=999)  # The producer alone has a stream to wait for.
    with pytest.raises(cgemm.CudaError, match="ordering one stream after another"):
        cgemm.gemm(producer, producer, out=out, stream=2)


def test_a_gpu_producer_that_takes_no_stream_is_followed_on_the_default_one():
    call_emulated(use_a_producer_that_takes_no_stream)


def use_an_array_that_jax_may_donate():
    memory = cgemm.to_device(X)
    jax_array = type("ArrayImpl", (Producer,), {"__module__": "jaxlib._jax"})
    x = jax_array(memory.__cuda_array_interface__["data"][0], (2, 0), device_type=2)
    for use, expected in [
        (lambda: cgemm.gemm(memory, x), X @ X),
        (lambda: cgemm.gemm(memory, X, c=x, stream=2), X @ X + X),
        (lambda: cgemm.gemm(memory, cgemm.TensorView(x).T), X @ X.T),
        (lambda: cgemm.to_device(x), X),
    ]:
        # The emulator finishes work at once, and the main thread would then let go by itself.
        with ThreadPoolExecutor(1) as pool:
            result, outstanding = pool.submit(lambda use: (use(), x.outstanding), use).result()
        assert outstanding == 0
        np.testing.assert_array_equal(result.numpy(), expected)
    emulator.fail("cuStreamSynchronize", error=999)
    with pytest.raises(cgemm.CudaError, match="waiting for a stream"):
        cgemm.gemm(memory, x)
    assert x.outstanding == 0


def test_an_array_of_jax_has_been_read_and_released_when_the_call_returns():
    call_emulated(use_an_array_that_jax_may_donate)


def use_two_gpus():
    first, second = cgemm.to_device(X), cgemm.to_device(2 * X, "cuda:1")
    with pytest.raises(ValueError, match="a is on cuda:0, but c is on cuda:1"):
        cgemm.gemm(first, X, c=second)
    with pytest.raises(ValueError, match="x is on cuda:1"):
        cgemm.to_device(second, "cuda:0")
    result = cgemm.gemm(X, second)
    assert (result.device, cgemm.to_device(X).device) == ("cuda:1", "cuda:0")
    np.testing.assert_array_equal(result.numpy(), 2 * X @ X)


def test_operands_on_two_gpus():
    call_emulated(use_two_gpus, EMULATOR_DEVICES=2)


def use_managed_memory():
    for device in "cuda:1", "cuda:0":
        memory = cgemm.to_device(X, device)
        producer = Producer(memory.__cuda_array_interface__["data"][0], (13, 0), device_type=13)
        result = cgemm.gemm(producer, memory)
        assert result.device == cgemm.TensorView(producer).device == device
        np.testing.assert_array_equal(result.numpy(), X @ X)
        cgemm.release_memory()
        assert (producer.streams, producer.outstanding) == ([-1, 1] * 2, 0)


def test_managed_memory_is_numbered_0_on_every_gpu():
    call_emulated(use_managed_memory, EMULATOR_DEVICES=2)
