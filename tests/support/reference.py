"""The accuracy promise, checked element by element against numpy.matmul in a wider type."""

import numpy as np

from .dtypes import BOOL, COMPLEX, FLOAT8_TYPES, INTEGER, kind, limits, promote, scalar_kind, working_type


def assert_product(
    result, a, b, alpha=None, beta=None, c=None, *, conj_a=False, conj_b=False, bound="classical", eps=None
):
    """Asserts that `result` is `alpha * a @ b + beta * c`, rounded once to its type.

    Integer arithmetic must be exact. Otherwise `bound` is the promise held to: "classical" for any input,
    "typical" for normal and uniform data, "exact" for whole numbers, or a number, the largest ratio allowed.
    `eps` replaces that of the type summed in. A NaN passes only where the reference has one.
    """
    __tracebackhide__ = True
    result, a, b = np.asarray(result), np.asarray(a), np.asarray(b)
    c = None if c is None else np.asarray(c)
    others = max(scalar_kind(alpha), BOOL if c is None else max(scalar_kind(beta), kind(c.dtype)))
    alpha, beta = (1 if x is None else np.asarray(x, object).item() for x in (alpha, beta))
    integer_sum = kind(promote(a.dtype, b.dtype)) <= INTEGER

    if integer_sum and max(others, kind(result.dtype)) <= INTEGER:
        with np.errstate(over="ignore"):
            exact = np.uint64(int(alpha) % 2**64) * _integer_product(a, b).astype(np.uint64)
            if c is not None:
                exact = exact + np.uint64(int(beta) % 2**64) * c.astype(np.uint64)
        np.testing.assert_array_equal(result, np.asarray(exact).astype(result.dtype), strict=True)
        return

    working = limits(working_type(a.dtype, b.dtype, result.dtype))
    wide = np.longdouble if working.bits == 64 and bound != "exact" else np.float64
    with np.errstate(all="ignore"):
        if integer_sum:
            product = _widen(_integer_product(a, b), wide)
            magnitude = abs(product)
        else:
            x, y = _widen(a, wide), _widen(b, wide)
            product = (x.conj() if conj_a else x) @ (y.conj() if conj_b else y)
            magnitude = _magnitude_product(abs(x), abs(y)) if bound != "exact" else 0
        exact, scale = _scaled(alpha, product), _scaled(abs(alpha), magnitude)
        if c is not None:
            exact = exact + _scaled(beta, _widen(c, wide))
            scale = scale + _scaled(abs(beta), abs(_widen(c, wide)))
        assert result.shape == np.shape(product)

        terms = a.shape[-1] * (2 if np.iscomplexobj(product) else 1)
        ratio = {"classical": max(16, terms), "typical": max(16, terms**0.5), "exact": 0}.get(bound, bound)
        underflow = wide(working.smallest_subnormal) * max(1, abs(alpha))
        tolerance = ratio * (wide(eps or working.eps) * scale + underflow)
        good = _within(result, np.asarray(exact), np.broadcast_to(tolerance, result.shape), working)
    if not good.all():
        wrong = np.argwhere(~np.atleast_1d(good))
        first = tuple(wrong[0].tolist())[: result.ndim]
        raise AssertionError(
            f"{len(wrong)} of {good.size} elements are wrong, between {wrong.min(0)} and {wrong.max(0)}: "
            f"at {first}, {result[first]} is not {np.asarray(exact)[first]} "
            f"within {np.broadcast_to(tolerance, result.shape)[first]:.3g} (a ratio of {ratio:.3g})"
        )


def _widen(array, wide):
    array = np.asarray(array)
    if kind(array.dtype) == COMPLEX:
        return array.astype(np.result_type(wide, np.complex64))
    return (array if kind(array.dtype) <= INTEGER else array.astype(np.float64)).astype(wide)


def _scaled(coefficient, term):
    """A zero coefficient hides NaN, and a real one keeps the parts of a complex term apart."""
    term = np.asarray(term)
    if coefficient == 0:
        return np.zeros_like(term)
    return term if coefficient == 1 else term * np.asarray(coefficient + 0.0)


def _magnitude_product(x, y):
    """A bound needs no more than float64, which is far faster, unless it leaves that type's range."""
    product = x.astype(np.float64) @ y.astype(np.float64)
    return product if x.dtype == np.float64 or np.all((product > 1e-290) & (product < 1e290)) else x @ y


def _integer_product(a, b):
    """The sums modulo 2^64."""
    x, y = a.astype(np.float64), b.astype(np.float64)
    if abs(x).max(initial=0) * abs(y).max(initial=0) * a.shape[-1] < 2**53:
        return np.asarray(x @ y).astype(np.int64)
    sums = np.uint64 if promote(a.dtype, b.dtype).kind == "u" else np.int64
    return np.asarray(a.astype(sums) @ b.astype(sums))


def _within(result, exact, tolerance, working):
    found = _widen(result, np.longdouble if result.dtype.itemsize >= 8 else exact.real.dtype)
    if kind(result.dtype) == BOOL:
        return np.where(result, (exact != 0) | (tolerance > 0), abs(exact) <= tolerance)
    if kind(result.dtype) == COMPLEX:
        if limits(result.dtype).bits == working.bits:
            near = abs(found - exact) <= tolerance
        else:
            near = _rounds_from(found.real, exact.real, tolerance, result.dtype)
            near &= _rounds_from(found.imag, exact.imag, tolerance, result.dtype)
        return np.where(np.isfinite(exact), near, ~np.isfinite(found))
    special = _round(exact, result.dtype)
    same = (found == special) | (np.isnan(found) & np.isnan(special))
    return np.where(np.isfinite(exact), _rounds_from(found, exact, tolerance, result.dtype), same)


def _rounds_from(found, exact, tolerance, dtype):
    """Whether some value within the tolerance rounds to `found`."""
    return (_round(exact - tolerance, dtype) <= found) & (found <= _round(exact + tolerance, dtype))


def _round(values, dtype):
    """The contract's conversion to `dtype`, staying in a wide float: casts may round twice, or wrap."""
    if kind(dtype) == INTEGER:
        lowest, highest = np.longdouble(np.iinfo(dtype).min), np.longdouble(np.iinfo(dtype).max)
        return np.where(np.isnan(values), 0, np.clip(np.rint(values).astype(np.longdouble), lowest, highest))
    narrow = limits(dtype)
    last_place = np.maximum(np.frexp(values)[1] - 1, narrow.minexp) - narrow.nmant
    rounded = np.ldexp(np.rint(np.ldexp(values, -last_place)), last_place)
    largest = float(narrow.max)
    if dtype.name not in FLOAT8_TYPES:
        return np.where(abs(rounded) > largest, np.copysign(np.inf, values), rounded)
    infinite = np.nan if dtype.name == "float8_e4m3fn" else values
    return np.where(np.isinf(values), infinite, np.clip(rounded, -largest, largest))
