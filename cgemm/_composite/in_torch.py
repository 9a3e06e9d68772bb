"""With tensors that need gradients, and under autocast and PyTorch's transforms."""

from typing import Any

import _cgemm
import torch
from torch import Tensor

from .._call.arguments import call_with
from .._epilogue.numbers import is_pythons
from .._quantized.array import Quantized
from .._quantized.parts import Parts
from .._torch import gradients, routes
from .._torch.call import as_tensor, autocast
from .._torch.tensors import keeping_outer_tangents, torch_makes_a_graph
from .composition import Composer, factor_gradient, what_is_special, with_batch_first
from .schema import call_composite, holds_tensors
from .shapes import shape_of

_SYMBOLIC = torch.SymInt, torch.SymFloat


def gemm(named: dict[str, Any], sizes: Any, options: dict[str, Any]) -> Any:
    special = what_is_special(named["a"], named["b"])
    if torch._C._is_any_autocast_enabled():
        has_type = "out" in options or "out_dtype" in options
        named["a"], named["b"], named["c"] = autocast(named["a"], named["b"], named["c"], has_type)
    unfit = [name for name in ("out", "stream", "progress") if name in options]
    is_recorded = torch._C._is_tracing() or torch_makes_a_graph()
    if not is_recorded and (unfit or not _is_shown_to_a_mode(named["a"], named["b"])):
        result = call_with(_cgemm._gemm_here, *named.values(), group_sizes=sizes, **options)
        if result is not NotImplemented:
            return result
    if unfit:
        raise TypeError(
            f"cgemm cannot be differentiated or exported with both {special} and {unfit[0]}: "
            "leave the latter out"
        )
    return compose({name: _ready(x) for name, x in named.items()}, _ready(sizes), options)


def _is_shown_to_a_mode(*factors: Any) -> bool:
    """Integers are not, since their epilogue cannot run apart."""
    return (
        torch._C._len_torch_dispatch_stack() > 0
        and all(map(holds_tensors, factors))
        and any(isinstance(x, Quantized) or x.is_floating_point() or x.is_complex() for x in factors)
    )


def _ready(x: Any) -> Any:
    return x if x is None or is_pythons(x) or isinstance(x, (Quantized, *_SYMBOLIC)) else as_tensor(x)


def _of_tensors(x: Any) -> Any:
    if holds_tensors(x):
        return x
    return x._with(**{name: _ready(part) for name, part in zip(Parts._fields[:4], x._parts, strict=False)})


def _device(x: Any) -> Any:
    return torch.device((x._parts.values if isinstance(x, Quantized) and holds_tensors(x) else x).device)


def compose(named: dict[str, Any], sizes: Any, options: dict[str, Any]) -> Any:
    devices = [_device(x) for x in named.values() if isinstance(x, Tensor | Quantized)]
    device = next((x for x in devices if x.type != "cpu"), devices[0])
    named = {name: x.to(device) if isinstance(x, Tensor) else x for name, x in named.items()}
    with torch._C._DisableAutocast():
        return _TorchComposer(device).gemm(named, sizes, options)


def _dispatch(a: Any, b: Any, sizes: Any, dtype: Any, options: dict[str, Any]) -> Any:
    operands = _of_tensors(a), _of_tensors(b), None, None, None
    return call_composite(operands, sizes, options | {"out_dtype": dtype})


def _product(a: Any, b: Any, sizes: Any, dtype: Any, options: dict[str, Any]) -> Any:
    if torch._C._are_functorch_transforms_active():
        multiply = _dispatch if routes.is_functionalizing() else CgemmProduct.apply
    else:
        multiply = _dispatch if routes.is_intercepted() else _apply
    return multiply(a, b, sizes, dtype, options)


def _versions(factors: list[Any]) -> list[int]:
    """Autograd does not see the tensors inside a Quantized, so it cannot tell that one was overwritten."""
    parts = (part for x in factors if x is not None for part in x._parts[:3])
    return [x._version for x in parts if isinstance(x, Tensor) and not x.is_inference()]


def _narrowed(g: Any, types: list[Any]) -> tuple[Any, Any]:
    """In the 16-bit type of the plain factors, which keeps the products fast; and any unit that it is in."""
    dtype = max(types, key=lambda x: x.itemsize)
    is_narrow = dtype in (torch.float16, torch.bfloat16) and all(x == dtype or x.itemsize == 1 for x in types)
    if is_narrow and g.dtype == torch.float32 and not torch.is_grad_enabled():
        return gradients.narrow(g, None, dtype)
    return g, None


