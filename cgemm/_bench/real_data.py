"""Kinds of data that programs really multiply, on which the accuracy guards have more to decide.

Each turns two matrices of normal values into its own, in place, with what NumPy and PyTorch spell alike.
"""

import math
from collections.abc import Callable
from typing import Any


def relu(a: Any, b: Any) -> None:
    a *= a > 0


def softmax(a: Any, b: Any) -> None:
    a[...] = math.e ** (2 * a)
    a /= a.sum(1)[:, None]


def counts(a: Any, b: Any) -> None:
    a[...] = 3 * a * a // 1


def units(a: Any, b: Any) -> None:
    """Columns of a in units from 1e-3 to 1e3, and rows of b in their inverses."""
    scales = 1e3 ** (a[0].argsort() / (len(b) / 2) - 1)
    a *= scales
    b /= scales[:, None]


def gaussian_kernel(a: Any, b: Any) -> None:
    """Between points on a line."""
    rows, middle, columns = a[:, :1] * 1, b[:, :1] * 1, b[:1] * 1
    a[...] = math.e ** (-8 * (rows - middle.T) ** 2)
    b[...] = math.e ** (-8 * (middle - columns) ** 2)


def permutation(a: Any, b: Any) -> None:
    a[...] = a[:, 0].argsort()[:, None] == a[0].argsort()


def cluster_sums(a: Any, b: Any) -> None:
    """One-hot columns by features, of which two are all but zero, as in some sentence embeddings."""
    a[...] = a[:, 0].argsort()[:, None] == a.argmax(0)
    b[:, :2] *= 1e-32


KINDS: dict[str, Callable[[Any, Any], None]] = {
    kind.__name__: kind for kind in (relu, softmax, counts, units, gaussian_kernel, permutation, cluster_sums)
}
