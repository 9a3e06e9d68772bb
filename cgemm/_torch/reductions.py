"""Gradients and tangents of a call that ends in reductions."""

import itertools
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from .._call.panels import Panels, Step
from .._call.shapes import product_shape
from .._epilogue.formula import Formula, read
from . import formulas, gradients, tangents
from .result_types import working_type
from .schema import Operands, Options, torch_type


def save(ctx: Any, operands: Operands, options: Options, results: Sequence[Tensor]) -> list[Any]:
    """Keeps the operands and the witnesses, and returns them."""
    epilogue, tensors = options["epilogue"], [x if isinstance(x, Tensor) else None for x in operands]
    for number, result in enumerate(results):
        if epilogue.varies(number):
            gradients.check_result_type(result.dtype)
    ctx.options, ctx.numbers = options, [None if isinstance(x, Tensor) else x for x in operands[2:4]]
    ctx.wanted, ctx.types = [x is not None and x.requires_grad for x in tensors], [x.dtype for x in results]
    ctx.device = results[0].device
    witnesses = {epilogue.witness(number) for number in range(len(results))}
    kept = [*tensors, *(x if number in witnesses else None for number, x in enumerate(results))]
    ctx.set_materialize_grads(False)
    ctx.mark_non_differentiable(*(x for number, x in enumerate(results) if not epilogue.varies(number)))
    ctx.save_for_backward(*kept)
    return kept


def backward(ctx: Any, incoming: Sequence[Any]) -> list[Any]:
    panels = _TorchPanels(ctx, gradients.make_ready(ctx.saved_tensors))
    return panels.gradients(incoming, ctx.wanted)  # Autograd rounds them.


def tangents_of_results(ctx: Any, saved: Sequence[Any], moved: Sequence[Any]) -> tuple[Any, ...]:
    found = _TorchPanels(ctx, saved).tangents(moved)
    return tuple(None if x is None else x.to(dtype) for x, dtype in zip(found, ctx.types, strict=True))


class _TorchPanels(Panels):
    def __init__(self, ctx: Any, saved: Sequence[Any]) -> None:
        operands, results = gradients.with_numbers(ctx, saved[: len(ctx.wanted)]), saved[len(ctx.wanted) :]
        self._options, self._device = formulas.product_options(ctx.options), ctx.device
        super().__init__(operands, results, ctx.options["epilogue"], _shape_of_product(operands))

    def gather_pieces(self, step: Step, are_cut: Sequence[bool]) -> list[Any]:
        if self.width >= self.length:
            return step(0, self.length)
        found: list[Any] = [None] * len(are_cut)
        # `range` would tie a compiled graph to the length, and not only to the count of panels.
        for start in itertools.takewhile(lambda start: start < self.length, itertools.count(0, self.width)):
            for i, piece in enumerate(step(start, min(self.width, self.length - start))):
                if piece is not None and are_cut[i]:
                    found[i] = self._whole_like(piece) if found[i] is None else found[i]
                    self.cut(found[i], start, piece.shape[self.axis]).copy_(piece)
                elif piece is not None:
                    found[i] = piece if found[i] is None else found[i] + piece
        return found

    def _whole_like(self, piece: Tensor) -> Tensor:
        shape = list(piece.shape)
        shape[self.axis] = self.length
        if gradients.is_by_columns(piece.stride()):
            return piece.new_empty((*shape[:-2], shape[-1], shape[-2])).mT
        return piece.new_empty(shape)

    def _elementwise(self, formula: Formula, operands: list[Any], types: Sequence[Any]) -> Any:
        """What `gradients.save` would note of a call with this formula, with `types` for the operands'."""
        return SimpleNamespace(
            options=self._options | {"epilogue": formula},
            layouts=[
                (x.shape, dtype or x.dtype, x.device, x.stride()) if isinstance(x, Tensor) else None
                for x, dtype in zip(operands, types, strict=True)
            ],
            wanted=[dtype is not None for dtype in types],
            result=(_shape_of_product(operands), torch_type(read(formula)[-1].dtype), self._device),
        )

    def gradients_of_sum(self, formula: Formula, operands: list[Any], types: list[Any]) -> list[Any]:
        call, factors = self._elementwise(formula, operands, types), [x.dtype for x in operands[:2]]
        # As the gradient of a 16-bit result, it has the sums' gradient rounded to that type for the products.
        narrow = [x for x in factors if x.is_floating_point and x.itemsize == 2]
        one = torch.ones((), dtype=narrow[0] if narrow else torch.float32, device=self._device)
        return gradients.of_operands(call, one, tuple(operands), factors)

    def tangent_of_elements(self, formula: Formula, operands: list[Any], moved: list[Any]) -> Any:
        call = self._elementwise(formula, operands, [None] * len(operands))
        return tangents.of_result(call, tuple(operands), tuple(moved))

    def working_type(self, dtype: Any) -> Any:
        return working_type(dtype)

    def as_weight(self, gradient: Any) -> Any:
        return gradient.to(working_type(gradient.dtype)).conj()

    def cut(self, x: Any, start: Any, width: int) -> Any:
        return x.narrow(self.axis, start, width)

    def count_to(self, stop: int, like: Any) -> Any:
        return torch.arange(stop, device=like.device)

    def only(self, x: Any, condition: Any) -> Any:
        return torch.where(condition, x, 0)

    def take(self, x: Any, places: Any) -> Any:
        return x.gather(-1, places)

    def scatter(self, x: Any, places: Any, size: int) -> Any:
        return x.new_zeros((*x.shape[:-1], size)).scatter_add(-1, places, x)


def _shape_of_product(operands: Sequence[Any]) -> Any:
    return product_shape(tuple(operands[0].shape), tuple(operands[1].shape))
