"""a @ a.conj().T, at half the work."""

import _cgemm
import numpy as np
import pytest
from support import draw
from support.hardware import HARDWARE


@pytest.mark.small
@pytest.mark.parametrize(
    ("method", "dtype"),
    [("hopper_split", "complex64"), ("portable_double", "complex64"), ("residues", "complex128")],
)
def test_half_of_the_sums_give_the_rest(gpu, method, dtype):
    a, c = draw((139, 256), dtype, seed=1), draw((139, 139), dtype, seed=2)
    names = gpu.explain(a, a.T, conj_b=True).candidates
    kernel = next((name for name in names if name.startswith(method) and "parts" not in name), None)
    if not kernel:
        pytest.skip(f"this GPU has no {method} kernel")
    result = gpu.check(a, a.T, conj_b=True, bound="typical", kernel=kernel)
    if method == "residues":
        b = a.conj().T
        whole = next(name for name in gpu.explain(a, b).candidates if name.startswith(method))
        np.testing.assert_array_equal(result, gpu.gemm(a, b, kernel=whole))
    else:
        np.testing.assert_array_equal(np.triu(result, 1), np.tril(result, -1).conj().T)
    # The images are made before alpha and c, and by the fallback too.
    a[70] *= np.finfo(dtype).tiny * 64
    gpu.check(a, a.T, 2 + 1j, 3, c, conj_b=True, kernel=kernel)


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
@pytest.mark.parametrize("precision", [None, "native"])
def test_it_is_estimated_at_little_over_half_the_time(dtype, precision):
    a, b = np.empty((2, 8192, 4096), dtype)
    half, whole = (
        _cgemm._plan(HARDWARE["h100"], a, x.T, conj_b=True, precision=precision)["candidates"][0][1]
        for x in (a, b)
    )
    assert half < 0.7 * whole
