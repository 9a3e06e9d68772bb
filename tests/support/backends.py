"""The back ends behind one face, which takes and gives NumPy arrays and watches the memory around them."""

import ctypes
import functools
from typing import ClassVar

import emulator
import numpy as np

import cgemm

from .device_array import device_array
from .dtypes import FLOAT8_TYPES, result_type
from .reference import assert_product
from .stand_ins import assert_same_bits, only_stand_ins


@functools.cache
def why_no_gpu():
    """None where there is a usable GPU."""
    try:
        cgemm.to_device(np.zeros(1))
    except cgemm.CudaError as error:
        return str(error)
    return None


def allocation_of(array):
    """Every byte of the memory that `array` is a view of."""
    owner = link = array
    while (link := getattr(link, "base", None)) is not None:
        owner = link if isinstance(link, np.ndarray) else owner
    low, high = np.lib.array_utils.byte_bounds(owner) if owner.size else (owner.ctypes.data,) * 2
    return np.frombuffer((ctypes.c_uint8 * (high - low)).from_address(low), np.uint8)


def arrays_in(result):
    """Of a result that may be nested tuples."""
    return [x for item in result for x in arrays_in(item)] if isinstance(result, tuple) else [result]


class Buffer:
    """One allocation behind a call's arguments."""

    def __init__(self, memory):
        self.memory, self.before = memory, memory.copy()

    def offset_of(self, array):
        return array.ctypes.data - self.memory.ctypes.data if array.size else 0

    def operand(self, array):
        return array

    def contents(self):
        return self.memory

    def settle(self, out):
        """Asserts that nothing but `out` was written, and brings that home."""
        after = self.contents()
        if out is not None and out.size:
            elements = (*out.shape, out.itemsize), np.uint8
            where = self.offset_of(out), (*out.strides, 1)
            np.ndarray(*elements, self.before, *where)[...] = np.ndarray(*elements, after, *where)
            self.memory[...] = after
        changed = np.flatnonzero(after != self.before)
        assert changed.size == 0, f"bytes {changed} of a buffer of {after.size} lie outside out, yet changed"


class MirroredBuffer(Buffer):
    """The same bytes on the GPU, so that views keep their strides, alignment and overlap."""

    def __init__(self, memory):
        super().__init__(memory)
        self.mirror = cgemm.to_device(memory if memory.size else np.zeros(1, np.uint8))

    def operand(self, array):
        return device_array(self.mirror, self.offset_of(array), array.shape, array.strides, array.dtype)

    def contents(self):
        return self.mirror.numpy()[: self.memory.size]


class Backend:
    name: str
    options: ClassVar[dict]  # What makes cgemm.gemm run here, given operands from `put`.
    buffer_type: type

    def __init__(self):
        self._lent = []

    def __repr__(self):
        return self.name

    def put(self, array):
        """`array` as an operand here, with its strides and alignment. It is valid while this object lives."""
        return array

    def get(self, result):
        if isinstance(result, tuple):
            return tuple(map(self.get, result))
        return result.numpy() if isinstance(result, cgemm.TensorView) else result

    def gemm(self, *arguments, **options):
        """cgemm.gemm, asserting that it writes nothing but `out`. Every NumPy array is moved here for it."""
        buffers, moved, moved_options = self._move(arguments, options)
        result = cgemm.gemm(*moved, **moved_options)
        out = options.get("out")
        for address, buffer in buffers.items():
            buffer.settle(out if out is not None and allocation_of(out).ctypes.data == address else None)
        if out is None:
            return self.get(result)
        assert result is moved_options["out"]
        return out

    def explain(self, *arguments, **options):
        _, moved, moved_options = self._move(arguments, options)
        return cgemm.explain(*moved, **moved_options)

    def check(self, a, b, alpha=None, beta=None, c=None, *, bound="classical", **options):
        """Multiplies, asserts the result's type and `assert_product`, and returns the result."""
        __tracebackhide__ = True
        inputs = [np.array(x) if isinstance(x, np.ndarray) else x for x in (a, b, alpha, beta, c)]
        result = self.gemm(a, b, alpha, beta, c, **options)
        if options.get("out_dtype") is not None:
            assert result.dtype.name == np.dtype(options["out_dtype"]).name
        elif options.get("out") is None:
            assert result.dtype == result_type(a.dtype, b.dtype, alpha, beta, None if c is None else c.dtype)
        conjugates = {name: options.get(name, False) for name in ("conj_a", "conj_b")}
        try:
            assert_product(result, *inputs, **conjugates, **self.promise(a, b, bound, options))
        except AssertionError as error:
            error.add_note(f"{self.explain(a, b, alpha, beta, c, **options)!r}")
            raise
        return result

    def promise(self, a, b, bound, options):
        return {"bound": bound}

    def _move(self, arguments, options):
        buffers = {}

        def move(x):
            if isinstance(x, tuple):
                return tuple(map(move, x))
            if not isinstance(x, np.ndarray):
                return x
            memory = allocation_of(x)
            if memory.ctypes.data not in buffers:
                buffers[memory.ctypes.data] = self.buffer_type(memory)
            return buffers[memory.ctypes.data].operand(x)

        return buffers, move(arguments), self.options | {name: move(x) for name, x in options.items()}


class CPU(Backend):
    name, options, buffer_type = "cpu", {"device": "cpu"}, Buffer


class GPU(Backend):
    name, options, buffer_type = "gpu", {}, MirroredBuffer
    proves_stand_ins = not emulator.is_active()  # There it would double the time.

    def gemm(self, *arguments, **options):
        """Also asserts that the call's stand-in gives the same bits."""
        if not self.proves_stand_ins:
            return super().gemm(*arguments, **options)
        _, moved, moved_options = self._move(arguments, options)
        with only_stand_ins():
            early = [cgemm.TensorView(x).numpy() for x in arrays_in(cgemm.gemm(*moved, **moved_options))]
        result = super().gemm(*arguments, **options)
        for stand_in, best in zip(early, arrays_in(result), strict=True):
            assert_same_bits(stand_in, np.asarray(best).astype(stand_in.dtype))
        return result

    def put(self, array):
        self._lent.append(MirroredBuffer(allocation_of(array)).operand(array))
        return cgemm.TensorView(self._lent[-1])

    def promise(self, a, b, bound, options):
        """Tensor cores truncate as they add, so narrow operands get the classical bound of what they keep."""
        if bound == "exact":
            return {"bound": bound}
        if options.get("precision") == "tf32":
            return {"bound": 2 + a.shape[-1] * 2.0**-13, "eps": 2.0**-10}
        if a.dtype.name in FLOAT8_TYPES and b.dtype.name in FLOAT8_TYPES:
            # 14 bits, in sums that move out to float32 every 128 terms.
            return {"bound": min(max(16, a.shape[-1]), 128), "eps": 2.0**-13}
        return {"bound": "classical" if bound == "typical" and max(a.itemsize, b.itemsize) <= 2 else bound}
