"""Prints the tables of docs/accuracy.md. It needs a GPU and PyTorch."""

import time
from collections.abc import Callable

import numpy as np
import torch

import cgemm

DRAWS = torch.randn, torch.rand
SIZE = 4096


def errors(dtype: torch.dtype, k: int, draw: Callable[..., torch.Tensor]) -> list[str]:
    """Those of cgemm, cuBLAS and NumPy in norm, on a corner of the result."""
    a, b = (draw(SIZE, k, device="cuda", dtype=torch.float64).to(dtype) for _ in "ab")
    corner = 48 if dtype == torch.float64 else 256
    x, y = (operand[:corner].double().cpu().numpy() for operand in (a, b))
    exact = x.astype(np.longdouble if dtype == torch.float64 else np.float64) @ y.T
    one = torch.ones((), device="cuda")
    if dtype.itemsize == 1:
        theirs = torch._scaled_mm(a, b.T, one, one, out_dtype=torch.float32)
    else:
        theirs = torch.mm(a, b.T, out_dtype=torch.float32) if dtype.itemsize == 2 else a @ b.T
    ours = cgemm.gemm(a, b.T, out_dtype=theirs.dtype)
    results = [result[:corner, :corner].cpu().numpy() for result in (ours, theirs)]
    if dtype.itemsize >= 4:
        results.append(a[:corner].cpu().numpy() @ b[:corner].cpu().numpy().T)
    found = [f"{np.sqrt(((result - exact) ** 2).sum() / (exact**2).sum()):.1e}" for result in results]
    return found + [""] * (3 - len(found))


def microseconds(a: torch.Tensor, b: torch.Tensor, precision: str | None) -> float:
    for repeats in 1, 4:
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(repeats):
            cgemm.gemm(a, b, precision=precision)
        torch.cuda.synchronize()
    return (time.perf_counter() - start) / repeats * 1e6


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|")


torch.manual_seed(0)
for dtype, k in [
    *((torch.float32, k) for k in (128, 512, 4096, 32768)),
    *((dtype, 4096) for dtype in (torch.float64, torch.bfloat16, torch.float16, torch.float8_e4m3fn)),
]:
    print_row(
        str(dtype).removeprefix("torch."), k, *(cell for draw in DRAWS for cell in errors(dtype, k, draw))
    )

a, b, uniform = (draw(SIZE, SIZE, device="cuda") for draw in (torch.randn, torch.randn, torch.rand))
units, with_nan = 10 ** (6 * torch.rand(SIZE, device="cuda") - 3), a.clone()
with_nan[5, 5] = torch.nan
kernel = (-8 * (a[:, :1] - a[:, 0]) ** 2).exp()
cases = [
    ("Normal", a, b),
    ("Uniform", uniform, uniform.clone()),
    ("After a ReLU", a.relu(), b),
    ("Counts", (3 * a * a).floor(), b),
    ("Columns in units from 1e-3 to 1e3", a * units, b),
    ("The same, and `b`'s rows in their inverses", a * units, b / units[:, None]),
    ("A softmax, of scores with a deviation of 2", (2 * a).softmax(1), b),
    ("The same with 8", (8 * a).softmax(1), b),
    ("A Gaussian kernel, as is `b`", kernel, kernel.clone()),
    ("One NaN", with_nan, b),
    ("The identity", torch.eye(SIZE, device="cuda"), b),
    ('Normal, with `precision="native"`', a, b),
]
# The cases take turns, so that the clock's drift hits them alike.
times = [
    [
        [
            microseconds(x.to(dtype), y.to(dtype), "native" if "native" in name else None)
            for name, x, y in cases
        ]
        for _ in range(7)
    ]
    for dtype in (torch.float32, torch.float64)
]
medians = np.median(times, axis=1).T
for (name, _, _), ratios in zip(cases, medians / medians[0], strict=True):
    print_row(name, *(f"{ratio:.2f}" for ratio in ratios))
