"""The contract's rules for types, written apart from the product's so that the two can disagree."""

import ml_dtypes
import numpy as np

INTEGER_TYPES = ["bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
FLOAT8_TYPES = ["float8_e4m3fn", "float8_e5m2"]
FLOAT_TYPES = [*FLOAT8_TYPES, "float16", "bfloat16", "float32", "float64", "complex64", "complex128"]
ALL_TYPES = INTEGER_TYPES + FLOAT_TYPES

BOOL, INTEGER, FLOAT, COMPLEX = range(4)


def kind(dtype):
    return {"b": BOOL, "i": INTEGER, "u": INTEGER, "c": COMPLEX}.get(np.dtype(dtype).kind, FLOAT)


def scalar_kind(scalar):
    if scalar is None:
        return BOOL
    return INTEGER if type(scalar) is int else kind(np.asarray(scalar).dtype)


def limits(dtype):
    return ml_dtypes.finfo(np.dtype(dtype).name)


def promote(*dtypes):
    names = {np.dtype(dtype).name for dtype in dtypes}
    if names <= set(FLOAT8_TYPES):
        return np.dtype("float32")
    promoted = np.result_type(*("float16" if name in (*FLOAT8_TYPES, "bfloat16") else name for name in names))
    if promoted == "float16" and "bfloat16" in names:
        return np.dtype("float32" if "float16" in names else "bfloat16")
    return promoted


def result_type(a, b, alpha=None, beta=None, c=None):
    """The type of a result for which none is asked. `a`, `b` and `c` are types."""
    both_float8 = np.dtype(a).name in FLOAT8_TYPES and np.dtype(b).name in FLOAT8_TYPES
    operands = ["float32"] if both_float8 else [a, b]
    promoted = promote(*operands) if c is None else promote(*operands, c)
    scalars = max(scalar_kind(alpha), BOOL if c is None else scalar_kind(beta))
    if scalars <= kind(promoted):
        return promoted
    if kind(promoted) == FLOAT:
        return promote(promoted, "complex64")
    return np.dtype({INTEGER: "int64", FLOAT: "float64", COMPLEX: "complex128"}[scalars])


def working_type(a, b, result):
    """The narrowest real float in which a product that is not all integer may be summed or scaled."""
    a, b, result = np.dtype(a), np.dtype(b), np.dtype(result)
    if kind(promote(a, b)) <= INTEGER:
        narrow_result = result.itemsize <= 2 if kind(result) <= INTEGER else limits(result).bits <= 32
        return np.dtype("float32" if a.itemsize == b.itemsize == 1 and narrow_result else "float64")
    floats = [promote(a, b), result] if kind(result) >= FLOAT else [promote(a, b)]
    return np.dtype("float64" if any(limits(dtype).bits == 64 for dtype in floats) else "float32")
