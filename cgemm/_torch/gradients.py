"""The backward pass. No intermediate value overflows or underflows for want of range."""

import math
from collections.abc import Sequence
from typing import Any

import _cgemm
import torch
from torch import Tensor

from .._epilogue import derivative
from .._epilogue.formula import Formula, inputs_of, read
from .._epilogue.tracing import formula_of_name
from . import formulas, routes
from .result_types import working_type
from .schema import Operands, Options, torch_type
from .tensors import PLAIN_CLASSES

# What a gradient needs to know of an operand whose elements it does not read: shape, type, device, strides.
Layout = tuple[Any, torch.dtype, torch.device, tuple[int, ...]]


def formula_and_type(ctx: Any) -> tuple[Formula | None, torch.dtype]:
    """The epilogue, and the type of the sums and of their gradient."""
    epilogue, result = ctx.options.get("epilogue"), ctx.result[1]
    types = [layout[1] for layout in ctx.layouts[:5] if layout]
    if not isinstance(epilogue, Formula):
        wide = working_type(*types, result)
        return epilogue and formula_of_name(epilogue, str(wide).removeprefix("torch.")), wide
    summed = torch_type(inputs_of(epilogue).get(0)) or torch.float32
    is_exact = not (summed.is_floating_point or summed.is_complex)
    return epilogue, summed if is_exact else working_type(*types, summed)


def _derivatives(formula: Formula, wanted: Sequence[bool]) -> dict[int, Formula]:
    """By the number of the formula's input."""
    inputs = any(wanted[:5]), *wanted[5:]
    return {
        i: derivative.gradient(formula, i, len(inputs) - 1) for i, is_wanted in enumerate(inputs) if is_wanted
    }


def _result_suffices(name: str, dtype: torch.dtype, wide: torch.dtype) -> bool:
    """Whether a result that was rounded from `wide` to `dtype` tells the derivative, with no product."""
    if name == "relu":  # It needs only the sign, which a type of the same range keeps.
        return bool(torch.finfo(dtype).tiny == torch.finfo(wide).tiny)
    return name in ("sigmoid", "tanh") and dtype == wide


def _from_result(name: str, gradient: Tensor, result: Tensor) -> Tensor:
    result = result.to(gradient.dtype)
    if name == "relu":
        return torch.ops.aten.threshold_backward(gradient, result, 0)
    return getattr(torch.ops.aten, f"{name}_backward")(gradient, result)


def check_result_type(dtype: torch.dtype) -> None:
    if not (dtype.is_floating_point or dtype.is_complex):
        raise TypeError(f"cgemm's result of type {dtype} cannot carry gradients: detach the operands")


def save(ctx: Any, operands: Operands, options: Options, result: Tensor, may_copy: bool = True) -> None:
    """Keeps only what the wanted gradients read, so that the rest may be freed or updated in place."""
    check_result_type(dtype := result.dtype)
    tensors, layouts, wanted = list[Any](), list[Layout | None](), list[bool]()
    for x in operands:
        is_tensor = x is not None and isinstance(x, Tensor)
        tensors.append(x if is_tensor else None)
        layouts.append((x.shape, x.dtype, x.device, x.stride()) if is_tensor else None)
        wanted.append(is_tensor and x.requires_grad)
    ctx.options, ctx.layouts, ctx.wanted = options, layouts, wanted
    ctx.numbers = None if layouts[2] else operands[2], None if layouts[3] else operands[3]
    ctx.result = result.shape, dtype, result.device

    for_a, for_b, for_alpha, for_beta, for_c = wanted[:5]
    kept = [
        tensors[0] if for_b or for_alpha else None,
        tensors[1] if for_a or for_alpha else None,
        tensors[2] if for_a or for_b else None,
        tensors[3] if for_c else None,
        tensors[4] if for_beta else None,
    ]
    if options.get("epilogue") is None:
        ctx.save_for_backward(*kept, None, None)
    else:
        ctx.save_for_backward(*_kept_with_epilogue(ctx, tensors, kept, result, may_copy))


