"""Implements `torch.ops.cgemm.gemm`, for compilers, dispatch modes and tensors that have no memory."""

import math
from typing import Any

import _cgemm
import torch
from torch import Tensor

from .._call.shapes import product_shape
from . import routes
from .result_types import result_type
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


def _describe(*arguments: Any, **options: Any) -> Tensor:
    a, b, *_ = operands = gemm_operands(*arguments)
    dtype = result_type(operands, options.get("out_dtype"), gemm_options(**options).get("epilogue"))
    # Beside a meta tensor nothing is computed, so the result must have no elements to read either.
    tensors = [x for x in operands if isinstance(x, Tensor)]
    first = max(tensors, key=lambda x: (x.is_meta, x.is_cuda))
    return first.new_empty(product_shape(tuple(a.shape), tuple(b.shape), _broadcast), dtype=dtype)


def _differentiate(keys: Any, *arguments: Any, **options: Any) -> Tensor:
    """`torch.library.register_autograd` would give every tangent as zero, with no error."""
    operands = gemm_operands(*arguments)
    if torch.autograd.forward_ad._current_level >= 0 and routes.have_tangents(operands):
        return routes.transform(operands, gemm_options(**options))
    if torch.is_grad_enabled() and torch._C._any_requires_grad(*arguments):
        return routes.record(call_operator, gemm_options(**options), *operands)
    with torch._C._AutoDispatchBelowAutograd():
        return _OPERATOR.redispatch(keys & torch._C._after_autograd_keyset, *arguments, **options)


def _transform(keys: Any, *arguments: Any, **options: Any) -> Tensor:
    if routes.is_functionalizing():
        return _transform_by_default.call_boxed(keys, *arguments, **options)
    return routes.transform(gemm_operands(*arguments), gemm_options(**options))


def count_flops(a_shape: Any, *_: Any, out_shape: Any, **options: Any) -> Any:
    """As PyTorch counts those of `addmm`: the product alone."""
    return 2 * math.prod(out_shape) * a_shape[-1]


_OPERATOR, _TRANSFORMS = torch.ops.cgemm.gemm.default, "FuncTorchDynamicLayerFrontMode"
_transform_by_default = torch.library.get_kernel(_OPERATOR, _TRANSFORMS)
_library = torch.library.Library("cgemm", "IMPL")
_library.impl("gemm", _run, "CompositeExplicitAutograd")
_library.impl("gemm", _differentiate, "Autograd", with_keyset=True)
_library.impl("gemm", _transform, _TRANSFORMS, with_keyset=True)
torch.library.register_fake("cgemm::gemm", _describe)
