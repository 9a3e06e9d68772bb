"""GPTQ's and AWQ's 4-bit layouts, rearranged once on the host. N is outputs, K inputs and G the groups."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .parts import on_host

_AWQ_NIBBLES = [0, 4, 1, 5, 2, 6, 3, 7]  # That hold each of a word's eight columns.


class Layout(NamedTuple):
    values: NDArray[Any]
    scales: NDArray[Any]
    zeros: NDArray[Any]
    group_size: int
    order: NDArray[Any] | None


def _words(x: Any, name: str) -> NDArray[Any]:
    words = on_host(x, name)
    if words.dtype.name not in ("int32", "uint32"):
        raise TypeError(f"{name} is {words.dtype}, but must be int32")
    if words.ndim != 2:
        raise ValueError(f"{name} has shape {words.shape}, but must have two axes")
    return words


def _nibbles(words: NDArray[Any]) -> NDArray[Any]:
    """Eight for each word, along the last axis."""
    pairs = np.ascontiguousarray(words, "<i4").view(np.uint8)
    return np.stack([pairs & 15, pairs >> 4], -1).reshape(len(words), 8 * words.shape[1])


def _packed(nibbles: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(nibbles[:, 0::2] | nibbles[:, 1::2] << 4)


def _read_groups(qzeros: Any, scales: Any, outputs: int) -> tuple[NDArray[Any], NDArray[Any]]:
    qzeros, scales = _words(qzeros, "qzeros"), on_host(scales, "scales")
    if scales.ndim != 2 or scales.shape[1] != outputs or not len(scales):
        raise ValueError(
            f"scales has shape {scales.shape}, but 4-bit weights of this shape need (groups, {outputs})"
        )
    if qzeros.shape != (expected := (len(scales), -(-outputs // 8))):
        raise ValueError(f"qzeros has shape {qzeros.shape}, but 4-bit weights of this shape need {expected}")
    return qzeros, scales


def _even_size(inputs: int, groups: int) -> int:
    if inputs % groups:
        raise ValueError(
            f"scales has {groups} groups, which do not divide the {inputs} inputs of 4-bit weights"
        )
    return inputs // groups


def read_gptq(qweight: Any, qzeros: Any, scales: Any, g_idx: Any, checkpoint_format: str) -> Layout:
    """From (K/8, N), (G, N/8), (G, N) and (K,)."""
    if checkpoint_format not in ("gptq", "gptq_v2"):
        raise ValueError(f"checkpoint_format must be 'gptq' or 'gptq_v2', not {checkpoint_format!r}")
    nibbles = _nibbles(_words(qweight, "qweight").T)
    outputs, inputs = nibbles.shape
    qzeros, scales = _read_groups(qzeros, scales, outputs)
    if checkpoint_format == "gptq":  # The ones were taken from whole words, so a 0 borrowed from the next.
        qzeros = qzeros.astype(np.uint32) + np.uint32(0x11111111)
    zeros = _nibbles(qzeros)[:, :outputs]
    if g_idx is None:
        size = _even_size(inputs, len(scales))
        usual = 1 << (size - 1).bit_length()  # GPTQ's last group may be partial.
        if len(scales) > 1 and usual != size and -(-inputs // usual) == len(scales):
            raise ValueError(
                f"the groups of these {inputs} inputs could have {size} or {usual} each: pass g_idx"
            )
        return Layout(_packed(nibbles), scales.T, zeros.T, size, None)

    groups = on_host(g_idx, "g_idx")
    if groups.shape != (inputs,):
        raise ValueError(f"g_idx has shape {groups.shape}, but 4-bit weights of this shape need ({inputs},)")
    order, size = np.argsort(groups, kind="stable"), max(int(np.count_nonzero(groups == 0)), 1)
    if not np.array_equal(groups[order], np.arange(inputs) // size):
        raise ValueError("g_idx must number groups of one size from 0, of which only the last may be smaller")
    is_sorted = np.array_equal(order, np.arange(inputs))
    return Layout(
        _packed(nibbles[:, order]), scales.T, zeros.T, size, None if is_sorted else order.astype(np.int32)
    )


def read_awq(qweight: Any, qzeros: Any, scales: Any) -> Layout:
    """From (K, N/8), (G, N/8) and (G, N)."""

    def by_outputs(words: NDArray[Any]) -> NDArray[Any]:
        return _nibbles(words).reshape(*words.shape, 8)[..., _AWQ_NIBBLES].reshape(len(words), -1).T

    nibbles = by_outputs(_words(qweight, "qweight"))
    outputs, inputs = nibbles.shape
    if inputs % 2:
        raise ValueError(f"qweight has {inputs} rows, but 4-bit weights need an even number")
    qzeros, scales = _read_groups(qzeros, scales, outputs)
    return Layout(_packed(nibbles), scales.T, by_outputs(qzeros), _even_size(inputs, len(scales)), None)