def _kept_with_epilogue(ctx: Any, tensors: list[Any], kept: list[Any], result: Tensor, may_copy: bool) -> Any:
    """The operands, then the result and the sums. Each is None unless it is needed."""
    epilogue = ctx.options["epilogue"]
    if result.is_complex() and epilogue in ("relu", "gelu", "gelu_tanh"):
        raise TypeError(f"epilogue {epilogue!r} has no gradient for complex values")
    formula, wide = formula_and_type(ctx)
    if formula is None or _result_suffices(epilogue, result.dtype, wide):
        return *kept, result, None
    inputs = {i for part in _derivatives(formula, ctx.wanted).values() for i in inputs_of(part)}
    arguments = [x if i in inputs else None for i, x in enumerate(tensors[5:], 1)]
    if 0 not in inputs:
        return *kept, *arguments, None, None
    rest = [x for x, own in zip(tensors, kept, strict=False) if x is not None and own is None]
    if not (rest and may_copy):
        return *tensors[:5], *arguments, None, None

    # The sums are needed: keep them, or copies of the rest to compute them from, if smaller. Higher gradients
    # pass through either, but PyTorch has turned gradients off.
    with torch.enable_grad():
        copied_bytes = sum(x.numel() * x.dtype.itemsize for x in rest)
        if (copied_bytes > result.numel() * wide.itemsize) is True:  # A symbolic size is not asked.
            options = formulas.product_options(ctx.options) | {"out_dtype": wide}
            return *kept, *arguments, None, routes.multiply(with_numbers(ctx, tensors[:5]), options)
        copies = [x if x is own else x.clone() for x, own in zip(tensors, kept, strict=False)]
        return *copies, *arguments, None, None


def with_numbers(ctx: Any, tensors: Sequence[Any]) -> Operands:
    a, b, alpha, beta, *rest = tensors
    return a, b, ctx.numbers[0] if alpha is None else alpha, ctx.numbers[1] if beta is None else beta, *rest


def narrow(gradient: Tensor, alpha: Any, dtype: torch.dtype) -> tuple[Tensor, Any]:
    """The sum's gradient in a 16-bit type, which keeps the products fast, and the alpha that goes with it."""
    if dtype == torch.bfloat16 or gradient.numel() == 0:
        return gradient.to(dtype), alpha
    # float16 has little range, so a power of two brings the largest element near the top of it.
    largest = torch.linalg.vector_norm(gradient, math.inf).float().nan_to_num(2.0**16, 2.0**16)
    unit = torch.exp2(largest.clamp(min=2.0**-60).log2().floor() - 14)
    if isinstance(alpha, Tensor):
        alpha = alpha.to(working_type(alpha.dtype))
    return (gradient / unit).to(dtype), unit if alpha is None else alpha * unit


def _conjugate(x: Any) -> Any:
    if x is None:
        return None
    return x.conj() if isinstance(x, Tensor) else x.conjugate() if isinstance(x, complex) else x


def _round(gradient: Tensor, layout: Layout) -> Tensor:
    """The gradient of an input that was promoted and moved."""
    _, dtype, device, _ = layout
    if gradient.dtype == dtype and gradient.device == device:
        return gradient
    return (gradient.real if gradient.is_complex() and not dtype.is_complex else gradient).to(device, dtype)


def _sum_to(gradient: Tensor, shape: Any, wide: torch.dtype) -> Tensor:
    sizes = gradient.shape
    padded = (1,) * (len(sizes) - len(shape)) + tuple(shape)
    axes = [axis for axis, size in enumerate(padded) if size == 1 and sizes[axis] != 1]
    summed = gradient.sum(axes, dtype=wide) if axes else gradient
    return summed if summed.ndim == len(shape) and summed.shape == shape else summed.reshape(shape)


