"""A traced epilogue as text, which can be compared, cached, rewritten and kept in a framework's graph."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import _cgemm
import numpy as np

from .program import BOOL, FLOAT32, INT64, TYPE_NAMES, DType, Number, Program, Value

INPUTS = "SUM", "CONSTANT", "ARGUMENT"
_PARSERS: dict[str, Callable[[str], Number]] = {
    "b": "True".__eq__,
    "i": int,
    "u": int,
    "f": float,
    "c": complex,
}


class Step(NamedTuple):
    """An operation of a program, or SCALE: a product that is 0 where either factor is, even beside NaN."""

    operation: str
    dtype: DType
    operands: tuple[int, ...] = ()
    number: Number = 0  # A constant's value, or which argument.


class Formula(str):
    """Steps, of which the last is the value: "SUM float32 0;CONSTANT float32 0.5;MULTIPLY float32 0 1".

    `gemm` takes one as its epilogue, if it is within a program's limits.
    """

    __slots__ = ()


def write(steps: Sequence[Step]) -> Formula:
    def words(step: Step) -> tuple[object, ...]:
        return step.operation, step.dtype.name, *(step.operands or (step.number,))

    return Formula(";".join(" ".join(map(str, words(step))) for step in steps))


@functools.lru_cache(1024)
def read(formula: str) -> tuple[Step, ...]:
    def step(operation: str, name: str, *words: str) -> Step:
        dtype = np.dtype(name)
        if operation not in INPUTS:
            return Step(operation, dtype, tuple(map(int, words)))
        parse = _PARSERS[dtype.kind] if operation == "CONSTANT" else int
        return Step(operation, dtype, (), parse(words[0]))

    return tuple(step(*text.split()) for text in formula.split(";"))


def of_program(instructions: bytes, constants: tuple[Number, ...]) -> Formula:
    return _of_program(instructions, constants, repr(constants))  # Which tells -0.0 from 0.0.


@functools.lru_cache(1024)
def _of_program(instructions: bytes, constants: tuple[Number, ...], _: str) -> Formula:
    steps = []
    for start in range(0, len(instructions), 6):
        code, held_as, _operand_type, *operands = instructions[start : start + 6]
        operation, dtype = _cgemm._operation_names[code], np.dtype(TYPE_NAMES[held_as])
        number = constants[operands[0]] if operation == "CONSTANT" else operands[0]
        count = _cgemm._operand_counts[code]
        steps.append(Step(operation, dtype, tuple(operands[:count]), 0 if count else number))
    return write(steps)


@functools.lru_cache(1024)
def to_program(formula: Formula, summed: DType) -> tuple[bytes, tuple[Number, ...], DType]:
    """The instructions for a sum that arrives as `summed`, their constants, and the type of their value."""
    program, values = to_values(read(formula), summed)
    return *program.finish(values[-1]), values[-1].dtype


def to_values(steps: Sequence[Step], summed: DType) -> tuple[Program, list[Value]]:
    """An unfinished program, and its value for each step."""
    program = Program(FLOAT32, INT64)
    values: list[Value] = []
    for operation, dtype, positions, number in steps:
        operands = [values[position] for position in positions]
        if operation == "SUM":
            value = program.cast(program.input("SUM", summed), dtype)
        elif operation == "CONSTANT":
            value = program.constant(number, dtype)
        elif operation == "ARGUMENT":
            value = program.input(operation, dtype, int(number.real))
        elif operation == "SCALE":
            zero = program.literal(0, dtype)
            is_zero = (program.apply("EQUAL", x, zero, dtype=BOOL) for x in operands)
            either, product = program.apply("BITWISE_OR", *is_zero), program.apply("MULTIPLY", *operands)
            value = program.apply("WHERE", either, zero, product)
        else:
            value = program.apply(operation, *operands, dtype=dtype)
        values.append(value)
    return program, values


def needed_for(steps: Sequence[Step], last: int) -> list[Step]:
    """The steps that the one at `last` depends on, and then itself."""
    needed = {last}
    for position in range(last, -1, -1):
        if position in needed:
            needed.update(steps[position].operands)
    moved = {old: new for new, old in enumerate(sorted(needed))}
    return [steps[old]._replace(operands=tuple(moved[x] for x in steps[old].operands)) for old in moved]


@functools.lru_cache(1024)
def inputs_of(formula: Formula) -> dict[int, DType]:
    """The types of what it reads, by number: 0 is the sum, and its arguments follow."""
    return {number: step.dtype for step in read(formula) if (number := input_number(step)) is not None}


def input_number(step: Step) -> int | None:
    if step.operation == "ARGUMENT":
        return 1 + int(step.number.real)
    return 0 if step.operation == "SUM" else None


class Stage(NamedTuple):
    formula: Formula
    arguments: tuple[int, ...]  # Which of the whole formula's. The values of the stages follow those.
    dtype: DType


def _fits(steps: Sequence[Step]) -> bool:
    operations = [step.operation for step in steps]
    spare = 4  # For SCALE's zeros, one of each type, and again for converting the sum.
    return (
        len(steps) + 4 * operations.count("SCALE") + 2 * spare <= _cgemm._most_instructions
        and operations.count("CONSTANT") + spare <= _cgemm._most_constants
        and operations.count("ARGUMENT") <= _cgemm._most_arguments
    )


def _stage(steps: Sequence[Step]) -> Stage:
    used = tuple(int(step.number.real) for step in steps if step.operation == "ARGUMENT")
    steps = [x._replace(number=used.index(x.number)) if x.operation == "ARGUMENT" else x for x in steps]
    return Stage(write(steps), used, steps[-1].dtype)


@functools.lru_cache(1024)
def stages(formula: Formula, argument_count: int) -> tuple[Stage, ...]:
    """Cuts a formula into some that are within a program's limits, which a derivative need not be."""
    steps, found = list(read(formula)), list[Stage]()
    while not _fits(steps):
        fitting: dict[int, set[int]] = {}  # The steps that fit in a program with all that they need.
        for i, step in enumerate(steps):
            if all(x in fitting for x in step.operands):
                needed = {i}.union(*(fitting[x] for x in step.operands))
                if _fits([steps[x] for x in needed]):
                    fitting[i] = needed
        cut = max(fitting, key=lambda i: len(fitting[i]))
        found.append(_stage(needed_for(steps, cut)))
        steps[cut] = Step("ARGUMENT", steps[cut].dtype, (), argument_count + len(found) - 1)
        steps = needed_for(steps, len(steps) - 1)
    return *found, _stage(steps)
