"""Host arrays through the GPU: panels along every axis, limits, and transfers."""

import numpy as np
import pytest
from support import LAYOUTS, assert_product, draw, operands, place

import cgemm

pytestmark = pytest.mark.gpu

LIMIT = 48 << 10  # Far less than any of the operands below, so that they are streamed.


def stream(*arguments, memory_limit=LIMIT, **options):
    """The product, having asserted that it kept to the limit and took several steps."""
    options |= {"device": "cuda", "memory_limit": memory_limit}
    assert cgemm.explain(*arguments, **options).workspace_bytes <= memory_limit
    reports = []
    result = cgemm.gemm(*arguments, **options, progress=lambda *report: reports.append(report))
    assert reports == sorted(reports)
    assert reports[-1][0] == reports[-1][1] > 1
    return result


@pytest.mark.small
@pytest.mark.parametrize(
    ("batch", "m", "n", "k"),
    [
        ((), 901, 20, 24),
        ((), 20, 901, 24),
        ((), 20, 24, 901),
        ((), 131, 150, 97),
        ((150,), 9, 10, 11),
        ((3, 2), 70, 90, 80),
    ],
    ids=["m", "n", "k", "all", "batch", "batch and matrices"],
)
def test_streams_along_each_axis(batch, m, n, k):
    a, b = operands(m, n, k, np.float32, batch=batch, values="whole")
    np.testing.assert_array_equal(stream(a, b), a @ b)


@pytest.mark.small
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("placement", [{"pad": 3}, {"step": 2}, {"flip": (0, 1)}, {"offset": 1}], ids=str)
def test_takes_any_strides(layout, placement):
    a, b = operands(70, 90, 80, np.float32, layout=layout, values="whole", **placement)
    out = place(np.zeros((70, 90), np.float32), **placement)
    np.testing.assert_array_equal(stream(a, b, out=out), a @ b)


@pytest.mark.small
def test_takes_either_byte_order():
    a, b = operands(70, 90, 80, np.float32, values="whole")
    out = np.zeros((70, 90), ">f4")
    np.testing.assert_array_equal(stream(a.astype(">f4"), b, out=out), a @ b)


@pytest.mark.small
def test_broadcast_batches():
    a, b = draw((7, 1, 5, 30, 20), np.float32, "whole"), draw((6, 5, 20, 25), np.float32, "whole", seed=1)
    np.testing.assert_array_equal(stream(a, b), a @ b)


@pytest.mark.small
def test_updates_in_place():
    a, b = operands(90, 70, 300, np.float32, values="whole")
    c = draw((90, 70), np.float32, "whole")
    expected = 2 * a @ b + 3 * c
    np.testing.assert_array_equal(stream(a, b, 2, 3, c, out=c), expected)


@pytest.mark.small
def test_applies_the_epilogue_once_to_the_finished_sum():
    a, b = operands(90, 70, 300, np.float32, values="whole")
    bias, scales = draw(70, np.float32, "whole"), draw((90, 1), np.float32, "whole")
    result = stream(a, b, c=bias, epilogue=lambda x, s: np.maximum(x, 0) * s + 1, epilogue_args=(scales,))
    np.testing.assert_array_equal(result, np.maximum(a @ b + bias, 0) * scales + 1)


@pytest.mark.small
@pytest.mark.parametrize(("dtype", "alpha"), [(np.float16, None), (np.int8, 0.001)])
def test_parts_of_k_are_added_before_rounding(dtype, alpha):
    a, b = operands(24, 16, 4001, dtype, values="whole")
    a, b = abs(a), abs(b)  # The sums pass 2048, where float16 loses whole numbers.
    sums = a.astype(np.int64) @ b
    expected = sums.astype(dtype) if alpha is None else np.rint(sums.astype(np.float32) * np.float32(alpha))
    np.testing.assert_array_equal(stream(a, b, alpha, out_dtype=dtype), expected)


@pytest.mark.small
@pytest.mark.parametrize("shape", [(30, 900), (150, 16), (150, 130)])
def test_gram_products_are_exactly_symmetric(shape):
    x = draw(shape, np.float32)
    result = stream(x, x.T)
    assert_product(result, x, x.T)
    np.testing.assert_array_equal(result, result.T)


@pytest.mark.small
def test_a_mirrored_block_gets_its_own_epilogue():
    x, c = draw((150, 130), np.float32, "whole"), draw((150, 150), np.float32, "whole", seed=1)
    np.testing.assert_array_equal(stream(x, x.T, 2, 3, c), 2 * x @ x.T + 3 * c)


@pytest.mark.small
def test_a_repeated_operand_keeps_its_own_conjugation():
    x = draw((70, 70), np.complex64, "whole")
    np.testing.assert_array_equal(stream(x, x.T, conj_b=True), x @ x.T.conj())
    np.testing.assert_array_equal(cgemm.gemm(x, x, conj_a=True, device="cuda"), x.conj() @ x)


@pytest.mark.small
def test_zero_alpha_reads_neither_operand():
    a, c = np.full((150, 150), np.nan, np.float32), draw((150, 150), np.float32)
    np.testing.assert_array_equal(stream(a, a, 0, 2, c), 2 * c)


@pytest.mark.small
def test_from_and_to_memory_maps(tmp_path):
    np.save(tmp_path / "x.npy", draw((900, 40), np.float32, "whole"))
    x = np.load(tmp_path / "x.npy", mmap_mode="r")
    out = np.lib.format.open_memmap(tmp_path / "out.npy", "w+", np.float32, (40, 40))
    stream(x.T, x, out=out).flush()
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), x.T @ x)


@pytest.mark.small
def test_a_named_kernel_runs_the_panels():
    a, b = operands(131, 150, 97, np.float32, values="whole")
    kernel = cgemm.explain(a, b, device="cuda", memory_limit=LIMIT).candidates[-1]
    assert cgemm.explain(a, b, device="cuda", memory_limit=LIMIT, kernel=kernel).kernel == kernel
    np.testing.assert_array_equal(stream(a, b, kernel=kernel), a @ b)


@pytest.mark.small
def test_too_small_a_limit_is_refused_before_anything_is_written():
    a, b = operands(90, 70, 300, np.float32, values="whole")
    out = np.full((90, 70), 7, np.float32)
    with pytest.raises(MemoryError, match="memory_limit"):
        cgemm.gemm(a, b, out=out, device="cuda", memory_limit=100)
    assert (out == 7).all()


@pytest.mark.parametrize("memory_limit", [None, 24 << 20])
@pytest.mark.parametrize("gram", [False, True])
def test_large_products_overlap_their_panels_safely(memory_limit, gram):
    a, b = operands(3001, 2900, 2100, np.float32, values="whole")
    b = a.T if gram else b
    expected = a @ b
    for _ in range(3):  # A missed dependency would not show every time.
        np.testing.assert_array_equal(cgemm.gemm(a, b, device="cuda", memory_limit=memory_limit), expected)


VIEWS = {
    "whole": lambda x: x,
    "transposed": lambda x: x.T,
    "reversed": lambda x: x[::-1, :, ::-1],
    "narrow gaps": lambda x: x[:, 1:, 1:],
    "wide gaps": lambda x: x[::2, ::3, 5:9],
    "one line": lambda x: x[1, :, 7],
}


@pytest.mark.small
@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_transfers_keep_every_element(view):
    x = draw((3, 700, 501), np.float32)  # Several chunks, with a ragged last one.
    np.testing.assert_array_equal(cgemm.to_device(view(x)).numpy(), view(x))
    np.testing.assert_array_equal(view(cgemm.to_device(x)).numpy(), view(x))
