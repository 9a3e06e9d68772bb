"""Writes the typed instructions of an epilogue program, as csrc/core/program.h defines them."""

import functools
from typing import Any, NamedTuple

import _cgemm
import numpy as np

DType = np.dtype[Any]
Number = bool | int | float | complex

OPERATIONS = {name: number for number, name in enumerate(_cgemm._operation_names)}
TYPE_NAMES = _cgemm._type_names
BOOL, INT64, UINT64 = np.dtype("bool"), np.dtype("int64"), np.dtype("uint64")
FLOAT32, FLOAT64 = np.dtype("float32"), np.dtype("float64")

# The ElementType that holds each type of value. Narrow integers live in 64 bits.
_HELD_AS = {
    np.dtype(name): TYPE_NAMES.index({"int": "int64", "uin": "uint64"}.get(name[:3], name))
    for name in TYPE_NAMES
    if "float" not in name or name in ("float32", "float64")
}
_PYTHON_TYPES = {"b": bool, "i": int, "u": int, "f": float, "c": complex}


@functools.cache
def working_type(dtype: DType, real: DType) -> DType:
    """The type in which a value of `dtype` is computed, where no float is narrower than `real`."""
    if dtype.kind in "biu":
        return dtype
    widest = np.dtype("complex128") if dtype.kind == "c" else FLOAT64
    return np.promote_types(dtype, real) if dtype.itemsize < widest.itemsize else widest


class Value(NamedTuple):
    """The result of one instruction, and the type that it is computed in."""

    position: int
    dtype: DType


class Program:
    """Instructions so far. Repeated ones are shared, but for the user's numbers, whose values may change."""

    def __init__(self, real: DType, integer: DType) -> None:
        self.real = real  # No float is computed in less.
        self.integer = integer  # What the result's library makes of Python's integers.
        self._positions: dict[bytes, int] = {}
        self._constants: list[Number] = []
        self._literals: dict[tuple[Number, DType], Value] = {}

    def working(self, dtype: DType) -> DType:
        return working_type(dtype, self.real)

    def input(self, operation: str, dtype: DType, number: int = 0) -> Value:
        return self._append(operation, dtype, dtype, [number])

    def constant(self, number: Number, dtype: DType) -> Value:
        if len(self._constants) == _cgemm._most_constants:
            raise ValueError(f"epilogue uses too many numbers: the limit is {_cgemm._most_constants}")
        number = _PYTHON_TYPES[dtype.kind](number)
        if dtype.kind in "iu" and not np.iinfo(dtype).min <= number.real <= np.iinfo(dtype).max:
            raise ValueError(f"epilogue combines {number} with {dtype} values, which cannot hold it")
        self._constants.append(number)
        return self.input("CONSTANT", dtype, len(self._constants) - 1)

    def literal(self, number: Number, dtype: DType) -> Value:
        """A constant that is part of an operation's definition, and so can be shared."""
        if (number, dtype) not in self._literals:
            self._literals[number, dtype] = self.constant(number, dtype)
        return self._literals[number, dtype]

    def apply(self, operation: str, *operands: Value, dtype: DType | None = None) -> Value:
        """The value has the type of the last operand, unless `dtype` is given."""
        operand_type = operands[-1].dtype
        positions = [operand.position for operand in operands]
        return self._append(operation, operand_type if dtype is None else dtype, operand_type, positions)

    def wrap(self, value: Value) -> Value:
        """Overflows as a narrow integer does."""
        if value.dtype.kind not in "iu" or value.dtype.itemsize == 8:
            return value
        spare_bits = self.literal(64 - 8 * value.dtype.itemsize, value.dtype)
        return self.apply("RIGHT_SHIFT", self.apply("LEFT_SHIFT", value, spare_bits), spare_bits)

    def cast(self, value: Value, dtype: DType) -> Value:
        """NumPy's `astype`."""
        if value.dtype == dtype:
            return value
        source = value.dtype
        if source.kind in "fc" and dtype.kind in "iu":
            value = self.apply("TRUNC", self.cast(value, np.finfo(source).dtype))
        if _HELD_AS[value.dtype] != _HELD_AS[dtype]:
            value = self.apply("CONVERT", value, dtype=dtype)
        value = Value(value.position, dtype)
        return self.wrap(value) if dtype.kind in "iu" and not np.can_cast(source, dtype) else value

    def finish(self, result: Value | None) -> tuple[bytes, tuple[Number, ...]]:
        """The instructions, of which `result` is the last, and the constants. Reductions need no result."""
        while result and result.position != len(self._positions) - 1:
            result = self.apply("CONVERT", result)
        return b"".join(self._positions), tuple(self._constants)

    def _append(self, operation: str, dtype: DType, operand_type: DType, operands: list[int]) -> Value:
        fields = OPERATIONS[operation], _HELD_AS[dtype], _HELD_AS[operand_type], *operands
        position = self._positions.setdefault(bytes(fields).ljust(6, b"\0"), len(self._positions))
        if position >= _cgemm._most_instructions:
            raise ValueError(f"epilogue is too long: the limit is {_cgemm._most_instructions} operations")
        return Value(position, dtype)
