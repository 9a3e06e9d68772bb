"""Differentiates a formula. The result is another formula, so it runs as an epilogue and has derivatives too.

Inputs are numbered as by `inputs_of`. A complex gradient is the direction of steepest ascent, as in PyTorch.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .formula import Formula, Step, input_number, needed_for, read, write
from .program import BOOL, FLOAT32, DType, Number


class _Sheet:
    """A formula's steps, and those that are added to them."""

    def __init__(self, formula: Formula) -> None:
        self.steps = list(read(formula))
        # The user's numbers are not shared, so that the steps stay the same when those change.
        self._positions = {step: i for i, step in enumerate(self.steps) if step.operation != "CONSTANT"}

    def add(self, step: Step, *, is_shared: bool = True) -> "_Term":
        position = self._positions.setdefault(step, len(self.steps)) if is_shared else len(self.steps)
        if position == len(self.steps):
            self.steps.append(step)
        return _Term(self, position)

    def literal(self, number: Number, dtype: DType) -> "_Term":
        return self.add(Step("CONSTANT", dtype, (), number))


class _Term:
    """The value of a step."""

    def __init__(self, sheet: _Sheet, position: int) -> None:
        self.sheet, self.position, self.step = sheet, position, sheet.steps[position]
        self.dtype = self.step.dtype
        self.is_complex = self.dtype.kind == "c"

    def apply(self, operation: str, *others: Any, dtype: DType | None = None) -> "_Term":
        positions = self.position, *(self.beside(x).position for x in others)
        return self.sheet.add(Step(operation, self.dtype if dtype is None else dtype, positions))

    def beside(self, x: Any) -> "_Term":
        return x if isinstance(x, _Term) else self.sheet.literal(x, self.dtype)

    def to(self, dtype: DType) -> "_Term":
        return self if dtype == self.dtype else self.apply("CONVERT", dtype=dtype)

    def conjugate(self) -> "_Term":
        return self.apply("CONJUGATE") if self.is_complex else self

    def only(self, condition: "_Term", holds: bool) -> "_Term":
        choices = (self, self.beside(0)) if holds else (self.beside(0), self)
        return condition.apply("WHERE", *choices, dtype=self.dtype)

    def scale(self, other: "_Term") -> "_Term":
        """A zero wins, so that a branch that is not taken, or a slope that has died away, makes no NaN."""
        one = self.beside(1).position
        if one in (self.position, other.position):
            return other if self.position == one else self
        is_plain = "CONSTANT" in (self.step.operation, other.step.operation)
        return self.apply("MULTIPLY" if is_plain else "SCALE", other)

    def __add__(self, other: Any) -> "_Term":
        return self.apply("ADD", other)

    def __sub__(self, other: Any) -> "_Term":
        return self.apply("SUBTRACT", other)

    def __mul__(self, other: Any) -> "_Term":
        return self.apply("MULTIPLY", other)

    def __truediv__(self, other: Any) -> "_Term":
        return self.apply("DIVIDE", other)

    def __rtruediv__(self, other: Number) -> "_Term":
        return self.beside(other) / self

    def __neg__(self) -> "_Term":
        return self.apply("NEGATIVE")


def _bell(x: _Term) -> _Term:
    """The slope of the sigmoid. As s * (1 - s), it would cancel."""
    return x.apply("SIGMOID") * (-x).apply("SIGMOID")


def _slope_of_power_by_number(_: _Term, x: _Term, y: _Term) -> _Term:
    if y.step.number == 2:
        return x + x
    lowered = x.sheet.add(y.step._replace(number=y.step.number - 1), is_shared=False)
    return y.apply("SCALE", x.apply("POWER_BY_NUMBER", lowered))


def _over_squares(numerator: _Term, x: _Term, y: _Term) -> _Term:
    """numerator / (x * x + y * y), where the squares may be out of range."""
    unit = x.apply("ABSOLUTE").apply("MAXIMUM", y.apply("ABSOLUTE"))
    x, y = x / unit, y / unit
    return numerator / unit / (x * x + y * y) / unit


Rule = Callable[..., _Term]

# For each operand: the derivative of the value z, given z and the operands.
_SLOPES: dict[str, tuple[Rule, ...]] = {
    "MULTIPLY": (lambda z, x, y: y, lambda z, x, y: x),
    "SCALE": (lambda z, x, y: y, lambda z, x, y: x),
    "DIVIDE": (lambda z, x, y: 1 / y, lambda z, x, y: -z / y),
    "REMAINDER": (lambda z, x, y: z.beside(1), lambda z, x, y: -x.apply("FLOOR_DIVIDE", y)),
    "POWER_BY_NUMBER": (_slope_of_power_by_number,),
    "POWER": (
        lambda z, x, y: y.apply("SCALE", x.apply("POWER", y - 1)),
        lambda z, x, y: z.apply("SCALE", x.apply("LOG")),
    ),
    "SQRT": (lambda z, x: 0.5 / z,),
    "EXP": (lambda z, x: z,),
    "EXPM1": (lambda z, x: x.apply("EXP"),),
    "LOG": (lambda z, x: 1 / x,),
    "LOG1P": (lambda z, x: 1 / (x + 1),),
    "LOG2": (lambda z, x: math.log2(math.e) / x,),
    "LOG10": (lambda z, x: math.log10(math.e) / x,),
    "TANH": (lambda z, x: -(z - 1) * (z + 1) if x.is_complex else _bell(x + x) * 4,),
    "SIN": (lambda z, x: x.apply("COS"),),
    "COS": (lambda z, x: -x.apply("SIN"),),
    "ARCTAN2": (lambda z, x, y: _over_squares(y, x, y), lambda z, x, y: _over_squares(-x, x, y)),
    "ERF": (lambda z, x: (-x * x).apply("EXP") * (2 / math.sqrt(math.pi)),),
    "SIGMOID": (lambda z, x: _bell(x),),
    "NORMAL_CDF": (lambda z, x: (x * x * -0.5).apply("EXP") * (1 / math.sqrt(2 * math.pi)),),
}


