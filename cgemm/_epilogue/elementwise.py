"""NumPy's elementwise functions in terms of a program's operations.

A rule takes the program and operands that already have the types of NumPy's own loop for the function.
"""

import math
from collections.abc import Callable

import numpy as np

from .program import BOOL, INT64, UINT64, DType, Program, Value

Rule = Callable[..., Value]


def _operation(name: str, *, on_bools: str | None = None, wraps: bool = False, keeps: str = "") -> Rule:
    """One operation. `keeps` lists the kinds of value that the function leaves as they are."""

    def rule(program: Program, *operands: Value) -> Value:
        kind = operands[0].dtype.kind
        if kind in keeps:
            return operands[0]
        value = program.apply(on_bools if on_bools and kind == "b" else name, *operands)
        return program.wrap(value) if wraps else value

    return rule


def _real_only(rule: Rule) -> Rule:
    def checked(program: Program, x: Value) -> Value:
        if x.dtype.kind == "c":
            raise NotImplementedError
        return rule(program, x)

    return checked


def _logical(name: str) -> Rule:
    return lambda program, *operands: program.apply(name, *(program.cast(x, BOOL) for x in operands))


def _compare(program: Program, name: str, x: Value, y: Value) -> Value:
    if {x.dtype.kind, y.dtype.kind} != {"i", "u"}:
        return program.apply(name, x, y, dtype=BOOL)
    # No type holds both, but a negative number settles it.
    signed = x if x.dtype.kind == "i" else y
    negative = program.apply("LESS", signed, program.literal(0, INT64), dtype=BOOL)
    unsigned = program.apply(name, program.cast(x, UINT64), program.cast(y, UINT64), dtype=BOOL)
    return program.apply("WHERE", negative, program.literal(name != "EQUAL" and signed is x, BOOL), unsigned)


def _not_equal(program: Program, x: Value, y: Value) -> Value:
    return program.apply("INVERT", _compare(program, "EQUAL", x, y))


def _part_type(x: Value) -> DType:
    return np.finfo(x.dtype).dtype if x.dtype.kind == "c" else x.dtype


def _absolute(program: Program, x: Value) -> Value:
    if x.dtype.kind in "bu":
        return x
    return program.wrap(program.apply("ABSOLUTE", x, dtype=_part_type(x)))


def real_part(program: Program, x: Value) -> Value:
    return program.cast(x, _part_type(x))


def imaginary_part(program: Program, x: Value) -> Value:
    if x.dtype.kind != "c":
        return program.literal(0, x.dtype)
    return program.apply("IMAGINARY", x, dtype=_part_type(x))


def _is_infinite(program: Program, x: Value) -> Value:
    if x.dtype.kind == "c":
        parts = real_part(program, x), imaginary_part(program, x)
        return program.apply("BITWISE_OR", *(_is_infinite(program, part) for part in parts))
    if x.dtype.kind != "f":
        return program.literal(False, BOOL)
    magnitude = program.apply("ABSOLUTE", x)
    return _compare(program, "EQUAL", magnitude, program.literal(math.inf, x.dtype))


def _is_finite(program: Program, x: Value) -> Value:
    not_finite = program.apply("BITWISE_OR", _not_equal(program, x, x), _is_infinite(program, x))
    return program.apply("INVERT", not_finite)


def _ignoring_nan(name: str) -> Rule:
    def rule(program: Program, x: Value, y: Value) -> Value:
        unless_x = program.apply("WHERE", _compare(program, "EQUAL", x, x), program.apply(name, x, y), y)
        return program.apply("WHERE", _compare(program, "EQUAL", y, y), unless_x, x)

    return rule


def _reciprocal(program: Program, x: Value) -> Value:
    if x.dtype.kind not in "fc":
        raise NotImplementedError
    return program.apply("DIVIDE", program.literal(1, x.dtype), x)


def _log_add_exp(program: Program, x: Value, y: Value) -> Value:
    # The gradient of a tie goes to the second operand, so each gets its half.
    larger, smaller = program.apply("MAXIMUM", x, y), program.apply("MINIMUM", y, x)
    difference = program.apply("SUBTRACT", smaller, larger)  # NaN for equal infinities.
    is_number = _compare(program, "EQUAL", difference, difference)
    gap = program.apply("WHERE", is_number, difference, program.literal(0, x.dtype))
    return program.apply("ADD", larger, program.apply("LOG1P", program.apply("EXP", gap)))


def _other_leg(program: Program, x: Value) -> Value:
    """sqrt(1 - x * x), with no cancellation near 1."""
    one = program.literal(1, x.dtype)
    factors = program.apply("SUBTRACT", one, x), program.apply("ADD", one, x)
    return program.apply("SQRT", program.apply("MULTIPLY", *factors))


