"""Any strided view of GPU memory, offered as another library would offer it."""

import ctypes

DLPACK_CUDA = 2
# The array interface has no name for these types.
DLPACK_CODES = {"bfloat16": 4, "float8_e4m3fn": 10, "float8_e5m2": 12}


class DLManagedTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
        ("manager_ctx", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
    )


new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)


class InterfaceArray:
    def __init__(self, memory, offset, shape, strides, dtype):
        self.memory = memory
        whole = memory.__cuda_array_interface__
        self.__cuda_array_interface__ = {
            "version": 3,
            "data": (whole["data"][0] + offset, False),
            "shape": shape,
            "strides": strides,
            "typestr": dtype.str,
            "stream": whole.get("stream"),
        }


class DLPackArray:
    """Its capsules own nothing, so it must outlive whatever is made from them."""

    def __init__(self, memory, offset, shape, strides, dtype):
        assert all(stride % dtype.itemsize == 0 for stride in strides), "DLPack counts strides in elements"
        self.memory = memory
        sizes = ctypes.c_int64 * len(shape)
        self.tensor = DLManagedTensor(
            data=memory.__cuda_array_interface__["data"][0],
            device_type=DLPACK_CUDA,
            ndim=len(shape),
            code=DLPACK_CODES[dtype.name],
            bits=8 * dtype.itemsize,
            lanes=1,
            shape=sizes(*shape),
            strides=sizes(*(stride // dtype.itemsize for stride in strides)),
            byte_offset=offset,
        )

    def __dlpack_device__(self):
        return DLPACK_CUDA, 0

    def __dlpack__(self, **_):
        return new_capsule(ctypes.addressof(self.tensor), b"dltensor", None)


def device_array(memory, offset, shape, strides, dtype):
    """A view that starts `offset` bytes into `memory`, a TensorView on the GPU."""
    exporter = DLPackArray if dtype.name in DLPACK_CODES else InterfaceArray
    return exporter(memory, offset, shape, strides, dtype)
