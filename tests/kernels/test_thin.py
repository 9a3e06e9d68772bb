"""A tall matrix by a vector, on either side, and long dot products."""

import _cgemm
import numpy as np
import pytest
from support import draw, place
from support.hardware import HARDWARE

TALL = "tall_scalar_64x64"


def tall_by_vector(columns, dtype, batch=()):
    rows = 2**16 // columns + 77
    return (
        draw((*batch, rows, columns), dtype, seed=1),
        draw(columns, dtype, seed=2),
        draw(rows, dtype, seed=3),
    )


@pytest.mark.small
@pytest.mark.parametrize("dtype", ["float32", "complex128", "int8"])
def test_every_width_on_either_side(gpu, dtype):
    for columns in (1, 3, 17, 32, 50, 64) if dtype == "float32" else (33,):
        matrix, short, long = tall_by_vector(columns, dtype)
        gpu.check(matrix, short, bound="typical", kernel=TALL)
        gpu.check(long, matrix, bound="typical", kernel=TALL + "_parts3")


@pytest.mark.small
def test_transposes_strides_batches_and_c(gpu):
    matrix, short, long = tall_by_vector(23, "float32", (2,))
    matrix = place(matrix, pad=3, step=2, flip=[1])
    gpu.check(short[None, ::-1], matrix.swapaxes(1, 2), 2, 3, long, kernel=TALL)
    for kernel in TALL, TALL + "_parts2":
        gpu.check(matrix.swapaxes(1, 2), long[::-1, None], 2, 3, short[:, None], kernel=kernel)


@pytest.mark.small
def test_infinities_stay_in_their_own_sums(gpu):
    matrix, short, long = tall_by_vector(37, "float32")
    matrix[-1, 5], matrix[6, -1] = np.inf, np.nan
    gpu.check(matrix, short, kernel=TALL)
    gpu.check(long, matrix, kernel=TALL + "_parts3")


@pytest.mark.parametrize("shape", [(2_000_000, 1, 10), (1, 50, 1_000_000), (1, 1, 50_000_000)])
def test_they_are_the_planners_choice(shape):
    m, n, k = shape
    a, b = np.empty((m, k), "float32"), np.empty((k, n), "float32")
    assert _cgemm._plan(HARDWARE["h100"], a, b)["kernel"].startswith(TALL)
