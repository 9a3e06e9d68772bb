"""Epilogues that end in reductions, against NumPy on the stored sums, on every back end."""

import math

import _cgemm
import numpy as np
import pytest
from support import CPU, GPU, draw, operands, place
from support.backends import arrays_in
from support.hardware import HARDWARE
from support.reductions import aligned, assert_reduced, check, every_fold, logsumexp, topk
from support.stand_ins import assert_same_bits

import cgemm

TIGHT = 96 << 10  # Bytes, in which a GPU takes these products in many panels.


class Streamed(CPU):
    name, options = "streamed", {"device": "cuda"}


@pytest.fixture(
    params=[CPU, *(pytest.param(x, marks=pytest.mark.gpu) for x in (GPU, Streamed))], ids=lambda x: x.name
)
def route(request):
    return request.param()


@pytest.mark.small
@pytest.mark.parametrize("axis", [1, 0, None])
def test_every_reduction_in_panels(route, axis):
    a, b = aligned(37, 1101, 8)
    for epilogue in every_fold(axis):
        check(route, a, b, epilogue, memory_limit=TIGHT)


def test_random_shapes(route, request):
    """Whole numbers tie all the time. Some sums are NaN or infinite."""
    random = np.random.default_rng(1)
    for _ in range(request.config.getoption("cases") or (80 if route.name == "cpu" else 20)):
        m, n = (int(2 ** random.uniform(1, top)) for top in random.permutation([7, 12]))
        batch = [(), (), (3,), (2, 1, 3)][random.integers(4)] if m * n < 20000 else ()
        a, b = aligned(
            m, n, 8 if route.name != "cpu" else random.choice([1, 8, 70, 700]), batch=batch, seed=random
        )
        b = b[(0,) * len(batch)] if random.random() < 0.5 else b
        for x in a, b:
            if random.random() < 0.2:
                x[tuple(random.integers(x.shape))] = random.choice([np.nan, np.inf, -np.inf])
        axis = [-1, -2, None][random.integers(2 if batch else 3)]
        k = int((m, n)[axis or 0] ** random.random()) + 1
        for epilogue in every_fold(axis, min(k, (m, n)[axis or 0]), random.random() < 0.5):
            check(route, a, b, epilogue, memory_limit=[None, 1 << 20][random.integers(2)])


@pytest.mark.parametrize("kernel", ["cpu_packed", "cpu_direct", "cpu_dot"])
@pytest.mark.parametrize(
    "shape", [(3, 5000, 40), (5000, 3, 40), (1, 900, 3), (300, 300, 400), (9, 7, 20000)], ids=str
)
def test_each_way_to_multiply_on_the_cpu(cpu, kernel, shape):
    for layout, axis in ("nn", 0), ("nt", 1), ("tn", 1), ("tt", None):
        a, b = operands(*shape, "float64", layout=layout, values="whole")
        for epilogue in every_fold(axis, 1 if shape[0] == 1 else 3):
            check(cpu, a, b, epilogue, kernel=kernel)


@pytest.mark.parametrize("dtype", ["bfloat16", "float64", "int8", "uint8", "bool"])
def test_values_keep_the_type_summed_in(route, dtype):
    a, b = aligned(21, 300, 16, dtype)
    for epilogue in every_fold(1)[:: 1 if route.name == "cpu" else 2]:
        check(route, a, b, epilogue)


def test_complex_sums(route):
    a, b = aligned(21, 300, 16, "complex64")
    check(route, a, b, lambda d: (d.sum(1), d.mean(1), (d * d.conj()).real.argmax(1), d.all(1)))


def test_integers_past_the_range_of_floats(cpu):
    for dtype in "int64", "uint64":
        x = draw((5, 300), dtype)
        for epilogue in every_fold(1)[::2]:
            assert_reduced(cpu.gemm(np.eye(5, dtype=dtype), x, epilogue=epilogue), epilogue, x)


def test_a_product_with_its_own_transpose(route):
    a, _ = aligned(200, 1, 8)
    check(route, a, a.T, every_fold(1)[2], memory_limit=TIGHT)


@pytest.mark.parametrize("order", ["rising", "falling", "equal", "shuffled"])
def test_any_k_in_any_order(route, order):
    n = 3000
    scores = {
        "rising": np.arange(n),
        "falling": -np.arange(n),
        "equal": np.ones(n),
        "shuffled": draw(n, "int8"),
    }
    a, b = place(np.float32([[1], [-1], [0]])), place(np.float32([scores[order]]))
    for k in 2, 33, 129, n:
        check(route, a, b, lambda d, k=k: topk(d, k))


