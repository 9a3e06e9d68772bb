"""A differentiable call, from the bare product and an ordinary call that runs the epilogue on its sums."""

import abc
import math
from types import ModuleType
from typing import Any

import _cgemm
import ml_dtypes  # noqa: F401  It tells NumPy the names of its types.
import numpy as np

from .._call.arguments import call_with
from .._epilogue.numbers import is_pythons
from .._epilogue.tracing import Recording
from .._quantized.array import Quantized, quantize
from .shapes import check_grouped_ending, map_results, name_grouped_axes, shape_of, type_beside

_ANY_QUANTIZED = quantize(np.zeros((1, 1)), "int8")


def _specimen(x: Any) -> Any:
    """What `_cgemm._types` takes in an operand's place."""
    if isinstance(x, Quantized):
        return _ANY_QUANTIZED
    if hasattr(x, "node"):  # One of PyTorch's symbolic numbers.
        return x.node.pytype(1)
    return np.ones((), str(x.dtype).removeprefix("torch.")) if hasattr(x, "dtype") else x


def _is_past_float32(x: float) -> bool:
    return 0 < abs(x) < 2.0**-126 or 2.0**127 < abs(x) < math.inf


def what_is_special(a: Any, b: Any) -> str:
    return "a Quantized" if isinstance(a, Quantized) or isinstance(b, Quantized) else "group_sizes"


def factor_gradient(position: int, g: Any, a: Any, b: Any, sizes: Any) -> tuple[Any, Any, bool]:
    """The factors whose product, with the same groups, is the gradient of `a` or `b`; or is its transpose.

    Only the other factor is read. Neither is conjugated, and batch axes may remain to be summed.
    """
    if position == 1:
        return a.mT, g, False
    return (b, g.mT, True) if sizes is not None and g.ndim == 3 else (g, b.mT, False)


def with_batch_first(x: Any, other: Any) -> Any:
    """A factor whose first axis is mapped over, with that axis ahead of the other factor's batch."""
    return x[(slice(None), *[None] * (other.ndim + 1 - x.ndim))]


