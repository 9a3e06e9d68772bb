"""The class `Quantized`, and `quantize`."""

import math
import operator
from collections.abc import Iterator
from typing import Any, NoReturn

import _cgemm
import numpy as np

from .checkpoints import Layout, read_awq, read_gptq
from .parts import Parts, as_part, beside, check_part_labels, for_pickle, on_host, powers_as_bytes


def _format_number(format: Any) -> int:
    if not isinstance(format, str) or format not in _cgemm._format_names:
        raise ValueError(
            f"format must be one of {', '.join(map(repr, _cgemm._format_names))}, not {format!r}"
        )
    return _cgemm._format_names.index(format)


def _read_block(block: Any) -> tuple[int, int]:
    try:
        rows, columns = map(operator.index, block)
    except (TypeError, ValueError):
        raise TypeError(f"block must be two integers, such as (1, 128), not {block!r}") from None
    if not (0 < rows < 2**63 and 0 < columns < 2**63):
        raise ValueError(f"block must be two positive sizes, not {block!r}")
    return rows, columns


def _read_order(order: Any, columns: int) -> Any:
    order = on_host(order, "order")
    if order.size and order.dtype.kind not in "iu":
        raise TypeError(f"order is {order.dtype}, but must hold integers")
    if (
        order.shape != (columns,)
        or columns >= 2**31
        or not np.array_equal(np.sort(order), np.arange(columns))
    ):
        raise ValueError(f"order must be a permutation of range({columns}), the array's columns")
    return order.astype(np.int32)