def _join_broadcast_axes(shape: Any, left: Tensor, right: Tensor) -> tuple[Tensor, Tensor]:
    """The batch axes along which a factor was broadcast join K, so no batch of gradients is ever stored."""
    rank = max(left.ndim, right.ndim) - 2
    left, right = (x.reshape((1,) * (rank + 2 - x.ndim) + tuple(x.shape)) for x in (left, right))
    padded, sizes = (1,) * (rank + 2 - len(shape)) + tuple(shape), left.shape
    summed = [axis for axis in range(rank) if padded[axis] == 1 and sizes[axis] != 1]
    if not summed:
        return left, right
    kept = [axis for axis in range(rank) if axis not in summed]
    depth = math.prod([sizes[axis] for axis in summed]) * sizes[-1]
    left = left.permute(*kept, rank, *summed, rank + 1)
    right = right.permute(*kept, *summed, rank, rank + 1)
    return (
        left.reshape(*left.shape[: len(kept) + 1], depth),
        right.reshape(*right.shape[: len(kept)], depth, right.shape[-1]),
    )


def is_by_columns(strides: tuple[int, ...]) -> bool:
    return len(strides) > 1 and strides[-2] == 1 and strides[-1] != 1


def _factor_gradient(
    layout: Layout, left: Tensor, right: Tensor, alpha: Any, conjugates: tuple[bool, bool], options: Options
) -> Tensor:
    """`alpha * left @ right`, by columns if the factor is: autograd would copy it into that order."""
    shape, dtype, _, strides = layout
    is_plain = len(shape) == left.ndim == right.ndim == 2
    if not is_plain:
        left, right = _join_broadcast_axes(shape, left, right)
    by_columns = is_by_columns(strides)
    if by_columns:
        left, right, conjugates = right.mT, left.mT, conjugates[::-1]
    if left.is_complex() or right.is_complex():
        dtype = working_type(dtype, torch.complex64)
        options = options | {"conj_a": conjugates[0], "conj_b": conjugates[1]}
    product = routes.multiply((left, right, alpha, None, None), options | {"out_dtype": dtype})
    product = product.mT if by_columns else product
    return _round(product if is_plain else product.reshape(shape), layout)


def _refuse_freed(x: Tensor) -> None:
    """PyTorch's own operations would read past a storage that has shrunk since the forward pass."""
    if type(x) in PLAIN_CLASSES and torch._C._has_storage(x):
        try:  # noqa: SIM105  contextlib.suppress would double the cost.
            _cgemm.TensorView(x.detach() if torch.is_grad_enabled() else x)
        except TypeError:  # For a tensor that never had memory.
            pass


def make_ready(saved: Sequence[Any], *incoming: Tensor) -> list[Any]:
    """Any gradient, then the saved tensors, as PyTorch's own operations may take them."""
    found = [*(x.to_dense() if x.is_sparse else x for x in incoming), *saved]
    for x in saved:
        if x is not None:
            _refuse_freed(x)
    if not torch.is_grad_enabled():
        return found
    # A higher gradient has a term for each use, which are added before rounding.
    return [x.to(working_type(x.dtype)) if x is not None and x.requires_grad else x for x in found]


def _through_formula(
    ctx: Any, gradient: Tensor, operands: Operands, kept_sums: Tensor | None, dtype: torch.dtype
) -> list[Any]:
    """The gradients of the sums, in `dtype`, and of each argument."""
    formula, wide = formula_and_type(ctx)
    assert formula
    parts = _derivatives(formula, ctx.wanted)
    sums = formulas.Sums(ctx, operands, wide, sum(0 in inputs_of(part) for part in parts.values()), kept_sums)
    if gradient.is_complex() and read(formula)[-1].dtype.kind != "c":
        gradient = gradient.real
    arguments = *operands[5:], gradient
    found: list[Any] = [None] * len(arguments)
    for i, part in parts.items():
        if i == 0:
            found[i] = sums.run(part, arguments, dtype)
        else:
            layout = ctx.layouts[4 + i]
            own = working_type(layout[1], torch_type(read(part)[-1].dtype))
            found[i] = _round(_sum_to(sums.run(part, arguments, own), layout[0], own), layout)
    return found


