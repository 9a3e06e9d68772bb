"""Implements `torch.ops.cgemm.gemm`, for compilers, dispatch modes and tensors that have no memory."""

import math
from typing import Any

import _cgemm
import torch
from torch import Tensor

from .._call.shapes import product_shape
from . import batching, gradients
from .result_types import result_type
from .schema import gemm_operands, gemm_options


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


def _save(ctx: Any, inputs: tuple[Any, ...], keyword_only_inputs: dict[str, Any], output: Tensor) -> None:
    gradients.save(ctx, gemm_operands(*inputs), gemm_options(**keyword_only_inputs), output)


def _backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    a, b, alpha, beta, c, *arguments = gradients.backward(ctx, gradient)
    # The dispatcher drops trailing arguments that have their default values.
    return (a, b, None, None, c, alpha, beta, *arguments)[: len(ctx.needs_input_grad)]


def _map(info: Any, axes: tuple[Any, ...], *arguments: Any, **options: Any) -> tuple[Tensor, int]:
    operands = gemm_operands(*arguments)
    a, b, _, _, c, alpha, beta, *rest = axes + (None,) * 5
    axes = (a, b, alpha, beta, c, *rest)[: len(operands)]
    return batching.multiply_batch(info.batch_size, axes, operands, gemm_options(**options)), 0


def count_flops(a_shape: Any, *_: Any, out_shape: Any, **options: Any) -> Any:
    """As PyTorch counts those of `addmm`: the product alone."""
    return 2 * math.prod(out_shape) * a_shape[-1]


torch.library.impl("cgemm::gemm", "default", _run)
torch.library.register_fake("cgemm::gemm", _describe)
torch.library.register_autograd("cgemm::gemm", _backward, setup_context=_save)
torch.library.register_vmap("cgemm::gemm", _map)