@pytest.mark.parametrize(
    ("dtype", "k", "limit"),
    [
        pytest.param("float32", 300, 160 << 10, marks=pytest.mark.small),
        ("float32", 7000, None),
        ("float64", 300, None),
    ],
)
def test_a_wide_selection(route, dtype, k, limit):
    """More elements pass than can wait, in several parts or panels. Some rows are all ties, or have NaN."""
    n = 17_001 if limit else 150_001
    a = place(np.array([[1, 0], [-1, 0], [0, 1], [0, 0]], dtype))
    b = place(np.array([np.arange(n), draw(n, "int8")], dtype))
    b[1, 5::100] = np.nan
    check(
        route,
        a,
        b,
        lambda d: (d.argmax(1), topk(d, k), topk(d, k + 1, largest=False), topk(d, 2)),
        memory_limit=limit,
    )


@pytest.mark.small
def test_c_and_arguments_follow_the_panels(route):
    a, b = aligned(70, 700, 8)
    labels, c = np.random.default_rng(0).integers(700, size=(70, 1)), draw((70, 700), "float32", "whole")

    def loss(d, j, t):
        return logsumexp(d, axis=1), np.where(j == t, d, 0).sum(axis=1)

    check(route, a, b, loss, np.arange(700), labels, c=c, memory_limit=TIGHT)


def test_vectors(route):
    a, b = aligned(40, 50, 8, batch=(3,))
    for x, y in (a[0, 0], b[0]), (a[0], b[0, :, 0]), (a[0, 0], b), (a, b[0, :, 0]):
        check(route, x, y, every_fold(-1)[2])
    check(route, a[0, 0], b[0, :, 0], every_fold(None)[0])
    check(route, a, b, lambda d: d.sum((-2, -1)))


def test_empty_axes(route):
    def with_identities(axis):
        return lambda d: (d.sum(axis), d.mean(axis), (d > 0).all(axis), (d > 0).any(axis))

    for shape in (3, 0, 8), (0, 3, 8), (3, 4, 0):
        a, b = aligned(*shape)
        for axis in 0, 1, None:
            check(route, a, b, with_identities(axis))
    a, b = aligned(3, 0, 8)
    assert route.gemm(a, b, epilogue=cgemm.logsumexp).tolist() == [-math.inf] * 3
    check(route, a, b, lambda d: topk(d, 2, 0))
    for epilogue in np.max, lambda d: d.argmin(1), lambda d: cgemm.topk(d, 1):
        with pytest.raises(ValueError, match="empty axis"):
            route.gemm(a, b, epilogue=epilogue)


def test_logsumexp_never_overflows(route):
    rows = [[1e30, 1e30, 0], [-1e30, -1e30, -1e30], [-np.inf] * 3, [np.inf, -np.inf, 0], [np.nan, np.inf, 0]]
    c = np.repeat(np.float32(rows), 400, axis=1)
    check(route, np.zeros((5, 0), "float32"), np.zeros((0, 1200), "float32"), logsumexp, c=c)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_long_sums_do_not_drift(route, dtype):
    b = draw((1, 1 << 21), dtype, "uniform") + np.array(0.1, dtype)
    found = route.gemm(np.ones((1, 1), dtype), b, epilogue=lambda d: d.sum(1))
    assert abs(float(found[0]) / math.fsum(b[0].tolist()) - 1) <= np.finfo(dtype).eps


@pytest.mark.parametrize("shape", [(3, 60000, 16), (700, 900, 40), (20000, 5, 30), (6, 40, 30000)], ids=str)
def test_threads_change_no_bit(shape):
    a, b = operands(*shape, "float64")
    before, found = _cgemm._threads(), []
    try:
        for threads in 1, 2, 7:
            _cgemm._threads(threads)
            epilogues = [epilogue for axis in (0, 1, None) for epilogue in every_fold(axis)]
            found.append(arrays_in(tuple(cgemm.gemm(a, b, epilogue=x, device="cpu") for x in epilogues)))
    finally:
        _cgemm._threads(before)
    for first, *others in zip(*found, strict=True):
        for other in others:
            assert_same_bits(np.asarray(first), np.asarray(other))


def test_finalists_beside_heaps_in_several_parts(cpu):
    a, b = aligned(3, 20_000, 4)
    b[0, :10_000] = np.arange(10_000) % 5_000
    before = _cgemm._threads()
    try:
        _cgemm._threads(3)
        check(cpu, a, b, lambda d: (topk(d, 15), topk(d, 16, largest=False), d.argmin(1), topk(d, 300)))
    finally:
        _cgemm._threads(before)


