"""Keeps a tensor's memory in place under the arrays that a TensorView exports."""

import ctypes
import functools
from typing import Any

import torch


def forbid_resizing(tensor: Any) -> None:
    storage = tensor.untyped_storage()
    if not storage.resizable():
        return
    if tensor.is_cuda:
        clear_resizable_flag(storage)
    else:
        torch.empty(0, dtype=torch.uint8, device="cpu").set_(storage).numpy()


def clear_resizable_flag(storage: Any) -> None:
    """PyTorch does this only in `Tensor.numpy`, which takes no GPU tensor."""
    ctypes.c_bool.from_address(storage._cdata + _flag_offset()).value = False


@functools.cache
def _flag_offset() -> int:
    """The one byte of a storage that `Tensor.numpy` clears."""
    probe = torch.empty(1, dtype=torch.uint8, device="cpu")
    storage, size = probe.untyped_storage(), 64  # Less than a c10::StorageImpl.
    before = ctypes.string_at(storage._cdata, size)
    probe.numpy()
    after = ctypes.string_at(storage._cdata, size)
    changed = [offset for offset in range(size) if before[offset] != after[offset]]
    if storage.resizable() or [(before[offset], after[offset]) for offset in changed] != [(1, 0)]:
        raise BufferError(
            f"PyTorch {torch.__version__} may move this memory: export the tensor, not its view"
        )
    return changed[0]