def backward(ctx: Any, gradient: Any) -> list[Tensor | None]:
    """A gradient, or None, for each operand."""
    gradient, *saved = make_ready(ctx.saved_tensors, gradient)
    factors = ctx.layouts[0][1], ctx.layouts[1][1]
    return of_operands(ctx, gradient, with_numbers(ctx, saved[:-2]), factors, *saved[-2:])


def of_operands(
    ctx: Any, gradient: Any, operands: Operands, factors: Sequence[Any], result: Any = None, sums: Any = None
) -> list[Tensor | None]:
    """`factors` are the types of a and b. Each gradient has that of its layout."""
    a, b, alpha, beta, c = operands[:5]
    a_layout, b_layout, alpha_layout, beta_layout, c_layout = ctx.layouts[:5]
    for_a, for_b, for_alpha, for_beta, for_c = ctx.wanted[:5]
    given, incoming, (formula, wide) = ctx.options, gradient.dtype, formula_and_type(ctx)
    if incoming.itemsize == 1:  # PyTorch has no arithmetic in float8.
        gradient = gradient.float()
    is_narrow = (
        incoming.itemsize == 2
        and not (torch.is_grad_enabled() or wide.is_complex)
        and all(x == incoming or x.itemsize == 1 for x in factors)
    )

    found: list[Tensor | None] = [None] * 5
    if result is not None:
        gradient = _from_result(given["epilogue"], gradient, result)
    elif formula is not None:
        # Where only the products read it, the kernel rounds it for them.
        is_final = is_narrow and incoming == torch.bfloat16 and not (for_alpha or for_beta or for_c)
        dtype = incoming if is_final and wide == torch.float32 else wide
        gradient, *of_arguments = _through_formula(ctx, gradient, operands, sums, dtype)
        found += of_arguments

    if for_a or for_b:
        matrices, options = gradient, formulas.settings(given)
        if is_narrow and gradient.dtype != incoming:
            matrices, alpha = narrow(gradient, alpha, incoming)
        matrices = matrices.unsqueeze(-1) if len(b_layout[0]) == 1 else matrices
        matrices = matrices.unsqueeze(-2) if len(a_layout[0]) == 1 else matrices
        # Each is the conjugate of the usual formula where its operand was conjugated on load.
        conj_a, conj_b = bool(given.get("conj_a")), bool(given.get("conj_b"))
        if for_a:
            scale, other = alpha if conj_a else _conjugate(alpha), b.unsqueeze(0) if b.ndim == 1 else b.mT
            found[0] = _factor_gradient(a_layout, matrices, other, scale, (conj_a, conj_a == conj_b), options)
        if for_b:
            scale, other = alpha if conj_b else _conjugate(alpha), a.unsqueeze(1) if a.ndim == 1 else a.mT
            found[1] = _factor_gradient(b_layout, other, matrices, scale, (conj_a == conj_b, conj_b), options)
    if for_alpha:
        # Even the narrowest integers have sums that float32 rounds.
        is_exact = not any(x.is_floating_point() or x.is_complex() for x in (a, b))
        options = formulas.product_options(given) | {"out_dtype": torch.float64 if is_exact else wide}
        product = routes.multiply((a, b, None, None, None), options)
        found[2] = _round((gradient * product.conj().to(gradient.device)).sum(), alpha_layout)
    if for_beta and c_layout is None:
        found[3] = torch.zeros((), dtype=beta_layout[1], device=beta_layout[2])
    elif for_beta or for_c:
        summed = _sum_to(gradient, c_layout[0], wide)
        if for_beta:
            found[3] = _round((summed * c.to(summed.device, wide).conj()).sum(), beta_layout)
        if for_c and beta is not None:
            summed = summed.to(wide) * _conjugate(beta.to(wide) if isinstance(beta, Tensor) else beta)
        found[4] = _round(summed, c_layout) if for_c else None
    return found
