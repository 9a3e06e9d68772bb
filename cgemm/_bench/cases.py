"""What is timed: the scoreboard, sweeps, and a seeded sample of shapes."""

import csv
import random
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  Teaches NumPy the names of bfloat16 and float8.
import numpy as np

from .fusions import FUSIONS, Fusion
from .real_data import KINDS

SCOREBOARD = Path(__file__).with_name("scoreboard.csv")
GROUPS = ["half", "shapes", "types", "slices", "fused", "call", "host", "cpu"]
GROUPS += [
    "random",
    "middling",
    "thin",
    "data",
    "cpu_random",
    "start",
    "programs",
    "frameworks",
    "reductions",
    "quantized",
]
LAYOUTS = ["nn", "nt", "tn", "tt", "gram"]
PRECISIONS = ["", "native", "tf32"]
# The type of each operand type's result.
RESULT_TYPES = {
    **dict.fromkeys(["int8", "uint8"], "int32"),
    **dict.fromkeys(["float8_e4m3fn", "float8_e5m2"], "bfloat16"),
    **{name: name for name in ["int16", "int32", "int64", "float16", "bfloat16", "float32", "float64"]},
    **{name: name for name in ["complex64", "complex128"]},
}


@dataclass(frozen=True)
class Case:
    group: str  # "call", "host" and "cpu" are timed by the wall clock, and every other on the GPU.
    dtype: str  # The operands' type, then optionally a colon and the precision.
    batch: int
    m: int
    n: int
    k: int
    layout: str  # For each operand, "n" is C order and "t" the transpose of that; "gram" is a @ a.T.
    epilogue: str = ""
    peer: str = ""  # The fastest of these is the peer. With none named, the first that can do the product.
    target: float | None = None  # The peer's time over cgemm's.
    data: str = ""  # A kind of real data, in place of normal values.

    def __post_init__(self) -> None:
        if self.operand_type not in RESULT_TYPES or self.dtype.partition(":")[2] not in PRECISIONS:
            raise ValueError(f"{self.dtype} is none of {', '.join(RESULT_TYPES)}, then :native or :tf32")
        if self.layout not in LAYOUTS or (self.layout == "gram" and self.m != self.n):
            raise ValueError(f"layout {self.layout} is none of {', '.join(LAYOUTS)}; gram needs m = n")
        if min(self.batch, self.m, self.n, self.k) < 1:
            raise ValueError(f"the sizes in {self.shape} must be positive")
        if self.epilogue and self.epilogue not in FUSIONS:
            raise ValueError(f"epilogue {self.epilogue} is none of {', '.join(FUSIONS)}")
        if self.data and (
            self.data not in KINDS
            or self.batch > 1
            or self.layout == "gram"
            or self.operand_type not in ("float32", "float64")
        ):
            raise ValueError(f"data is one of {', '.join(KINDS)}, for two float32 or float64 matrices")

    @classmethod
    def parse(cls, fields: dict[str, str]) -> "Case":
        try:
            batch, m, n, k = (int(fields[name]) for name in ("batch", "m", "n", "k"))
            return cls(
                *(fields["group"], fields["dtype"], batch, m, n, k, fields["layout"]),
                epilogue=fields.get("epilogue", ""),
                peer=fields.get("peer", ""),
                target=float(fields["target"]) if fields.get("target") else None,
                data=fields.get("data", ""),
            )
        except KeyError as error:
            raise ValueError(f"a table of cases needs the column {error}") from None

    @property
    def shape(self) -> str:
        return f"{f'{self.batch} of ' if self.batch != 1 else ''}{self.m}x{self.n}x{self.k}"

    @property
    def operand_type(self) -> str:
        return self.dtype.partition(":")[0]

    @property
    def precision(self) -> str | None:
        return self.dtype.partition(":")[2] or None

    @property
    def fusion(self) -> Fusion | None:
        return FUSIONS.get(self.epilogue)

    @property
    def on_host(self) -> bool:
        return self.group in ("host", "cpu")

    @property
    def result_type(self) -> str:
        if self.on_host and self.peer != "torch" and self.operand_type in ("int8", "uint8"):
            return self.operand_type  # As numpy.matmul's.
        return self.fusion.result_type if self.fusion else RESULT_TYPES[self.operand_type]

    @property
    def is_integer(self) -> bool:
        return "int" in self.operand_type

    @property
    def peer_is_serial(self) -> bool:
        has_blas = self.operand_type in ("float32", "float64", "complex64", "complex128")
        return self.group == "cpu" and self.peer != "torch" and (self.batch > 1 or not has_blas)

    @property
    def operations(self) -> int:
        return (8 if "complex" in self.operand_type else 2) * self.batch * self.m * self.n * self.k

    @property
    def bytes(self) -> int:
        elements = self.k * (self.m if self.layout == "gram" else self.m + self.n)
        sizes: list[Any] = [np.dtype(name).itemsize for name in (self.operand_type, self.result_type)]
        return int(self.batch * (elements * sizes[0] + self.m * self.n * sizes[1]))


