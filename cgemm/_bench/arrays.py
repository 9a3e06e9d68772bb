"""Makes a case's data with NumPy, or with PyTorch on the GPU, which is far quicker."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .cases import Case

Shape = tuple[int, ...]
ALIGNMENT = 512  # Elements between copies, so that each is aligned as a new allocation would be.


class NumPyArrays:
    """The few operations that the two libraries spell differently."""

    def __init__(self) -> None:
        self.random = np.random.default_rng(0)

    def draw(self, shape: Shape, dtype: str) -> Any:
        """Normal floats, or integers over their whole range."""
        if "int" in dtype:
            row_bytes = shape[-1] * np.dtype(dtype).itemsize
            return self.random.integers(0, 256, (*shape[:-1], row_bytes), np.uint8).view(dtype)
        if "complex" in dtype:
            return self.random.standard_normal((*shape[:-1], 2 * shape[-1])).view(complex).astype(dtype)
        return self.random.standard_normal(shape).astype(dtype, copy=False)

    def empty(self, shape: Shape, dtype: str) -> Any:
        return np.empty(shape, dtype)

    def convert(self, array: Any, dtype: str) -> Any:
        return array.astype(dtype, copy=False)

    def to_numpy(self, array: Any) -> Any:
        return array

    def from_numpy(self, array: Any) -> Any:
        return array


class TorchArrays(NumPyArrays):
    def __init__(self, torch: Any, device: str) -> None:
        self.torch, self.device = torch, device
        torch.manual_seed(0)

    def draw(self, shape: Shape, dtype: str) -> Any:
        array = self.empty(shape, "float32" if "float8" in dtype else dtype)
        if "int" in dtype:
            array.view(self.torch.uint8).random_(0, 256)
        else:
            (self.torch.view_as_real(array) if "complex" in dtype else array).normal_()
        return self.convert(array, dtype)

    def empty(self, shape: Shape, dtype: str) -> Any:
        return self.torch.empty(shape, dtype=getattr(self.torch, dtype), device=self.device)

    def convert(self, array: Any, dtype: str) -> Any:
        return array.to(getattr(self.torch, dtype))

    def to_numpy(self, array: Any) -> Any:
        """In memory that NumPy allocates, as users' arrays are."""
        host = np.empty(tuple(array.shape), str(array.dtype).removeprefix("torch."))
        self._over(host).copy_(array)
        return host

    def from_numpy(self, array: Any) -> Any:
        return self._over(array).to(self.device)

    def _over(self, array: Any) -> Any:
        """Through bytes, since PyTorch does not know the types of ml_dtypes."""
        flat = self.torch.from_numpy(array.reshape(-1).view(np.uint8))
        return flat.view(getattr(self.torch, array.dtype.name)).view(array.shape)


@dataclass(frozen=True)
class Product:
    """One set of a case's arrays."""

    case: Case
    stored: tuple[Any, ...]  # The operands in C order, as they lie in memory.
    out: Any
    vectors: tuple[Any, ...] = ()

    def operands(self) -> tuple[Any, Any]:
        if self.case.layout == "gram":
            return self.stored[0], self.stored[0].mT
        a, b = (x.mT if order == "t" else x for x, order in zip(self.stored, self.case.layout, strict=True))
        return a, b

    def options(self) -> dict[str, Any]:
        """Of gemm, but for `out` and `kernel`."""
        fused = self.case.fusion.options(*self.vectors) if self.case.fusion else {}
        return fused | ({"precision": self.case.precision} if self.case.precision else {})

    def with_norms(self) -> "Product":
        a, b = self.operands()
        return replace(self, vectors=((a * a).sum(-1)[..., None], (b * b).sum(-2)[..., None, :]))

    def moved(self, move: Callable[[Any], Any]) -> "Product":
        """Without `out`."""
        return Product(self.case, tuple(map(move, self.stored)), None, tuple(map(move, self.vectors)))


def make_products(
    case: Case, copies: int, draw: Callable[[Shape, str], Any], empty: Callable[[Shape, str], Any]
) -> list[Product]:
    def carve(make: Callable[[Shape, str], Any], rows: int, columns: int, dtype: str) -> list[Any]:
        shape = (case.batch, rows, columns) if case.batch > 1 else (rows, columns)
        size = math.prod(shape)
        whole = make((copies, size + -size % ALIGNMENT), dtype)
        return [whole[index, :size].reshape(shape) for index in range(copies)]

    shapes = [(case.m, case.k)] if case.layout == "gram" else [(case.m, case.k), (case.k, case.n)]
    shapes = [
        shape[::-1] if order == "t" else shape for shape, order in zip(shapes, case.layout, strict=False)
    ]
    stored = zip(*(carve(draw, rows, columns, case.operand_type) for rows, columns in shapes), strict=True)
    outs = carve(empty, case.m, case.n, case.result_type)
    vector_shapes = [(case.m, 1), (case.n,)]
    vectors = tuple(draw(shape, case.fusion.vector_type) for shape in vector_shapes) if case.fusion else ()
    return [Product(case, operands, out, vectors) for operands, out in zip(stored, outs, strict=True)]
