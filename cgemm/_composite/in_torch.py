"""With tensors that need gradients, and under autocast and PyTorch's transforms."""

from typing import Any

import _cgemm
import torch
from torch import Tensor

from .._call.arguments import call_with
from .._epilogue.numbers import is_pythons
from .._quantized.array import Quantized
from .._torch.call import as_tensor, autocast
from .._torch.tensors import torch_makes_a_graph
from .composition import Composer, factor_gradient, what_is_special


def gemm(named: dict[str, Any], sizes: Any, options: dict[str, Any]) -> Any:
    special = what_is_special(named["a"], named["b"])
    if torch._C._is_tracing() or torch_makes_a_graph():
        raise TypeError(f"cgemm cannot be exported or traced by PyTorch with {special}")
    if torch._C._is_any_autocast_enabled():
        has_type = "out" in options or "out_dtype" in options
        named["a"], named["b"], named["c"] = autocast(named["a"], named["b"], named["c"], has_type)
    result = call_with(_cgemm._gemm_here, *named.values(), group_sizes=sizes, **options)
    if result is not NotImplemented:
        return result
    for name in "out", "stream", "progress":
        if options.pop(name, False) is not False:
            raise TypeError(
                f"cgemm cannot be differentiated with both {special} and {name}: leave the latter out"
            )

    def ready(x: Any) -> Any:
        return x if x is None or is_pythons(x) or isinstance(x, Quantized) else as_tensor(x)

    named = {name: ready(x) for name, x in named.items()}
    devices = [torch.device(x.device) for x in named.values() if isinstance(x, Tensor | Quantized)]
    device = next((x for x in devices if x.type != "cpu"), devices[0])
    named = {name: x.to(device) if isinstance(x, Tensor) else x for name, x in named.items()}
    with torch._C._DisableAutocast():
        return _TorchComposer(device).gemm(named, ready(sizes), options)


def _product(a: Any, b: Any, sizes: Any, dtype: Any, options: dict[str, Any]) -> Any:
    return _Product.apply(a, b, sizes, dtype, options)


def _versions(factors: list[Any]) -> list[int]:
    """Autograd does not see the tensors inside a Quantized, so it cannot tell that one was overwritten."""
    parts = (part for x in factors if x is not None for part in x._parts[:3])
    return [x._version for x in parts if isinstance(x, Tensor) and not x.is_inference()]


class _Product(torch.autograd.Function):  # type: ignore[misc]
    """The bare product. It is linear in each factor, so its derivatives are products too."""

    @staticmethod
    def forward(a: Any, b: Any, sizes: Any, dtype: Any, options: dict[str, Any]) -> Any:
        result = _cgemm._gemm_here(a, b, group_sizes=sizes, out_dtype=dtype, **options)
        if result is NotImplemented:
            raise TypeError(
                f"cgemm cannot take {what_is_special(a, b)} beside a tensor with no memory of its own"
            )
        return as_tensor(result)

    @staticmethod
    def setup_context(context: Any, inputs: tuple[Any, ...], result: Any) -> None:
        tensors = [x if isinstance(x, Tensor) else None for x in inputs[:3]]
        context.save_for_backward(*tensors)
        context.save_for_forward(*tensors)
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
        a, b, sizes = _Product._saved(context)
        conjugates = [x.conj() if isinstance(x, Tensor) else x for x in (a, b)]

        def gradient(position: int, x: Any) -> Any:
            # Narrow factors keep the backward pass on the fast kernels, as they did the forward one.
            narrow = g.to(x.dtype) if x.dtype.itemsize == 2 and g.is_floating_point() else g
            left, right, is_transposed = factor_gradient(
                position, narrow, conjugates[0], conjugates[1], sizes
            )
            is_summed = sizes is None and (g.shape[:-2] != x.shape[:-2])
            is_wide = is_summed or g.is_complex() != x.is_complex()
            dtype = torch.promote_types(g.dtype, torch.float32) if is_wide else x.dtype
            found = _product(left, right, sizes, dtype, context.options)
            found = (found.mT if is_transposed else found).sum_to_size(x.shape)
            return (found if x.is_complex() else found.real).to(x.dtype)

        with torch._C._DisableAutocast():
            found = [gradient(i, x) if context.needs_input_grad[i] else None for i, x in enumerate((a, b))]
        return *found, None, None, None

    @staticmethod
    def jvp(context: Any, moved_a: Any, moved_b: Any, *_: Any) -> Any:
        a, b, sizes = _Product._saved(context)
        pairs = [pair for pair in [(moved_a, b), (a, moved_b)] if pair[0] is not None and pair[1] is not None]
        first, *rest = (_product(*pair, sizes, context.dtype, context.options) for pair in pairs)
        return sum(rest, first)

    @staticmethod
    def vmap(info: Any, axes: tuple[Any, ...], *inputs: Any) -> tuple[Any, int]:
        def at(index: int) -> list[Any]:
            return [
                x if axis is None else x.select(axis, index)
                for x, axis in zip(inputs[:3], axes, strict=False)
            ]

        return torch.stack([_Product.apply(*at(index), *inputs[3:]) for index in range(info.batch_size)]), 0


class _TorchComposer(Composer):
    library = torch

    def __init__(self, device: Any) -> None:
        self.device = device

    def product(self, a: Any, b: Any, sizes: Any, dtype: str, options: dict[str, Any]) -> Any:
        return _product(a, b, sizes, dtype, options).to(self.device)

    def converted(self, x: Any, dtype: Any) -> Any:
        return x.to(dtype)

    def constant(self, x: Any) -> Any:
        return x.detach() if x.is_floating_point() or x.is_complex() else x

    def zeros(self, shape: tuple[int, ...], like: Any) -> Any:
        return torch.zeros(shape, dtype=like.dtype, device=self.device)

    def groups_of_rows(self, sizes: Any, sums: Any) -> Any:
        ends = sizes.to(self.device, torch.int64).clamp(0, len(sums)).cumsum(0)
        return torch.searchsorted(ends, torch.arange(len(sums), device=self.device), right=True)
