"""The product goes by position, so axes that meet must not have labels that say otherwise."""

import itertools
import re
from typing import Any, NamedTuple

import numpy as np

from .._call.shapes import DEPTH, Index, Shape
from .._libraries.classes import Container, kind_of
from .contents import holds_container

# What xarray calls an axis that was given no name.
_DEFAULT_NAME = re.compile(r"dim_\d+")


class Axis(NamedTuple):
    owner: str  # The operand's name, and the axis's place in it.
    position: int
    size: int
    dimension: Any = None  # xarray's name for it.
    labels: Any = None  # An index of pandas's, or a list of column names.

    def __str__(self) -> str:
        return f"axis {self.position} of {self.owner}"


def labels_of(x: Any, name: str) -> list[tuple[int, Axis]]:
    """The axes that may have labels, each after its place counted from the end, as -1 for the last."""
    axes = []
    match kind_of(x):
        case Container.PANDAS:
            axes = [Axis(name, i, len(index), labels=index) for i, index in enumerate(getattr(x, "axes", ()))]
        case Container.POLARS | Container.ARROW if hasattr(x, "columns"):
            columns = x.column_names if kind_of(x) is Container.ARROW else x.columns
            if columns != [f"column_{i}" for i in range(len(columns))]:
                return [(-1, Axis(name, 1, len(columns), labels=columns))]
        case Container.XARRAY:
            coordinates = getattr(x, "coords", {})
            for i, (dimension, size) in enumerate(zip(x.dims, x.shape, strict=True)):
                has_labels = dimension in coordinates and coordinates[dimension].dims == (dimension,)
                labels = coordinates[dimension].to_index() if has_labels else None
                axes.append(
                    Axis(
                        name, i, size, None if _DEFAULT_NAME.fullmatch(str(dimension)) else dimension, labels
                    )
                )
        case _ if isinstance(x, list | tuple) and holds_container(x):
            return [found for i, item in enumerate(x) for found in labels_of(item, f"{name}[{i}]")]
    return list(enumerate(axes, -len(axes)))


def check_labels(axes: dict[str, list[tuple[int, Axis]]], indices: dict[str, Index], shape: Shape) -> None:
    compare_labels(axes, indices, shape)
    _check_places(axes, indices)


def compare_labels(axes: dict[str, list[tuple[int, Axis]]], indices: dict[str, Index], shape: Shape) -> None:
    meetings: dict[int, list[Axis]] = {}
    for name, own in axes.items():
        for place, axis in own:
            meetings.setdefault(indices[name][place], []).append(axis)
    for place, met in meetings.items():
        if place != DEPTH:
            # An axis that is repeated, or is a bare row or column, stands for no position in particular.
            met = [
                axis for axis in met if axis.size != 1 or (shape[place] == 1 and not _is_default(axis.labels))
            ]
        for first, second in itertools.pairwise(axis for axis in met if axis.dimension is not None):
            if first.dimension != second.dimension:
                raise ValueError(
                    f"{first} is the dimension {first.dimension!r}, but it meets {second}, which is "
                    f"{second.dimension!r}: align them with transpose or rename, or drop the labels with "
                    "to_numpy() to multiply by position"
                )
        labelled = [axis for axis in met if axis.labels is not None]
        # A default index is only a count, unless it meets numbers, as after a sort or a filter.
        given = [axis for axis in labelled if not _is_default(axis.labels)]
        if len(given) < len(labelled) and not any(_has_numbers(axis.labels) for axis in given):
            labelled = given
        for first, second in itertools.pairwise(labelled):
            _compare(first, second)


def _name(axis: Axis) -> Any:
    return getattr(axis.labels, "name", None) if axis.dimension is None else axis.dimension


def _check_places(axes: dict[str, list[tuple[int, Axis]]], indices: dict[str, Index]) -> None:
    """An axis that meets only nameless ones must not have the name of another of the result's axes."""
    named = [
        (operand, indices[operand][place], axis)
        for operand, own in axes.items()
        for place, axis in own
        if _name(axis) is not None and axis.size != 1 and indices[operand][place] != DEPTH
    ]
    # Rows and columns may share a name, as in x.T @ x, since each comes from one factor alone.
    free = {*indices["a"][-2:], *indices["b"][-2:]}
    for (operand, place, axis), (_, other_place, other) in itertools.permutations(named, 2):
        if place == other_place or _name(axis) != _name(other) or axis.owner == other.owner:
            continue
        if operand in ("a", "b"):
            is_astray = not free & {place, other_place}
        else:
            is_astray = not any(x in ("a", "b") and at == place for x, at, _ in named)
        if is_astray:
            raise ValueError(
                f"{axis} and {other} are both the dimension {_name(axis)!r}, but lie along the result's axes "
                f"{place} and {other_place}: align them with expand_dims, transpose or rename, or drop the "
                "labels with to_numpy() to multiply by position"
            )


def _is_default(labels: Any) -> bool:
    return (
        type(labels).__name__ == "RangeIndex"
        and labels.name is None
        and (labels.start, labels.step) == (0, 1)
    )


def _has_numbers(labels: Any) -> bool:
    from pandas.api.types import infer_dtype

    return bool(re.search("integer|float", infer_dtype(np.asarray(labels))))


def _compare(first: Axis, second: Axis) -> None:
    ours, theirs = first.labels, second.labels
    levels = [list(getattr(labels, "names", ())) for labels in (ours, theirs)]
    if levels[0] != levels[1] and set(levels[0]) == set(levels[1]) != {None}:
        raise ValueError(
            f"the labels on {first} and on {second} disagree, with the levels {levels[0]} and {levels[1]}: "
            "align them with reorder_levels and reindex, or drop them with to_numpy() to multiply by position"
        )
    if hasattr(ours, "equals") and ours.equals(theirs):
        return
    # Indexes of different types may still hold the same labels.
    for position, (our, their) in enumerate(zip(ours, theirs, strict=False)):
        if not _same(our, their):
            raise ValueError(
                f"the labels on {first} and on {second} disagree, with {our!r} and {their!r} at position "
                f"{position}: align them with reindex, or drop them with to_numpy() to multiply by position"
            )


def _same(label: Any, other: Any) -> bool:
    if isinstance(label, str) and isinstance(other, str):
        return label == other
    if isinstance(label, tuple) and isinstance(other, tuple):
        return len(label) == len(other) and all(map(_same, label, other))
    from pandas import isna

    missing = isna(label) is True, isna(other) is True
    return all(missing) if any(missing) else bool(np.all(label == other))
