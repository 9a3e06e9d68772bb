"""The forecast: it balances opposed units, refuses hopeless data at once, and never costs accuracy."""

import re

import _cgemm
import emulator
import numpy as np
import pytest
import support
from support import draw, place, run_python
from support.hardware import HARDWARE

M, N, K = 72, 88, 328


def product(dtype, fast):
    """Gives a checked product by the fast method or natively, on an emulated GPU that is slow enough."""
    gpu = support.GPU()
    method = "residues" if np.finfo(dtype).bits == 64 else "hopper_split"

    def multiply(a, b, bound="classical"):
        precision, pattern = (None, method) if fast else ("native", "portable_double")
        names = gpu.explain(a, b, precision=precision).candidates
        kernel = next(name for name in names if re.fullmatch(pattern + r"\w*_\d+x\d+(_triangle)?", name))
        return gpu.check(a, b, bound=bound, precision=precision, kernel=kernel)

    return multiply


def in_units(dtype, bits):
    units = np.exp2(np.random.default_rng(3).uniform(-bits, bits, K))
    a, b = draw((M, K), dtype, seed=1) * units, draw((K, N), dtype, seed=2) / units[:, None]
    return a.astype(dtype), b.astype(dtype)


def check_balancing(dtype):
    fast, native = product(dtype, True), product(dtype, False)
    a, b = in_units(dtype, 40)
    for x, y in (a, b), (place(a, "t", pad=1), place(b, "t", step=2)):
        assert (fast(x, y, 4) != native(x, y)).mean() > 0.3
    # The sample sees none of these: a line that balancing turns to zeros, one that it makes overflow, and a
    # short one.
    limits, order = np.finfo(dtype), abs(a).mean(0).argsort()
    a[1], b[:, 1] = 0, b[:, 1] * 2.0**40
    a[1, order[-40:]] = limits.tiny * 2**8
    a[2, order[0]] = limits.max / 2**60 if limits.bits == 64 else 2.0**90
    b[order[0], 1] = 0
    b[order[0]] *= 2.0**-10
    fast(a, b)


def check_whole_numbers(dtype):
    """They stay exact among lines whose balance would round them."""
    for bits in 6, 14, 40:
        a, b = in_units(dtype, bits)
        a[1], b[:, 1] = (np.rint(40 * draw(K, dtype, seed=seed)) for seed in (4, 5))
        assert product(dtype, True)(a, b)[1, 1] == a[1].astype(int) @ b[:, 1].astype(int)


def check_refusal(dtype):
    """Where most sums would be made natively in the end, all are."""
    fast, native = product(dtype, True), product(dtype, False)
    a, b = in_units(dtype, 0)
    assert (fast(a, b, 4) != native(a, b)).mean() > 0.3
    a[M // 2 :, 5] = np.nan
    np.testing.assert_array_equal(fast(a, b), native(a, b))
    points = 2 * draw(K, "float64")
    kernel = np.exp(-8 * (np.sort(points[:M])[:, None] - points) ** 2).astype(dtype)
    np.testing.assert_array_equal(fast(kernel, kernel.T), native(kernel, kernel.T))


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64"])
def test_the_forecast_of_small_products(dtype):
    checks = ["balancing"] if "complex" in dtype else ["balancing", "whole_numbers", "refusal"]
    program = "import test_forecast" + "".join(f"; test_forecast.check_{name}('{dtype}')" for name in checks)
    run_python("-c", program, **emulator.environment(sanitize=False), EMULATOR_MEGAHERTZ="1")


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_only_long_products_get_a_forecast(dtype):
    def steps(size):
        a = np.empty((size, size), dtype)
        return [step["name"] for step in _cgemm._plan(HARDWARE["h100"], a, a)["steps"]]

    assert "forecast" in steps(4096) and "forecast" not in steps(2048)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_large_products_of_real_data(dtype):
    torch = pytest.importorskip("torch")
    import cgemm
    from cgemm._bench.real_data import KINDS

    torch.manual_seed(0)
    for name, make in KINDS.items():
        a, b = (torch.randn(4096, 4096, dtype=getattr(torch, dtype), device="cuda") for _ in "ab")
        make(a, b)
        result, native = cgemm.gemm(a, b), cgemm.gemm(a, b, precision="native")
        corner = (x.cpu().numpy() for x in (result[::128, ::128], a[::128], b[:, ::128]))
        support.assert_product(*corner, bound="typical")
        if name in ("relu", "softmax", "counts", "units"):
            assert (result != native).float().mean() > 0.3, name