def read_cases(path: Path) -> list[Case]:
    with path.open(newline="") as file:
        return list(dict.fromkeys(map(Case.parse, csv.DictReader(file))))


def random_cases(count: int, seed: int) -> list[Case]:
    """Sizes are log-uniform from 1 to 16384, and in every other case rounded to multiples of 8."""
    generator = random.Random(seed)
    cases = []
    for index in range(count):
        multiple = 8 if index % 2 else 1
        m, n, k = (multiple * max(1, round(16384 ** generator.random() / multiple)) for _ in range(3))
        dtype = ("bfloat16", "float32", "float64")[index % 3]
        cases.append(Case("random", dtype, 1, m, n, k, LAYOUTS[int(4 * generator.random())]))
    return cases


def random_cpu_cases(count: int, seed: int) -> list[Case]:
    """Sizes are log-uniform from 1 to 4096, so that most cases have a thin side."""
    generator = random.Random(seed)
    cases = []
    for index in range(count):
        m, n, k = (round(4096 ** generator.random()) for _ in range(3))
        dtype = ("float32", "float64")[index % 2]
        cases.append(Case("cpu", dtype, 1, m, n, k, LAYOUTS[int(4 * generator.random())]))
    return cases


def middling_cases(count: int, seed: int) -> list[Case]:
    """About one wave of large tiles, with rows that are aligned to only 16 bytes."""
    generator = random.Random(seed)
    return [
        Case("middling", "bfloat16", 1, m, n, k, LAYOUTS[index % 4], target=0.93)
        for index in range(count)
        for m, n, k in [(8 * generator.randint(50, 500) for _ in range(3))]
    ]


def thin_cases(count: int, seed: int) -> list[Case]:
    """In turn: a tall matrix by a vector, on either side; a dot product; a product with one short side."""
    generator = random.Random(seed)
    cases = []
    for index in range(count):
        elements, short = generator.randint(10**7, 10**8), generator.randint(2, 50)
        tall, side = elements // short, generator.randint(2000, 10000)
        m, n, k = [(tall, 1, short), (1, short, tall), (1, 1, elements), (side, short, side)][index % 4]
        cases.append(Case("thin", "float32", 1, m, n, k, "nn", target=0.95))
    return cases


def data_cases(count: int, seed: int) -> list[Case]:
    generator = random.Random(seed)
    cases = []
    for index in range(count):
        kind, dtype = list(KINDS)[index // 2 % len(KINDS)], ("float32", "float64")[index % 2]
        m, n, k = (8 * generator.randint(512, 1024) for _ in range(3))
        if kind == "cluster_sums":
            m, n, k = m // 8, n // 16, 16 * k
        cases.append(Case("data", dtype, 1, m, n, k, "nn", target=0.95, data=kind))
    return cases


# The groups that are drawn at random, and their sizes.
DRAWN: dict[str, tuple[Callable[[int, int], list[Case]], int]] = {
    "random": (random_cases, 200),
    "middling": (middling_cases, 60),
    "thin": (thin_cases, 24),
    "data": (data_cases, 2 * len(KINDS)),
    "cpu_random": (random_cpu_cases, 100),
}
