"""Shardings. A custom call cannot be partitioned, so every device gets its operands whole."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.interpreters.batching import primitive_batchers
from jax.sharding import PartitionSpec


def alike(arrays: Sequence[Any]) -> list[Any]:
    """Gathered. Under `shard_map`, they all vary along the same axes."""
    varying = frozenset().union(*(jax.typeof(x).manual_axis_type.varying for x in arrays))

    def placed(x: Any) -> Any:
        described = jax.typeof(x)
        x = _resharded(x) if any(described.sharding.spec) else x
        missing = varying - described.manual_axis_type.varying
        return jax.lax.pcast(x, tuple(sorted(missing, key=str)), to="varying") if missing else x

    return [placed(x) for x in arrays]


def described_like(operand: Any, shape: Any, dtype: Any) -> Any:
    """A result, which is placed as its operands are."""
    return operand.update(shape, dtype, False, sharding=operand.sharding.update(spec=PartitionSpec()))


def register_batching(primitive: Any, rule: Callable[..., Any]) -> None:
    """`vmap` hides how its axis is sharded from `alike`, and expects the results' to be the same."""

    def bind(arrays: Sequence[Any], axes: Sequence[Any], **parameters: Any) -> Any:
        pairs = zip(arrays, axes, strict=True)
        names = next(jax.typeof(x).sharding.spec[axis] for x, axis in pairs if axis is not None)
        if names is None:
            return rule(arrays, axes, **parameters)
        results, first_axes = rule(alike(arrays), axes, **parameters)
        return jax.tree.map(lambda x: _resharded(x, names), results), first_axes

    primitive_batchers[primitive] = bind


def _resharded(x: Any, *names: Any) -> Any:
    return jax.sharding.reshard(x, jax.typeof(x).sharding.update(spec=PartitionSpec(*names)))
