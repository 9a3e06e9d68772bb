"""Turns a call under `vmap` into one call with one more batch axis."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp

from .operands import ARRAY, Options, Slots, join, result_shape

_RESULT = -1  # In place of an operand's position.


def bind_batch(
    primitive: Any,
    arrays: Sequence[Any],
    axes: Sequence[Any],
    *,
    slots: Slots,
    options: Options,
    count: int = 0,
) -> tuple[Any, list[int]]:
    """The first `count` slots, by default all, are operands. As many tangents may follow, then results."""
    count = count or len(slots)
    positions = [i % count if i < 2 * count else _RESULT for i, slot in enumerate(slots) if slot == ARRAY]
    mapped = {i: jnp.moveaxis(arrays[i], axis, 0) for i, axis in enumerate(axes) if axis is not None}
    size, varying = len(next(iter(mapped.values()))), {_RESULT, *(positions[i] for i in mapped)}

    def bind(changed: dict[int, Any]) -> Any:
        return primitive.bind(
            *(changed.get(i, x) for i, x in enumerate(arrays)), slots=slots, options=options
        )

    if varying & {2, 3}:  # A call has one alpha and one beta.
        results = jax.lax.map(bind, mapped)
        return results, [0] * len(results)
    if not varying & {0, 1}:  # The factors alone give the result's shape.
        varying.add(0)

    shapes = [mapped[i].shape[1:] if i in mapped else x.shape for i, x in enumerate(arrays)]
    items = join(slots, [jax.ShapeDtypeStruct(shape, bool) for shape in shapes])[:count]
    shape = result_shape(items)
    is_row, is_column = items[0].ndim == 1, items[1].ndim == 1  # These become matrices, as they gain an axis.
    rank = len(shape) + is_row + is_column

    def with_batch(i: int) -> Any:
        own, position = list(shapes[i]), positions[i]
        if position > 3:
            own = [1] * (len(shape) - len(own)) + own
        if is_column and position != 0:
            own.append(1)
        if is_row and position > 3:
            own.insert(len(own) - 1, 1)
        own = [1] * (rank - len(own)) + own
        if i in mapped:
            return mapped[i].reshape(size, *own)
        return jnp.broadcast_to(arrays[i].reshape(own), [size, *own] if position in varying else own)

    results = bind({i: with_batch(i) for i, position in enumerate(positions) if position not in (2, 3)})
    return [results[0].reshape(size, *shape)] if is_row or is_column else results, [0] * len(results)