def _hyperbolic_cosine(program: Program, x: Value) -> Value:
    half = program.literal(0.5, x.dtype)
    size = program.apply(
        "MAXIMUM", x, program.apply("NEGATIVE", x)
    )  # ABSOLUTE would lose the curvature at 0.
    root = program.apply("EXP", program.apply("MULTIPLY", size, half))
    # exp(x) itself would overflow too soon.
    large = program.apply("MULTIPLY", program.apply("MULTIPLY", root, half), root)
    return program.apply("ADD", large, program.apply("DIVIDE", program.literal(0.25, x.dtype), large))


def _times(factor: float) -> Rule:
    return lambda program, x: program.apply("MULTIPLY", x, program.literal(factor, x.dtype))


_ON_REALS: dict[str, Rule] = {
    "log2": _operation("LOG2"),
    "log10": _operation("LOG10"),
    "tan": lambda program, x: program.apply("DIVIDE", program.apply("SIN", x), program.apply("COS", x)),
    "arcsin": lambda program, x: program.apply("ARCTAN2", x, _other_leg(program, x)),
    "arccos": lambda program, x: program.apply("ARCTAN2", _other_leg(program, x), x),
    "arctan": lambda program, x: program.apply("ARCTAN2", x, program.literal(1, x.dtype)),
    "cosh": _hyperbolic_cosine,
    "sinh": lambda program, x: program.apply(
        "MULTIPLY", program.apply("TANH", x), _hyperbolic_cosine(program, x)
    ),
    **dict.fromkeys(["degrees", "rad2deg"], _times(180 / math.pi)),
    **dict.fromkeys(["radians", "deg2rad"], _times(math.pi / 180)),
}

power_by_number = _operation("POWER_BY_NUMBER")

COMPARISONS: dict[str, Rule] = {
    "equal": lambda program, x, y: _compare(program, "EQUAL", x, y),
    "not_equal": _not_equal,
    "less": lambda program, x, y: _compare(program, "LESS", x, y),
    "less_equal": lambda program, x, y: _compare(program, "LESS_EQUAL", x, y),
    "greater": lambda program, x, y: _compare(program, "LESS", y, x),
    "greater_equal": lambda program, x, y: _compare(program, "LESS_EQUAL", y, x),
}

_UNCHANGED = (
    "divide remainder sign minimum maximum bitwise_and bitwise_or bitwise_xor right_shift "
    "rint sqrt exp expm1 log log1p tanh sin cos arctan2"
)

_BY_NAME: dict[str, Rule] = {
    **COMPARISONS,
    **{name: _operation(name.upper()) for name in _UNCHANGED.split()},
    **{name: _operation(name.upper(), keeps="biu") for name in ("floor", "ceil", "trunc")},
    **{
        name: _operation(name.upper(), wraps=True)
        for name in ("subtract", "negative", "floor_divide", "power", "invert", "left_shift")
    },
    "add": _operation("ADD", on_bools="BITWISE_OR", wraps=True),
    "multiply": _operation("MULTIPLY", on_bools="BITWISE_AND", wraps=True),
    "square": lambda program, x: program.wrap(program.apply("MULTIPLY", x, x)),
    "positive": lambda program, x: x,
    "reciprocal": _reciprocal,
    "float_power": _operation("POWER"),
    "exp2": lambda program, x: program.apply("POWER", program.literal(2, x.dtype), x),
    **{name: _real_only(rule) for name, rule in _ON_REALS.items()},
    "logaddexp": _log_add_exp,
    "absolute": _absolute,
    "fabs": _absolute,
    "conjugate": _operation("CONJUGATE", keeps="biuf"),
    "fmin": _ignoring_nan("MINIMUM"),
    "fmax": _ignoring_nan("MAXIMUM"),
    "logical_and": _logical("BITWISE_AND"),
    "logical_or": _logical("BITWISE_OR"),
    "logical_xor": _logical("BITWISE_XOR"),
    "logical_not": _logical("INVERT"),
    "isnan": lambda program, x: _not_equal(program, x, x),
    "isinf": _is_infinite,
    "isfinite": _is_finite,
}

NUMPY_RULES: dict[np.ufunc, Rule] = {getattr(np, name): rule for name, rule in _BY_NAME.items()}

# By name, since SciPy need not be installed.
SCIPY_RULES = {
    name: _real_only(_operation(operation))
    for name, operation in {"erf": "ERF", "expit": "SIGMOID", "ndtr": "NORMAL_CDF"}.items()
}
