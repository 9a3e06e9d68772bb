"""Implements `torch.ops.cgemm.gemm` and `reduce`, for compilers, modes and tensors without memory."""

import functools
import math
from typing import Any

import _cgemm
import torch
from torch import Tensor

from .._call.shapes import product_shape
from .._epilogue.reducing import Reducing
from . import routes
from .result_types import result_types
from .schema import call_operator, gemm_operands, gemm_options


def _run(*arguments: Any, **options: Any) -> Tensor:
    operands = [x.detach() if isinstance(x, Tensor) else x for x in gemm_operands(*arguments)]
    result = _cgemm._gemm_here(*operands[:5], epilogue_args=operands[5:], **gemm_options(**options))
    if result is NotImplemented:
        raise TypeError("cgemm::gemm was handed a tensor that has no memory of its own")
    return result


def _broadcast(size: Any, other: Any) -> Any:
    """PyTorch's own, which knows what may be asked of a symbolic size."""
    return torch.broadcast_shapes((size,), (other,))[0]


def shape_of_product(a_shape: Any, b_shape: Any) -> Any:
    return product_shape(tuple(a_shape), tuple(b_shape), _broadcast)


def _describe(*arguments: Any, **options: Any) -> Any:
    a, b, *_ = operands = gemm_operands(*arguments)
    epilogue = gemm_options(**options).get("epilogue")
    types = result_types(operands, options.get("out_dtype"), epilogue)
    # Beside a meta tensor nothing is computed, so the result must have no elements to read either.
    tensors = [x for x in operands if isinstance(x, Tensor)]
    first = max(tensors, key=lambda x: (x.is_meta, x.is_cuda))
    shape = shape_of_product(a.shape, b.shape)
    if not isinstance(epilogue, Reducing):
        return first.new_empty(shape, dtype=types[0])
    return [first.new_empty(own, dtype=x) for own, x in zip(epilogue.shapes(shape), types, strict=True)]


def _differentiate(operator: Any, keys: Any, *arguments: Any, **options: Any) -> Any:
    """`torch.library.register_autograd` would give every tangent as zero, with no error."""
    operands = gemm_operands(*arguments)
    if torch.autograd.forward_ad._current_level >= 0 and routes.have_tangents(operands):
        return routes.transform(operands, gemm_options(**options))
    if torch.is_grad_enabled() and torch._C._any_requires_grad(*arguments):
        return routes.record(call_operator, gemm_options(**options), operands)
    with torch._C._AutoDispatchBelowAutograd():
        return operator.redispatch(keys & torch._C._after_autograd_keyset, *arguments, **options)


def _transform(by_default: Any, keys: Any, *arguments: Any, **options: Any) -> Any:
    if routes.is_functionalizing():
        return by_default.call_boxed(keys, *arguments, **options)
    return routes.transform(gemm_operands(*arguments), gemm_options(**options))


def count_flops(a_shape: Any, b_shape: Any, *_: Any, **options: Any) -> Any:
    """As PyTorch counts those of `addmm`: the product alone."""
    return 2 * math.prod(shape_of_product(a_shape, b_shape)) * a_shape[-1]


TRANSFORMS = "FuncTorchDynamicLayerFrontMode"
_library = torch.library.Library("cgemm", "IMPL")
for _operator in torch.ops.cgemm.gemm.default, torch.ops.cgemm.reduce.default:
    _by_default = torch.library.get_kernel(_operator, TRANSFORMS)
    _library.impl(_operator, _run, "CompositeExplicitAutograd")
    _library.impl(_operator, functools.partial(_differentiate, _operator), "Autograd", with_keyset=True)
    _library.impl(_operator, functools.partial(_transform, _by_default), TRANSFORMS, with_keyset=True)
    torch.library.register_fake(_operator, _describe)
