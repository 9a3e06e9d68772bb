"""Results for JAX's arrays."""

from typing import Any

import jax


def jax_bytes(model: Any, size: int, dtype: Any) -> Any:
    """Memory from JAX's pool, on the device of `model`, for a result of `size` bytes."""
    if jax.dtypes.canonicalize_dtype(dtype) != dtype:
        raise TypeError(f"the result is {dtype}, which JAX holds only with jax_enable_x64: pass out_dtype")
    # JAX compiles for each new size, so there are only sixteen for each power of two.
    step = max(4096, 1 << max(size.bit_length() - 5, 0))
    with jax.ensure_compile_time_eval():
        return jax.numpy.empty(max(-(-size // step), 1) * step, "uint8", device=min(model.devices(), key=str))


def jax_array(view: Any) -> Any:
    with jax.ensure_compile_time_eval():
        return jax.dlpack.from_dlpack(view)