def _at_most(x: _Term, y: _Term) -> _Term:
    return x.apply("LESS_EQUAL", y, dtype=BOOL)


def _through_sign(g: _Term, z: _Term, x: _Term) -> _Term:
    size = x.apply("ABSOLUTE", dtype=np.finfo(x.dtype).dtype).to(x.dtype)
    return (g - g.conjugate() * z * z).scale(0.5 / size).only(x.apply("EQUAL", 0, dtype=BOOL), False)


# For each operand: its gradient, given z's gradient g, then z and the operands. Ties go to the second.
_GRADIENTS: dict[str, tuple[Rule | None, ...]] = {
    "CONVERT": (lambda g, z, x: g.to(x.dtype),),
    "WHERE": (None, lambda g, z, c, x, y: g.only(c, True), lambda g, z, c, x, y: g.only(c, False)),
    "ADD": (lambda g, z, x, y: g, lambda g, z, x, y: g),
    "SUBTRACT": (lambda g, z, x, y: g, lambda g, z, x, y: -g),
    "NEGATIVE": (lambda g, z, x: -g,),
    "ABSOLUTE": (lambda g, z, x: g.to(x.dtype).scale(x.apply("SIGN")),),
    "SIGN": (_through_sign,),
    "MINIMUM": (
        lambda g, z, x, y: g.only(_at_most(y, x), False),
        lambda g, z, x, y: g.only(_at_most(y, x), True),
    ),
    "MAXIMUM": (
        lambda g, z, x, y: g.only(_at_most(x, y), False),
        lambda g, z, x, y: g.only(_at_most(x, y), True),
    ),
    "CONJUGATE": (lambda g, z, x: g.conjugate(),),
    "IMAGINARY": (lambda g, z, x: g.to(x.dtype) * 1j,),
}


def _is_flat(step: Step) -> bool:
    """Whether it only ever jumps."""
    if step.operation == "SIGN":
        return step.dtype.kind != "c"
    return step.dtype.kind not in "fc" or step.operation in ("FLOOR_DIVIDE", "RINT", "FLOOR", "CEIL", "TRUNC")


def _gradient_of_operand(index: int, g: _Term, z: _Term) -> _Term:
    operands = [_Term(z.sheet, position) for position in z.step.operands]
    if z.step.operation in _SLOPES:
        return g.scale(_SLOPES[z.step.operation][index](z, *operands).conjugate())
    rule = _GRADIENTS[z.step.operation][index]
    assert rule, "a condition has no gradient"
    return rule(g, z, *operands)


@functools.lru_cache(1024)
def gradient(formula: Formula, wanted: int, argument_count: int) -> Formula:
    """The gradient of an input, before it is summed over broadcast axes. The value's is one more argument."""
    sheet = _Sheet(formula)
    steps = tuple(sheet.steps)
    varying: list[int] = []
    for position, step in enumerate(steps):
        if not _is_flat(step) and (input_number(step) == wanted or any(x in varying for x in step.operands)):
            varying.append(position)
    if len(steps) - 1 not in varying:
        return write([Step("CONSTANT", FLOAT32)])

    # A real gradient is a factor of the whole. It comes in last, where it cannot overflow on the way.
    incoming = sheet.add(Step("ARGUMENT", steps[-1].dtype, (), argument_count))
    found = {len(steps) - 1: incoming if incoming.is_complex else incoming.beside(1)}
    for position in reversed(varying[1:]):
        for index, operand in enumerate(steps[position].operands):
            if position in found and operand in varying:
                part = _gradient_of_operand(index, found[position], _Term(sheet, position))
                found[operand] = found[operand] + part if operand in found else part
    result = found[varying[0]]
    if not incoming.is_complex:
        wide = np.promote_types(result.dtype, incoming.dtype)
        result = result.to(wide).scale(incoming.to(wide)).to(result.dtype)
    return write(needed_for(sheet.steps, result.position))


def tangent(formula: Formula, moved: int, argument_count: int) -> Formula:
    """The value's tangent, from an input's. That is the second of two more arguments: the first is unread."""
    return gradient(gradient(formula, moved, argument_count), 1 + argument_count, argument_count + 1)
