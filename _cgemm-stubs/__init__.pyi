"""The C module. Its public names are used through `cgemm`, and help() describes them."""

from collections.abc import Callable, Sequence
from types import EllipsisType
from typing import Any, Literal, Self, SupportsIndex, TypeAlias, final

import numpy as np
from numpy.typing import NDArray

from cgemm import Plan

_Coordinate: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
_Index: TypeAlias = SupportsIndex | slice | EllipsisType | None

class CudaError(RuntimeError): ...

@final
class TensorView:
    def __new__(cls, x: Any) -> Self: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def strides(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...
    @property
    def device(self) -> str: ...
    @property
    def ndim(self) -> int: ...
    @property
    def T(self) -> TensorView: ...
    @property
    def mT(self) -> TensorView: ...
    def contains(self, coord: _Coordinate) -> bool: ...
    def offset(self, coord: _Coordinate) -> int: ...
    def subview(self, origin: _Coordinate, shape: _Coordinate) -> TensorView: ...
    def numpy(self) -> NDArray[Any]: ...
    def __getitem__(self, key: _Index | tuple[_Index, ...], /) -> TensorView: ...
    def __len__(self) -> int: ...
    def __bool__(self) -> bool: ...
    def __matmul__(self, other: Any, /) -> Any: ...
    def __rmatmul__(self, other: Any, /) -> Any: ...
    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]: ...
    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...
    @property
    def __array_interface__(self) -> dict[str, Any]: ...
    @property
    def __cuda_array_interface__(self) -> dict[str, Any]: ...
    @property
    def __array_priority__(self) -> float: ...

def gemm(
    a: Any,
    b: Any,
    alpha: Any = None,
    beta: Any = None,
    c: Any = None,
    *,
    out: Any = None,
    out_dtype: Any = None,
    conj_a: bool = False,
    conj_b: bool = False,
    epilogue: str | Callable[..., Any] | None = None,
    epilogue_args: tuple[Any, ...] | list[Any] = (),
    precision: Literal["native", "tf32"] | None = None,
    device: Any = None,
    stream: Any = None,
    kernel: str | None = None,
    memory_limit: float | None = None,
    progress: bool | Callable[[int, int], object] | None = None,
) -> Any: ...
def explain(
    a: Any,
    b: Any,
    alpha: Any = None,
    beta: Any = None,
    c: Any = None,
    *,
    out: Any = None,
    out_dtype: Any = None,
    conj_a: bool = False,
    conj_b: bool = False,
    epilogue: str | Callable[..., Any] | None = None,
    epilogue_args: tuple[Any, ...] | list[Any] = (),
    precision: Literal["native", "tf32"] | None = None,
    device: Any = None,
    stream: Any = None,
    kernel: str | None = None,
    memory_limit: float | None = None,
    progress: bool | Callable[[int, int], object] | None = None,
) -> Plan: ...
def to_device(x: Any, device: Any = "cuda", dtype: Any = None) -> TensorView: ...
def release_memory() -> None: ...

# The rest serves the package, its tests and its benchmark, and may change in any release.

source_hash: str  # Of csrc/, by csrc/embed.py.

# For the tracer: the names of ElementTypes and Operations by number, and a program's limits.
_type_names: tuple[str, ...]
_operation_names: tuple[str, ...]
_most_instructions: int
_most_constants: int

# For `gemm`'s arguments, of any shapes: the type of the sums, and that of the result.
def _types(*arguments: Any, **options: Any) -> tuple[np.dtype[Any], np.dtype[Any]]: ...

# `gemm` with `sums` in place of a @ b. The types of a and b stand where they would:
# _finish(sums, a.dtype, b.dtype, alpha, beta, c, ...).
def _finish(sums: Any, /, *arguments: Any, **options: Any) -> Any: ...

# The plan for `gemm`'s arguments on the GPU described, host arrays standing in for its own: `kernel`,
# `seconds`, `workspace_bytes`, `candidates` as (name, seconds), and `steps`, each with `name`,
# `definitions`, `blocks`, `threads` and `shared_bytes`.
def _plan(hardware: dict[str, Any], /, *arguments: Any, **options: Any) -> dict[str, Any]: ...

# The fields of csrc/cuda/hardware.h, and `name`.
def _hardware(ordinal: int, /) -> dict[str, Any]: ...

# `gpus` (lines of text), `usable_gpus`, `instruction_set` and `threads`.
def _report() -> dict[str, Any]: ...

# A kernel's cubin and NVRTC's log, with no GPU and no cache.
def _compile(
    architecture: int, name: str, definitions: str, nvrtc_major: int = 0, /
) -> tuple[bytes, str]: ...

# Has a step's kernel ready on a GPU, through the cache.
def _load(ordinal: int, name: str, definitions: str, shared_bytes: int, /) -> None: ...

# How many times this process has run NVRTC.
def _compilations() -> int: ...

# The handle of anything that `stream=` takes. The default stream's is 1.
def _stream_handle(stream: Any, /) -> int: ...