class CgemmProduct(torch.autograd.Function):  # type: ignore[misc]
    """The bare product. It is linear in each factor, so its derivatives are products too."""

    @staticmethod
    def forward(a: Any, b: Any, sizes: Any, dtype: Any, options: dict[str, Any]) -> Any:
        # Forward mode makes tangents of lazy zeros, which have no memory.
        a, b = (x.clone() if isinstance(x, Tensor) and x._is_zerotensor() else x for x in (a, b))
        if not routes.is_intercepted():
            result = _cgemm._gemm_here(a, b, group_sizes=sizes, out_dtype=dtype, **options)
            if result is not NotImplemented:
                return as_tensor(result)
        return _dispatch(a, b, sizes, dtype, options)

    @staticmethod
    def setup_context(context: Any, inputs: tuple[Any, ...], result: Any) -> None:
        a, b, sizes = (x if isinstance(x, Tensor) else None for x in inputs[:3])
        for_a, for_b = (x is not None and x.requires_grad for x in (a, b))
        context.save_for_backward(a if for_b else None, b if for_a else None, sizes)
        context.save_for_forward(a, b, sizes)
        context.layouts = [None if x is None else (x.shape, x.dtype, x.stride()) for x in (a, b)]
        context.quantized = [x if isinstance(x, Quantized) else None for x in inputs[:3]]
        context.versions = _versions(context.quantized)
        context.dtype, context.options = (
            inputs[3],
            {name: x for name, x in inputs[4].items() if name != "kernel"},
        )

    @staticmethod
    def _saved(context: Any) -> list[Any]:
        if _versions(context.quantized) != context.versions:
            raise RuntimeError(
                "a Quantized that a gradient needs has been modified in place since the product"
            )
        return [y if x is None else x for x, y in zip(context.saved_tensors, context.quantized, strict=True)]

    @staticmethod
    def backward(context: Any, g: Any) -> tuple[Any, ...]:
        a, b, sizes = CgemmProduct._saved(context)
        conjugates = [x.conj() if isinstance(x, Tensor) else x for x in (a, b)]
        g, unit = _narrowed(g, [layout[1] for layout in context.layouts if layout])

        def gradient(position: int, shape: Any, dtype: Any, strides: tuple[int, ...]) -> Any:
            left, right, is_transposed = factor_gradient(position, g, conjugates[0], conjugates[1], sizes)
            # Autograd would copy it into its factor's order. Groups can cut only the rows of a result.
            if gradients.is_by_columns(strides) and (sizes is None or right.ndim == 2):
                left, right, is_transposed = right.mT, left.mT, True
            is_summed = sizes is None and (g.shape[:-2] != shape[:-2])
            is_wide = is_summed or unit is not None or g.is_complex() != dtype.is_complex
            wide = torch.promote_types(g.dtype, torch.float32) if is_wide else dtype
            found = _product(left, right, sizes, wide, context.options)
            found = (found.mT if is_transposed else found).sum_to_size(shape)
            found = found if unit is None else found * unit
            return (found if dtype.is_complex else found.real).to(dtype)

        with torch._C._DisableAutocast():
            found = [
                gradient(i, *x) if context.needs_input_grad[i] else None
                for i, x in enumerate(context.layouts)
            ]
        return *found, None, None, None

    @staticmethod
    def jvp(context: Any, moved_a: Any, moved_b: Any, *_: Any) -> Any:
        with keeping_outer_tangents(CgemmProduct._saved(context)) as (a, b, sizes):
            pairs = [(x, y) for x, y in [(moved_a, b), (a, moved_b)] if x is not None and y is not None]
            first, *rest = (_product(x, y, sizes, context.dtype, context.options) for x, y in pairs)
            return sum(rest, first)

    @staticmethod
    def vmap(info: Any, axes: tuple[Any, ...], *inputs: Any) -> tuple[Any, int]:
        """One product after another with groups, which have no batch axis to spare."""
        a, b, sizes, *rest = inputs
        if sizes is None and isinstance(b, Quantized):
            return _product(with_batch_first(a.movedim(axes[0], 0), b), b, sizes, *rest), 0
        if sizes is None:
            return _product(a, with_batch_first(b.movedim(axes[1], 0), a), sizes, *rest), 0

        def at(index: int) -> list[Any]:
            return [
                x if axis is None else x.select(axis, index)
                for x, axis in zip(inputs[:3], axes, strict=False)
            ]

        return torch.stack(
            [CgemmProduct.apply(*at(index), *inputs[3:]) for index in range(info.batch_size)]
        ), 0


# Function.apply reads the signature of `forward` in every call, which takes longer than all the rest.
_apply = super(torch.autograd.Function, CgemmProduct).apply


def _sample(size: Any) -> int:
    """One that depends on data has no example. The tracer's are tensors."""
    if not isinstance(size, torch.SymInt):
        return int(size)
    return 2 if size.node.hint is None else int(size.node.hint)


class _TorchComposer(Composer):
    library = torch

    def __init__(self, device: Any) -> None:
        self.device = device

    def product(self, a: Any, b: Any, sizes: Any, dtype: str, options: dict[str, Any]) -> Any:
        return _product(a, b, sizes, dtype, options).to(self.device)

    def expanded(self, x: Quantized, dtype: str, is_left: bool) -> Any:
        """A mode that only watches is shown no product, which it would count."""
        is_fake = torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.FAKE) is not None
        if is_fake or torch._C._is_tracing() or torch_makes_a_graph():
            return super().expanded(x, dtype, is_left)
        return as_tensor(x.dequantize(dtype)).to(self.device)

    def identity(self, size: int, dtype: str) -> Any:
        return torch.eye(size, dtype=getattr(torch, dtype), device=self.device)

    def sample_shape(self, x: Any) -> tuple[int, ...]:
        return tuple(_sample(size) for size in shape_of(x))

    def _term(self, coefficient: Any, x: Any) -> Any:
        if isinstance(coefficient, _SYMBOLIC):  # To ask whether it is 0 would tie the graph to the answer.
            coefficient = torch.scalar_tensor(coefficient, dtype=torch.float64, device=self.device)
        return super()._term(coefficient, x)

    def converted(self, x: Any, dtype: Any) -> Any:
        return x.to(dtype)

    def constant(self, x: Any) -> Any:
        return x.detach() if x.is_floating_point() or x.is_complex() else x

    def zeros(self, shape: tuple[int, ...], like: Any) -> Any:
        return torch.zeros(shape, dtype=like.dtype, device=self.device)

    def groups_of_rows(self, sizes: Any, sums: Any) -> Any:
        rows = sums.shape[0]
        ends = sizes.to(self.device, torch.int64).clamp(0, rows).cumsum(0)
        return torch.searchsorted(ends, torch.arange(rows, device=self.device), right=True)
