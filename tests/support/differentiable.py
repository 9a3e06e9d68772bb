"""Epilogues of a sum and one argument that use every operation, and take values between 0.2 and 1."""

import numpy as np
from scipy import special

from .reductions import logsumexp, topk

UNARY = (
    "negative positive absolute fabs sign square reciprocal sqrt exp exp2 expm1 log log1p log2 log10 tanh "
    "sin cos tan arcsin arccos arctan sinh cosh degrees radians rint floor ceil trunc conjugate nan_to_num"
)
BINARY = (
    "add subtract multiply divide floor_divide remainder power float_power minimum maximum fmin fmax "
    "logaddexp arctan2"
)
FUNCTIONS = {
    **{name: lambda d, p, name=name: getattr(np, name)(d * p) for name in UNARY.split()},
    **{name: lambda d, p, name=name: getattr(special, name)(d - p) for name in ("erf", "expit", "ndtr")},
    **{name: getattr(np, name) for name in BINARY.split()},
    "remainder of several": lambda d, p: (9 * d) % p,
    "negative absolute": lambda d, p: abs(p - 3 * d),
    "powers": lambda d, p: d**2 + (d - 1) ** 3 * p**0.5 + d**0 + p**-1.5 + 2**d,
    "where": lambda d, p: np.where(d > p, d * p, -d),
    "logic": lambda d, p: np.select([(d > p) & ~(d < 0.35), (d <= p) ^ (p > 0.4) | (d == 0)], [d * d, p], d),
    "clip": lambda d, p: np.clip(d, p, 0.4),
    "integers": lambda d, p: d * (((9 * p).astype("int8") << 1) >> 1),
    "unused argument": lambda d, p: d * d,
    "unused sum": lambda d, p: p * p,
    "through complex": lambda d, p: abs(np.exp(1j * d) + p) + np.angle(d + 1j * p) + np.sign(d + 1j * p).imag,
    "to complex": lambda d, p: np.conj(np.sqrt(d + 1j * p)) * np.tanh(1j * d),
}


def reductions(axis, keepdims=False):
    """Epilogues that between them use every reduction that has a gradient, beside some that have none."""
    along = {"axis": axis, "keepdims": keepdims}

    def choices(d, p):
        chosen = (d * p).max(**along), np.min(d - p * p, **along)
        return (
            chosen
            if axis is None
            else (*chosen, topk(np.sin(d * p), 2, axis), topk(d + p, 3, axis, False)[0])
        )

    def sums(d, p):
        return (
            logsumexp(9 * d * p, **along),
            (d * d + p).sum(**along),
            np.exp(d * p).mean(**along),
            d.argmax(**along),
        )

    return [sums, choices]


# The shapes of a, b, c and an argument, and the axis. Either M or N is the longer.
REDUCED_SHAPES = [
    ([(3, 2), (2, 7), (7,), (3, 1)], 1),
    ([(3, 2), (2, 7), (3, 7), (7,)], 0),
    ([(2, 7, 2), (2, 3), (2, 1, 3), (7, 1)], -1),
    ([(7, 2), (2, 2, 3), (), (7, 3)], 1),
    ([(7, 2), (2, 3), (3,), (7, 1)], None),
    ([(3, 2), (2, 7), (7,), (3, 7)], None),
    ([(2,), (2, 2, 7), (7,), (2, 1)], 1),
    ([(2, 7, 2), (2,), (7,), (2, 7)], -1),
    ([(2,), (2,), (), ()], None),
]