def test_more_rows_than_one_band(route):
    a, b = aligned(2500, 1100, 8)
    check(route, a, b, lambda d: topk(d, 1000))


def test_out_and_out_dtype(route):
    a, b = aligned(40, 40, 8)
    sums = a @ b
    values, indices = route.gemm(a, b, epilogue=lambda d: cgemm.topk(d, 3), out_dtype="float16")
    np.testing.assert_array_equal(values, topk(sums, 3)[0].astype("float16"), strict=True)
    np.testing.assert_array_equal(indices, topk(sums, 3)[1], strict=True)
    out = place(np.zeros((40, 3), "int64"), "t", step=2)
    route.gemm(a, b, epilogue=lambda d: cgemm.topk(d, 3)[1], out=out)
    np.testing.assert_array_equal(out, indices)
    c = draw(40, "float32", "whole")
    expected = (sums + c).sum(1)
    np.testing.assert_array_equal(route.gemm(a, b, c=c, epilogue=lambda d: d.sum(1), out=c), expected)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_large_products_are_reduced_by_their_multiply(dtype):
    def kernel(rows, epilogue):
        a, b = np.empty((rows, 128), dtype), np.empty((1 << 20, 128), dtype).T
        return _cgemm._plan(HARDWARE["h100"], a, b, epilogue=epilogue)["kernel"]

    for epilogue in cgemm.logsumexp, lambda d: cgemm.topk(d, 100), lambda d: d.argmin(1):
        assert kernel(8192, epilogue).endswith("_reducing")
        assert not kernel(2, epilogue).endswith("_reducing")


def test_memory_does_not_grow_with_the_product():
    a, b = (np.broadcast_to(np.float16(1), shape) for shape in [(1 << 20, 64), (64, 1 << 22)])
    search = {"epilogue": lambda d: cgemm.topk(d, 10)}
    assert cgemm.explain(a, b, **search, device="cpu").workspace_bytes < (40 + 4 * _cgemm._threads()) << 20
    assert _cgemm._plan(HARDWARE["h100"], a, b, **search)["workspace_bytes"] < 320 << 20
    assert _cgemm._plan(HARDWARE["h100"], a, b, **search, memory_limit=1 << 20)["workspace_bytes"] <= 1 << 20


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_a_search_of_several_full_panels(dtype):
    a, b = aligned(600, 250_000, 128, dtype, layout="nt")
    sums = a.astype("float32") @ b.astype("float32")
    on_gpu = cgemm.to_device(a), cgemm.to_device(b.T).T
    for (x, y), device in (on_gpu, None), ((a, b), "cuda"):
        found = cgemm.gemm(
            x, y, epilogue=lambda d: (cgemm.topk(d, 100), d.argmin(1), d.sum(1)), device=device
        )
        values, indices, nearest, totals = (cgemm.TensorView(x).numpy() for x in arrays_in(found))
        assert_reduced((values[::50], indices[::50]), lambda d: topk(d, 100), sums[::50])
        assert_reduced((nearest, totals), lambda d: (d.argmin(1), d.sum(1)), sums)


@pytest.mark.parametrize("dtype", ["float16", ">f8", "uint8", "int64", "bool"])
def test_the_new_functions_on_arrays(dtype):
    x = draw((4, 50, 6), dtype, "whole")
    for axis in 0, 1, -1:
        for found, expected in zip(cgemm.topk(x, 3, axis, False), topk(x, 3, axis, False), strict=True):
            np.testing.assert_array_equal(
                found, expected.astype(expected.dtype.newbyteorder("=")), strict=True
            )
    for axis in 0, (0, 2), None:
        expected = logsumexp(x.astype("float64"), axis, True)
        np.testing.assert_allclose(cgemm.logsumexp(x, axis, True), expected, 1e-6, strict=False)
        assert cgemm.logsumexp(x, axis, True).shape == expected.shape
    assert cgemm.topk([3, 9, 4], 1)[1].tolist() == [1]


def test_they_read_an_array_as_gemm_does():
    pandas, polars = pytest.importorskip("pandas"), pytest.importorskip("polars")
    frame, masked = pandas.DataFrame({"p": [0.5, 2], "q": [True, False]}), np.ma.array([1, 9], mask=[0, 1])
    for function in cgemm.logsumexp, lambda x: cgemm.topk(x, 1):
        np.testing.assert_array_equal(function(frame), function([[0.5, 1], [2, 0]]))
        for x in masked, [masked, masked]:
            with pytest.raises(TypeError, match="masked array"):
                function(x)
        with pytest.raises(ValueError, match="d has a missing value at position 1"):
            function(polars.Series([1, None]))