class Quantized:
    """An array held as 4-bit or 8-bit codes, with a scale for each block. `gemm` takes it as `a` or `b`.

    It stands for `(values[..., i, j] - zeros[..., i // p, j // q]) * scales[..., i // p, j // q]`.

    Parameters
    ----------
    values : array
        Of 2 to 5 axes. uint8 for "int4" and "float4_e2m1fn", with two codes a byte along the last axis, low
        nibble first. Otherwise of the type that the format names.
    scales : array
        One for each block, of any float type; or uint8, which means `2 ** (s - 127)`.
    zeros : array
        Of the same shape and any real type, for "int4" (8 by default) and "int8" (0).
    format : "int4", "int8", "float8_e4m3fn" or "float4_e2m1fn"
    block : (p, q)
        Blocks at the edges may be partial.
    order : permutation
        Stored column j is column `order[j]` of the array.

    Examples
    --------
    >>> import cgemm
    >>> w = cgemm.quantize([[7.0, -3.0], [0.5, 3.5]], "int4")
    >>> cgemm.gemm([[1.0, 2.0]], w.T)
    array([[1. , 7.5]])
    """

    __module__ = "cgemm"
    __slots__ = "__weakref__", "_order", "_parts"
    __array_ufunc__ = None  # So that NumPy and Dask leave `x @ w` to this class.

    def __init__(
        self,
        values: Any,
        scales: Any,
        zeros: Any = None,
        *,
        format: str,
        block: tuple[int, int],
        order: Any = None,
    ) -> None:
        given = {"values": values, "scales": scales, "zeros": zeros}
        values, scales = as_part(values, "values"), as_part(powers_as_bytes(scales), "scales")
        zeros = None if zeros is None else as_part(zeros, "zeros")
        self._parts = Parts(
            values, scales, zeros, None, _format_number(format), _read_block(block), tuple(range(values.ndim))
        )
        _cgemm._check_quantized(self)
        check_part_labels(given, self.shape, self._parts.block)
        self._order = None
        if order is not None:
            order = _read_order(order, self.shape[-1])
            self._order = beside(values, order)
            self._parts = self._parts._replace(places=beside(values, np.argsort(order).astype(np.int32)))

    @classmethod
    def from_gptq(
        cls, qweight: Any, qzeros: Any, scales: Any, g_idx: Any = None, *, checkpoint_format: str = "gptq"
    ) -> "Quantized":
        """A linear layer of a 4-bit GPTQ checkpoint, as (N, K). "gptq_v2" does not store its zeros less 1."""
        return cls._from_layout(read_gptq(qweight, qzeros, scales, g_idx, checkpoint_format), qweight)

    @classmethod
    def from_awq(cls, qweight: Any, qzeros: Any, scales: Any) -> "Quantized":
        """A linear layer of a 4-bit AWQ checkpoint, as (N, K)."""
        return cls._from_layout(read_awq(qweight, qzeros, scales), qweight)

    @classmethod
    def _from_layout(cls, layout: Layout, model: Any) -> "Quantized":
        values, scales, zeros = (beside(model, x) for x in layout[:3])
        return cls(values, scales, zeros, format="int4", block=(1, layout.group_size), order=layout.order)

    @property
    def shape(self) -> tuple[int, ...]:
        *stored, last = self._parts.values.shape
        stored = [*stored, last * (2 if self.format in ("int4", "float4_e2m1fn") else 1)]
        return tuple(stored[axis] for axis in self._parts.axes)

    @property
    def ndim(self) -> int:
        return len(self._parts.axes)

    @property
    def format(self) -> str:
        return _cgemm._format_names[self._parts.format]

    @property
    def block(self) -> tuple[int, int]:
        """The elements along the last two axes that share a scale."""
        stored = (1,) * (self.ndim - 2) + self._parts.block
        return stored[self._parts.axes[-2]], stored[self._parts.axes[-1]]

    @property
    def order(self) -> Any:
        """None, or the column of the array, as it was made, that each stored one is."""
        return self._order

    @property
    def device(self) -> str:
        """Either "cpu", or a GPU such as "cuda:0"."""
        return _cgemm.TensorView(self._parts.values).device

    @property
    def nbytes(self) -> int:
        """Of the arrays that products read."""
        views = [_cgemm.TensorView(x) for x in self._parts[:4] if x is not None]
        return sum(math.prod(view.shape) * view.dtype.itemsize for view in views)

    @property
    def T(self) -> "Quantized":
        """The same arrays, with the axes reversed."""
        return self._with(axes=self._parts.axes[::-1])

    @property
    def mT(self) -> "Quantized":
        """The same arrays, with the last two axes swapped."""
        *leading, rows, columns = self._parts.axes
        return self._with(axes=(*leading, columns, rows))

    @classmethod
    def _of(cls, parts: Parts, order: Any) -> "Quantized":
        """Unchecked, since each product checks its parts anyway."""
        made = object.__new__(cls)
        made._parts, made._order = parts, order
        return made

    def _with(self, **changes: Any) -> "Quantized":
        parts = [changes.get(name, x) for name, x in zip(Parts._fields, self._parts, strict=True)]
        return self._of(Parts(*parts), self._order)  # torch.compile gets `_replace` wrong.

    def __getitem__(self, key: Any) -> "Quantized":
        """Integers and slices, on the axes that lead in the stored arrays."""
        keys, axes = key if isinstance(key, tuple) else (key,), self._parts.axes
        if len(keys) > self.ndim or any(axis >= self.ndim - 2 for axis in axes[: len(keys)]):
            raise IndexError("a Quantized can be indexed only on the axes before its rows and columns")
        stored: list[Any] = [slice(None)] * self.ndim
        for axis, size, item in zip(axes, self.shape, keys, strict=False):
            if isinstance(item, bool) or not (isinstance(item, slice) or hasattr(item, "__index__")):
                raise TypeError(
                    f"a Quantized takes integers and slices as indices, not {type(item).__name__}"
                )
            if not isinstance(item, slice) and not -size <= operator.index(item) < size:
                raise IndexError(f"index {item} is outside an axis of size {size}")
            stored[axis] = item if isinstance(item, slice) else operator.index(item)
        kept = [axis for axis in range(self.ndim) if isinstance(stored[axis], slice)]
        values, scales, zeros = (None if x is None else x[tuple(stored)] for x in self._parts[:3])
        remaining = tuple(kept.index(axis) for axis in axes if axis in kept)
        return self._with(values=values, scales=scales, zeros=zeros, axes=remaining)

    def __iter__(self) -> Iterator["Quantized"]:
        """Else Python would take the refusal to index rows for their end."""
        return (self[i] for i in range(self.shape[0]))

    def __matmul__(self, other: Any) -> Any:
        return _cgemm.gemm(self, other)

    def __rmatmul__(self, other: Any) -> Any:
        return _cgemm.gemm(other, self)

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("a Quantized is not expanded unasked: call its dequantize()")

    def dequantize(self, dtype: Any = "float32") -> Any:
        """The array that it stands for, on its device and in the library of its values."""
        return _cgemm._dequantize(self, dtype)

    def arrays(self) -> tuple[Any, Any, Any]:
        """`(values, scales, zeros)`, as the constructor takes them."""
        if self._parts.axes != tuple(range(self.ndim)):
            raise ValueError(
                "this Quantized is transposed, which its arrays cannot be: transpose it back first"
            )
        return self._parts[:3]

    def _to_device(self, device: Any, dtype: Any) -> "Quantized":
        if dtype is not None:
            raise TypeError("dtype does not apply to a Quantized, which keeps its format: dequantize it")
        values, scales, zeros, places, order = (
            None if x is None else _cgemm.to_device(x, device) for x in (*self._parts[:4], self._order)
        )
        return self._of(Parts(values, scales, zeros, places, *self._parts[4:]), order)

    def __getstate__(self) -> tuple[Any, ...]:
        return *map(for_pickle, (*self._parts[:3], self._order)), self.format, *self._parts[5:]

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        values, scales, zeros, order, format, block, axes = state
        stored = Quantized(values, scales, zeros, format=format, block=block, order=order)
        self._parts, self._order = stored._parts._replace(axes=axes), stored._order

    def __repr__(self) -> str:
        return f"Quantized(shape={self.shape}, format={self.format!r}, block={self.block})"


def quantize(x: Any, format: str, block: tuple[int, int] | None = None) -> Quantized:
    """Round `x` to a `Quantized`, on its device: to nearest, by each block's largest magnitude.

    `format` is "int4", "int8", "float8_e4m3fn" or "float4_e2m1fn". The last makes MXFP4, in blocks of (1, 32)
    by default. The others make float32 scales, in blocks of (1, 128). A block that holds NaN or infinity
    becomes all NaN.
    """
    number = _format_number(format)
    block = (1, 32 if format == "float4_e2m1fn" else 128) if block is None else _read_block(block)
    values, scales = _cgemm._quantize(as_part(x, "x"), number, block)
    return Quantized(values, scales, format=format, block=block)


quantize.__module__ = "cgemm"