class Composer(abc.ABC):
    """Each library says how it makes arrays, and supplies the bare product."""

    library: ModuleType  # With `where`, `conj`, `concatenate`, `zeros_like` and `float32`.

    @abc.abstractmethod
    def product(self, a: Any, b: Any, sizes: Any, dtype: str, options: dict[str, Any]) -> Any:
        """Of factors with at least two axes."""

    @abc.abstractmethod
    def converted(self, x: Any, dtype: Any) -> Any: ...

    @abc.abstractmethod
    def constant(self, x: Any) -> Any:
        """The same values, with no gradient."""

    @abc.abstractmethod
    def zeros(self, shape: tuple[int, ...], like: Any) -> Any: ...

    @abc.abstractmethod
    def groups_of_rows(self, sizes: Any, sums: Any) -> Any:
        """The count of groups stands for a row past them all."""

    @abc.abstractmethod
    def identity(self, size: int, dtype: str) -> Any: ...

    def expanded(self, x: Quantized, dtype: str, is_left: bool) -> Any:
        """As a product, since its arrays may be traced."""
        identity = self.identity(x.shape[-1 if is_left else -2], dtype)
        a, b = (x, identity) if is_left else (identity, x)
        return self.product(a, b, None, dtype, {})

    def sample_shape(self, x: Any) -> tuple[int, ...]:
        """In plain numbers, for checks that must not tie a compiled graph to its sizes."""
        return shape_of(x)

    def gemm(self, named: dict[str, Any], sizes: Any, options: dict[str, Any]) -> Any:
        """The operands are this library's arrays, Python's numbers, None or Quantized."""
        a, b, alpha, beta, c, *arguments = named.values()
        shapes = {name: self.sample_shape(x) for name, x in named.items()}
        _, shape = name_grouped_axes(
            shapes, None if sizes is None else np.zeros(self.sample_shape(sizes), int)
        )
        epilogue, out_dtype = options.pop("epilogue", None), options.pop("out_dtype", None)
        recording = Recording(epilogue) if callable(epilogue) else None
        specimens = map(_specimen, named.values())
        summed, result, *_ = call_with(
            _cgemm._types, *specimens, epilogue=recording or epilogue, out_dtype=out_dtype
        )
        if options.pop("conj_a", False) and not isinstance(a, Quantized):
            a = self.library.conj(a)
        if options.pop("conj_b", False) and not isinstance(b, Quantized):
            b = self.library.conj(b)
        if alpha is c is epilogue is None:
            return self._matmul(a, b, sizes, result, options)
        if "int" in summed:
            raise TypeError(
                "integer factors with group_sizes cannot be traced or differentiated together with alpha, "
                'c or an epilogue: multiply with out_dtype="int32", and apply those to the result'
            )

        cuts_rows, ending = sizes is not None and b.ndim == 3, recording.ending if recording else None
        coded = sum(math.prod(shapes[name]) for name in "ab" if isinstance(named[name], Quantized))
        if ending and sizes is None and coded < math.prod(shape):
            # Plain factors take less memory than the sums would, and are reduced in panels.
            a, b = (
                self.expanded(x, type_beside(other), is_left) if isinstance(x, Quantized) else x
                for x, other, is_left in [(a, b, True), (b, a, False)]
            )
            options.pop("kernel", None)
            options |= {"epilogue": epilogue, "out_dtype": out_dtype}
            return call_with(_cgemm.gemm, a, b, alpha, beta, c, *arguments, **options)

        # The sums and their gradient need the range that alpha has.
        is_extreme = is_pythons(alpha) and any(_is_past_float32(x) for x in (alpha.real, alpha.imag))
        sums = self._matmul(
            a, b, sizes, np.promote_types(summed, "float64").name if is_extreme else summed, options
        )
        c = c if c is None or is_pythons(c) else self._widened(c, sums)
        if cuts_rows:
            check_grouped_ending(ending)
            groups = self.groups_of_rows(sizes, sums)
            inside = (groups < sizes.shape[0])[:, None]
            c, *arguments = (self._by_rows(x, groups, inside) for x in (c, *arguments))
        value = self._term(alpha, sums)
        if c is not None:
            value = value + self._term(beta, c)
        if cuts_rows:
            value = self.library.where(inside, value, 0)

        # With no depth, a product is its c. Its factors' ranks tell which axes may be reduced.
        left = (0,) if a.ndim == 1 else (*sums.shape[: sums.ndim - (b.ndim > 1)], 0)
        right = (0,) if b.ndim == 1 else (*(sums.shape[:-1] if a.ndim == 1 else ()), 0, sums.shape[-1])
        results = _cgemm.gemm(
            self.zeros(left, sums),
            self.zeros(right, sums),
            c=value,
            epilogue=epilogue,
            epilogue_args=arguments,
            out_dtype=out_dtype if ending else result,
        )
        if not cuts_rows:
            return results
        return map_results(
            lambda x: self.library.where(
                inside if x.ndim == 2 else inside[:, 0], x, self.library.zeros_like(x)
            ),
            results,
        )

    def _matmul(self, a: Any, b: Any, sizes: Any, dtype: str, options: dict[str, Any]) -> Any:
        sums = self.product(
            a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b, sizes, dtype, options
        )
        return sums[..., 0, :] if a.ndim == 1 else sums[..., 0] if b.ndim == 1 else sums

    def _widened(self, x: Any, sums: Any) -> Any:
        return self.converted(x, sums.dtype) if x.dtype.itemsize < 4 else x

    def _term(self, coefficient: Any, x: Any) -> Any:
        """A coefficient of 0 hides NaN in its term."""
        if coefficient is None:
            return x
        if is_pythons(coefficient):
            return coefficient * (x if coefficient else 0 if is_pythons(x) else self.library.zeros_like(x))
        return coefficient * (
            x if is_pythons(x) else self.library.where((coefficient == 0) & (x * 0 != 0), 0, x)
        )

    def _by_rows(self, x: Any, groups: Any, inside: Any) -> Any:
        """An addend for each row. NaN that the epilogue makes past the groups must reach no gradient."""
        if x is None or is_pythons(x):
            return x
        if x.ndim == 3:
            # The gradient of indexing is added up row by row, in the type of what is indexed.
            rows = self.converted(x[:, 0], self.library.float32) if x.dtype.itemsize < 4 else x[:, 0]
            rows = self.library.concatenate([rows, self.zeros((1, x.shape[2]), rows)])
            x = self.converted(rows[groups], x.dtype)
        return x if (constant := self.constant(x)) is x else self.library.where(inside, x, constant)