@pytest.mark.parametrize(
    ("epilogue", "options", "error", "message"),
    [
        (lambda d: d.sum(0), {}, TypeError, "batch axis"),
        (np.sum, {}, TypeError, "batch axis"),
        (lambda d: d.sum(3), {}, ValueError, "out of bounds"),
        (lambda d: d.sum(()), {}, TypeError, "no axis"),
        (lambda d: d.argmax((1, 2)), {}, TypeError, "integer"),
        (lambda d: (d.sum(1), d.sum(2)), {}, TypeError, "share their axis"),
        (lambda d: [d.max(1), d.sum(1)], {}, TypeError, "return a tuple"),
        (lambda d: (d, d.sum(1)), {}, TypeError, "more than reductions"),
        (lambda d: tuple((d + i).sum(1) for i in range(5)), {}, ValueError, "limit is 4"),
        (lambda d: d.sum(1) / 2, {}, TypeError, "on gemm's result"),
        (lambda d: np.sqrt(d.min(1)), {}, TypeError, "on gemm's result"),
        (lambda d: d.max(1).max(), {}, TypeError, "on gemm's result"),
        (lambda d: np.where(d > 0, d, d.max(1)), {}, TypeError, "on gemm's result"),
        (lambda d: cgemm.topk(d, 2)[0][:, 0], {}, TypeError, "on gemm's result"),
        (lambda d: cgemm.topk(d, 0), {}, ValueError, "k is 0"),
        (lambda d: cgemm.topk(d, 6), {}, ValueError, "k is 6, but the axis has 5"),
        (lambda d: cgemm.topk(d, 2.0), {}, TypeError, "integer"),
        (lambda d: d.sum(1, dtype="float64"), {}, TypeError, "out_dtype"),
        (lambda d: (d * 1j).max(1), {}, TypeError, "complex"),
        (lambda d: (d * 1j).sum(1), {"out_dtype": "float32"}, TypeError, "imaginary"),
        (lambda d: cgemm.topk(d, 2), {"out": np.empty((2, 3, 2))}, TypeError, "single result"),
        (lambda d: d.argmax(2), {"out": np.empty((2, 3), "int32")}, TypeError, "always gives int64"),
        (lambda d: d.sum(2), {"out": np.empty((2, 3, 5))}, ValueError, r"shape \(2, 3\)"),
    ],
)
def test_errors(epilogue, options, error, message):
    for function in cgemm.gemm, cgemm.explain:
        with pytest.raises(error, match=message):
            function(np.ones((2, 3, 4)), np.ones((4, 5)), epilogue=epilogue, **options)


@pytest.mark.gpu
def test_a_graph_replays_a_reduction():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("PyTorch has no GPU")
    a, b = (torch.from_numpy(np.array(x)).cuda() for x in aligned(37, 1101, 8))
    graph, epilogue = torch.cuda.CUDAGraph(), every_fold(1)[2]
    with torch.cuda.graph(graph):
        found = cgemm.gemm(a, b, epilogue=epilogue)
    for _ in range(2):
        a.neg_()
        graph.replay()
        sums = a.cpu().numpy() @ b.cpu().numpy()
        assert_reduced(
            tuple(x.cpu() for x in arrays_in(found)), lambda d: tuple(arrays_in(epilogue(d))), sums
        )


def test_jax_has_narrow_indices():
    jnp = pytest.importorskip("jax.numpy")
    a, b = aligned(6, 9, 4)
    values, indices = cgemm.gemm(jnp.asarray(a), jnp.asarray(b), epilogue=lambda d: cgemm.topk(d, 2))
    np.testing.assert_array_equal(values, topk(a @ b, 2)[0], strict=True)
    np.testing.assert_array_equal(indices, topk(a @ b, 2)[1].astype("int32"), strict=True)


def test_frames_and_tensors():
    pandas, torch = pytest.importorskip("pandas"), pytest.importorskip("torch")
    a, b = (np.array(x) for x in aligned(6, 9, 4))
    out = cgemm.gemm(pandas.DataFrame(a), b, epilogue=lambda d: d.argmin(1), out=np.empty(6, "int64"))
    np.testing.assert_array_equal(out, (a @ b).argmin(1))
    found = cgemm.gemm(torch.from_numpy(a), b, epilogue=every_fold(1)[2])
    assert {type(x) for x in arrays_in(found)} == {torch.Tensor}
    assert_reduced(found, every_fold(1)[2], a @ b)
