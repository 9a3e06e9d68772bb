"""Programs whose shapes change. Run as a script, so that nothing of cgemm is loaded before the clock starts.

Each is a generator: it makes its data, yields, is sent the function to multiply with, and yields a result.
"""

import functools
import importlib
import random
import sys
import time
from collections.abc import Callable, Generator
from typing import Any

import numpy as np

Program = Generator[Any, Callable[..., Any], None]


def numpy_products(count: int, least: int, most: int) -> Program:
    sizes = random.Random(0)
    pool = np.random.default_rng(0).random(2 * most * most, np.float32)
    multiply, total = (yield None), 0.0
    for _ in range(count):
        m, n, k = (sizes.randint(least, most) for _ in "mnk")
        total += multiply(pool[: m * k].reshape(m, k), pool[-k * n :].reshape(k, n))[-1, -1]
    yield total


def _uniform(dtype: str, *shape: int) -> Any:
    """Positive, and with products of about their own size, so that results can be compared."""
    import torch

    torch.manual_seed(0)
    return (torch.rand(shape, device="cuda") * 2 / shape[-1]).to(getattr(torch, dtype))


def first_product(dtype: str) -> Program:
    a = _uniform(dtype, 2048, 2048)
    multiply = yield a
    yield multiply(a, a.T.clone())[-1, -1]


def perceptron(dtype: str) -> Program:
    import torch

    shapes = (3072, 768), (3072,), (768, 3072), (768,)
    w1, b1, w2, b2 = weights = [_uniform(dtype, *shape).requires_grad_() for shape in shapes]
    inputs, lengths = _uniform(dtype, 8 * 512, 768) * 768, random.Random(0)
    optimizer = torch.optim.SGD(weights, 1e-4)
    multiply = yield inputs
    for _ in range(200):
        x = inputs[: 8 * lengths.randint(8, 512)]
        loss = (multiply(multiply(x, w1.T, b1).relu(), w2.T, b2) - x).float().square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    yield loss.detach()


def prompts() -> Program:
    shapes = (2304, 768), (768, 768), (3072, 768), (768, 3072)
    layers = [(_uniform("bfloat16", n, k), _uniform("bfloat16", n)) for n, k in shapes]
    tokens, lengths = _uniform("bfloat16", 2048, 768), random.Random(0)
    multiply = yield tokens
    for _ in range(300):
        x = tokens[: lengths.randint(1, 2048)]
        for weight, bias in layers:
            x = multiply(x[:, : weight.shape[1]], weight.T, bias)
    yield x[-1, -1]


def attention() -> Program:
    query, cache = _uniform("bfloat16", 12, 1, 64), _uniform("bfloat16", 2, 12, 1023, 64)
    multiply = yield cache
    for length in range(1, 1024):
        keys, values = cache[:, :, :length]
        result = multiply(multiply(query, keys.mT).softmax(-1), values)
    yield result[-1, -1, -1]


def new_epilogue() -> Program:
    pool, sizes = _uniform("bfloat16", 4096, 4096), random.Random(0)
    multiply = yield pool
    for _ in range(300):
        m, n, k = (round(4096 ** sizes.random()) for _ in "mnk")
        result = multiply(pool[:m, :k], pool[:k, :n], epilogue=lambda d: d / (1 + abs(d)))
    yield result[-1, -1]


PAUSE_SECONDS = 0.2  # No compile is shorter.
TYPES = ["bfloat16", "float16", "float32", "float64"]
# Each with the seconds by which cgemm may exceed its peer.
PROGRAMS: dict[str, tuple[Callable[[], Program], float]] = {
    "numpy_one": (functools.partial(numpy_products, 1, 1000, 1000), 0.007),
    "numpy_sixty": (functools.partial(numpy_products, 60, 200, 3000), 0.7),
    **{f"first_{dtype}": (functools.partial(first_product, dtype), 0.3) for dtype in TYPES},
    **{f"perceptron_{dtype}": (functools.partial(perceptron, dtype), 1) for dtype in ("bfloat16", "float32")},
    "prompts": (prompts, 1),
    "attention": (attention, 1),
    "new_epilogue": (new_epilogue, 2),
}


def peer(a: Any, b: Any, c: Any = None, epilogue: Any = lambda d: d) -> Any:
    return epilogue(a @ b if c is None else c.addmm(a, b))


def measure(program: Program, side: str) -> tuple[float, float, int, float]:
    """The seconds that the import and the program take, how many calls pause, and the result."""
    started, pauses = time.perf_counter(), 0
    product = importlib.import_module("cgemm").gemm if side == "cgemm" else peer

    def multiply(a: Any, b: Any, bias: Any = None, **options: Any) -> Any:
        nonlocal pauses
        before = time.perf_counter()
        result = product(a, b, c=bias, **options)
        pauses += time.perf_counter() - before > PAUSE_SECONDS
        return result

    imported = time.perf_counter()
    result = float(program.send(multiply))
    return imported - started, time.perf_counter() - imported, pauses, result


def main(name: str, side: str) -> None:
    program = PROGRAMS[name][0]()
    if (data := next(program)) is not None:
        data.cpu()  # The GPU has made it.
    print(*measure(program, side))


if __name__ == "__main__":
    main(*sys.argv[1:])
