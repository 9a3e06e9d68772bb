"""Implements `torch.ops.cgemm.composite`, which is one fused call unless it must be differentiated."""

import math
from typing import Any

import _cgemm
import torch
from torch import Tensor

from .._call.arguments import call_with, take_operands
from .._quantized.array import Quantized
from .._torch import routes
from .._torch.operator import TRANSFORMS, shape_of_product
from .._torch.result_types import result_type
from .._torch.schema import gemm_options
from .in_torch import CgemmProduct, compose
from .schema import composite_operands
from .shapes import type_beside


def _run(*arguments: Any, **options: Any) -> Any:
    operands, sizes = composite_operands(*(x.detach() if isinstance(x, Tensor) else x for x in arguments))
    result = call_with(_cgemm._gemm_here, *operands, group_sizes=sizes, **gemm_options(**options))
    if result is NotImplemented:
        raise TypeError("cgemm::composite was handed a tensor that has no memory of its own")
    return result


def factor_types(a: Any, b: Any) -> tuple[Any, Any]:
    """A `Quantized` has the one that it counts as."""
    return (
        getattr(torch, type_beside(b)) if isinstance(a, Quantized) else a.dtype,
        getattr(torch, type_beside(a)) if isinstance(b, Quantized) else b.dtype,
    )


def _shape(a: Any, b: Any, sizes: Any) -> Any:
    """From those of the factors, and of any groups' sizes."""
    if sizes is None:
        return shape_of_product(a, b)
    if len(a) != 2 or len(b) not in (2, 3) or len(sizes) != 1:
        raise ValueError("group_sizes has one axis, and goes with an a of two and a b of two or three")
    return (a[0], b[2]) if len(b) == 3 else (sizes[0], a[0], b[1])


def _describe(*arguments: Any, **options: Any) -> Any:
    (a, b, *rest), sizes = composite_operands(*arguments)
    epilogue = gemm_options(**options).get("epilogue")
    dtype = result_type((*factor_types(a, b), *rest), options.get("out_dtype"), epilogue)
    first = max((x for x in arguments if isinstance(x, Tensor)), key=lambda x: (x.is_meta, x.is_cuda))
    return first.new_empty(_shape(a.shape, b.shape, None if sizes is None else sizes.shape), dtype=dtype)


def _compose(*arguments: Any, **options: Any) -> Any:
    (a, b, alpha, beta, c, *extras), sizes = composite_operands(*arguments)
    given = {name: x for name, x in gemm_options(**options).items() if x is not None}
    parts = (part for x in (a, b) if isinstance(x, Quantized) for part in x._parts[:3])
    if torch.is_grad_enabled() and torch._C._any_requires_grad(*parts):
        raise TypeError("an array requires gradients, but a Quantized gets none: detach it")
    is_bare = alpha is c is None and given.keys().isdisjoint(["epilogue", "conj_a", "conj_b"])
    if is_bare and "out_dtype" in given and min(a.ndim, b.ndim) > 1:  # As `compose` asks for it.
        return CgemmProduct.apply(a, b, sizes, given.pop("out_dtype"), given)
    operands = {"a": a, "b": b, "alpha": alpha, "beta": beta, "c": c, "epilogue_args": extras}
    return compose(take_operands(operands), sizes, given)


def _differentiate(keys: Any, *arguments: Any, **options: Any) -> Any:
    is_moving = torch.autograd.forward_ad._current_level >= 0 and routes.have_tangents(arguments)
    if is_moving or (torch.is_grad_enabled() and torch._C._any_requires_grad(*arguments)):
        return _compose(*arguments, **options)
    with torch._C._AutoDispatchBelowAutograd():
        return _OPERATOR.redispatch(keys & torch._C._after_autograd_keyset, *arguments, **options)


def _transform(keys: Any, *arguments: Any, **options: Any) -> Any:
    if routes.is_functionalizing():
        return _by_default.call_boxed(keys, *arguments, **options)
    return _compose(*arguments, **options)


def count_flops(*arguments: Any, **options: Any) -> Any:
    """As if the groups took every row. It is given the tensors themselves."""
    (a, b, *_), sizes = composite_operands(*arguments)
    if sizes is not None:
        return 2 * math.prod(a.shape) * b.shape[-1]
    return 2 * math.prod(shape_of_product(a.shape, b.shape)) * a.shape[-1]


_OPERATOR = torch.ops.cgemm.composite.default
_by_default = torch.library.get_kernel(_OPERATOR, TRANSFORMS)
_library = torch.library.Library("cgemm", "IMPL")
_library.impl(_OPERATOR, _run, "CompositeExplicitAutograd")
_library.impl(_OPERATOR, _differentiate, "Autograd", with_keyset=True)
_library.impl(_OPERATOR, _transform, TRANSFORMS, with_keyset=True)
torch.library.register_fake(_OPERATOR, _describe)
