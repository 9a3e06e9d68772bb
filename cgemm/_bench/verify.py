"""Checks a result in quadratic time, where it lies."""

import math
from typing import Any

import ml_dtypes
import numpy as np

from .arrays import NumPyArrays, Product

PROBES = 4
SAMPLED_ROWS = 32


class Verifier:
    """Compares `result @ v` with `a @ (b @ v)` for random vectors v; after an epilogue, some whole rows."""

    def __init__(self, arrays: NumPyArrays, product: Product) -> None:
        self.arrays, self.case = arrays, product.case
        case, random = self.case, np.random.default_rng(0)
        self.wide = "complex128" if "complex" in case.operand_type else "float64"
        if case.is_integer and not case.fusion:
            self.wide = "int64"
        a, b = (arrays.convert(operand, self.wide) for operand in product.operands())
        if case.fusion:
            self.rows = np.linspace(0, case.m - 1, SAMPLED_ROWS).astype(int).tolist()
            product = product.with_norms() if case.fusion.vectors_are_norms else product
            rows, columns = (arrays.to_numpy(arrays.convert(x, self.wide)) for x in product.vectors)
            sums = arrays.to_numpy(a[..., self.rows, :] @ b)
            self.expected = case.fusion.reference(sums, rows[..., self.rows, :], columns)
        elif case.is_integer:
            # Odd, so that no error can vanish modulo 2^64.
            self.probe = arrays.from_numpy(random.integers(0, 2**62, case.n) | 1)
            self.expected = self._wrapped(a, (b * self.probe).sum(-1)[..., None, :])
        else:
            self.probe = arrays.from_numpy(random.choice([-1.0, 1.0], (case.n, PROBES)).astype(self.wide))
            self.expected = a @ (b @ self.probe)
            # The length that each row of the result has for independent operands.
            self.typical = length(a) * length(length(b))[..., None] / math.sqrt(case.k)

    def check(self, result: Any) -> tuple[bool, float]:
        """Whether the result is right, and an estimate of its relative error in norm."""
        if self.case.fusion:
            return self._check_rows(result)
        result = self.arrays.convert(result, self.wide)
        if self.case.is_integer:
            right = bool((self._wrapped(result, self.probe) == self.expected).all())
            return right, 0 if right else math.inf
        residual = length(result @ self.probe - self.expected)
        error = float(length(residual.reshape(-1)) / length(self.expected.reshape(-1)))
        # Roundings have random signs, so in a sum of them they add as squares do.
        narrow = ml_dtypes.finfo(self.case.result_type)
        rounding = 2 * float(narrow.eps) * (length(result) + float(narrow.tiny) * math.sqrt(self.case.n))
        allowed = math.sqrt(PROBES) * (rounding + self._summation_error() * self.typical)
        return bool((residual <= allowed).all()) and math.isfinite(error), error

    def _summation_error(self) -> float:
        """Over ten times what right methods give, relative to a typical element."""
        case = self.case
        if case.precision == "tf32" or "float8" in case.operand_type:
            return 2.0**-7
        if "16" in case.operand_type:  # Tensor cores truncate, so these errors do not cancel.
            return max(32, case.k / 4) * 2.0**-23
        if case.operand_type in ("float32", "complex64"):
            return max(32, 2 * math.sqrt(case.k)) * 2.0**-23
        return max(32, 2 * math.sqrt(case.k + case.n)) * 2.0**-52  # The check's own error counts too.

    def _wrapped(self, matrix: Any, vector: Any) -> Any:
        return self.arrays.convert((matrix * vector).sum(-1), self.case.result_type)

    def _check_rows(self, result: Any) -> tuple[bool, float]:
        found = self.arrays.to_numpy(self.arrays.convert(result[..., self.rows, :], self.wide))
        difference, size = abs(found - self.expected), abs(self.expected)
        allowed = float(ml_dtypes.finfo(self.case.result_type).eps) * size + 2.0**-14 * size.mean()
        written = not bool((result != result).any())
        return written and bool((difference <= allowed).all()), float(
            np.linalg.norm(difference) / np.linalg.norm(size)
        )


def length(vectors: Any) -> Any:
    return (abs(vectors) ** 2).sum(-1) ** 0.5
