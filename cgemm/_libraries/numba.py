"""Results for Numba's device arrays."""

from typing import Any

from numba import cuda


def numba_empty(model: Any, shape: tuple[int, ...], dtype: Any) -> tuple[Any, int]:
    """A new array on the stream of `model`, and its address."""
    array = cuda.device_array(shape, dtype, stream=model.stream)
    return array, array.__cuda_array_interface__["data"][0]
