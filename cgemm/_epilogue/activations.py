"""The named activations. Each is told whether its result is short: a float of at most 16 bits, or a byte."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .elementwise import SCIPY_RULES
from .program import FLOAT32, FLOAT64
from .stand_in import Traced, apply_rule


def _floating(x: Any, is_short: bool) -> Any:
    program = x._program
    if x.dtype.kind == "c":
        return x
    if is_short:
        if x.dtype == FLOAT64:
            x = np.maximum(x, -1e30)  # Minus infinity would make NaN of what is zero.
        program.real = FLOAT32  # Nothing cancels from here on.
    return Traced(program, program.cast(x._value, program.real))


def _sigmoid(x: Any, is_short: bool) -> Any:
    program = x._program
    if x.dtype.kind == "c":
        negative = x.real < 0
        decay = np.exp(np.where(negative, x, -x))  # The other would overflow.
        return np.where(negative, decay, 1) / (1 + decay)
    return Traced(program, program.apply("SHORT_SIGMOID" if is_short else "SIGMOID", x._value))


def _gelu(x: Any, is_short: bool) -> Any:
    program = x._program
    if is_short and x.dtype.kind != "c":
        return x * Traced(program, program.apply("SHORT_NORMAL_CDF", x._value))
    return x * Traced(program, apply_rule(program, "gelu", SCIPY_RULES["ndtr"], x._value))


def _gelu_tanh(x: Any, is_short: bool) -> Any:
    # (1 + tanh(u)) / 2 is sigmoid(2 u), which is cheaper and does not cancel.
    slope = 2 * math.sqrt(2 / math.pi)
    return x * _sigmoid(x * (slope + 0.044715 * slope * (x * x)), is_short)


def _on_floats(function: Callable[[Any, bool], Any]) -> Callable[[Any, bool], Any]:
    return lambda x, is_short: function(_floating(x, is_short), is_short)


ACTIVATIONS: dict[str, Callable[[Any, bool], Any]] = {
    "relu": lambda x, _: np.maximum(x, 0),
    "gelu": _on_floats(_gelu),
    "gelu_tanh": _on_floats(_gelu_tanh),
    "silu": _on_floats(lambda x, is_short: x * _sigmoid(x, is_short)),
    "sigmoid": _on_floats(_sigmoid),
    "tanh": _on_floats(lambda x, _: np.tanh(x)),
}
