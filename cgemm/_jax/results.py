"""Results for the calls that read JAX's arrays themselves, and not through XLA."""

from typing import Any

import jax

from .._call.arguments import take_operands


def jax_has_int64() -> bool:
    return bool(jax.dtypes.canonicalize_dtype("int64") == "int64")


def check_result_type(dtype: Any) -> Any:
    if jax.dtypes.canonicalize_dtype(dtype) != dtype:
        raise TypeError(f"the result is {dtype}, which JAX holds only with jax_enable_x64: pass out_dtype")
    return dtype


def jax_bytes(model: Any, size: int, dtype: Any) -> Any:
    """Memory from JAX's pool, on the device of `model`, for a result of `size` bytes."""
    check_result_type(dtype)
    # JAX compiles for each new size, so there are only sixteen for each power of two.
    step = max(4096, 1 << max(size.bit_length() - 5, 0))
    with jax.ensure_compile_time_eval():
        return jax.numpy.empty(max(-(-size // step), 1) * step, "uint8", device=min(model.devices(), key=str))


def _default_device() -> Any:
    chosen = jax.config.jax_default_device  # A device, a platform's name or None.
    return chosen if isinstance(chosen, jax.Device) else jax.local_devices(backend=chosen)[0]


def jax_array(view: Any, given: dict[str, Any]) -> Any:
    """As in JAX: committed to an operand's device if that is, else uncommitted on the default device."""
    operands = {name: given.get(name) for name in ("a", "b", "c")} | take_operands(given)
    arrays = [x for x in operands.values() if isinstance(x, jax.Array)]
    committed = [device for x in arrays if x.committed for device in x.devices()]
    # Where they disagree, the GPU that has made the result keeps it.
    device = min(committed, key=lambda device: device.platform == "cpu") if committed else _default_device()
    with jax.ensure_compile_time_eval():
        result = jax.dlpack.from_dlpack(view, device=device)
    if result.committed == bool(committed):
        return result
    # No public function changes that without a copy.
    return type(result)(result.aval, result.sharding, [result], committed=bool(committed))
