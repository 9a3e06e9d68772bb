"""Prints the streaming figures of docs/performance.md. It needs a GPU.

python tools/measure_streaming.py            # The cost of a memory limit.
python tools/measure_streaming.py FOLDER     # The Gram matrix of a 20 GB file, made in that folder.
"""

import sys
import tempfile
import time

import numpy as np

import cgemm

GENERATOR = np.random.default_rng(0)


def fill(array: np.ndarray) -> np.ndarray:
    """With one block of normal rows, over and over: drawing them all would take longer than the products."""
    block = GENERATOR.standard_normal((509, array.shape[1]), array.dtype)
    for row in range(0, len(array), len(block)):
        array[row : row + len(block)] = block[: len(array) - row]
    return array


def seconds(a: np.ndarray, b: np.ndarray, limit: int | None) -> float:
    start = time.perf_counter()
    result = cgemm.gemm(a, b, device="cuda", memory_limit=limit)
    elapsed = time.perf_counter() - start
    exact = sum(a[-1, k : k + 4096].astype(float) @ b[k : k + 4096, -1] for k in range(0, len(b), 4096))
    assert np.isclose(result[-1, -1], exact, rtol=1e-4, atol=1e-3), (result[-1, -1], exact)
    return elapsed


def print_cost_of_limits() -> None:
    for dtype in "float32", "float64":
        for size in 4096, 8192:
            a, b = (fill(np.empty((size, size), dtype)) for _ in "ab")
            limits = None, 2 * a.nbytes // 4, 3 * a.nbytes // 4
            rounds = [[seconds(a, b, limit) for limit in limits] for _ in range(8)]
            unlimited, *limited = np.median(rounds[1:], axis=0)  # The first round compiles.
            factors = " | ".join(f"{median / unlimited:.2f}" for median in limited)
            print(f"| {dtype}, {size} cubed | {factors} |")


def print_gram_of_a_file(folder: str) -> None:
    with tempfile.NamedTemporaryFile(dir=folder) as file:
        x = fill(np.memmap(file, np.float32, "w+", shape=(20 * 10**9 // (4 * 4096), 4096)))
        print(*(f"{seconds(x.T, x, 2 * 10**9):.2f} s" for _ in range(3)), sep=", ")


if __name__ == "__main__":
    print_gram_of_a_file(sys.argv[1]) if sys.argv[1:] else print_cost_of_limits()
