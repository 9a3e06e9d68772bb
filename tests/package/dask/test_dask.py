"""Dask arrays as operands, on Dask's own schedulers."""

import itertools
import os
import signal
import time

import numpy as np
import pytest
from support import draw, operands

import cgemm

da = pytest.importorskip("dask.array")
distributed = pytest.importorskip("distributed")


def assert_as_without_dask(*arguments, **options):
    def computed(x):
        return (
            tuple(map(computed, x)) if isinstance(x, tuple) else x.compute() if isinstance(x, da.Array) else x
        )

    lazy = cgemm.gemm(*arguments, **options)
    expected = cgemm.gemm(*computed(arguments), **{name: computed(x) for name, x in options.items()})
    assert isinstance(lazy, da.Array)
    assert (lazy.shape, lazy.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_array_equal(lazy.compute(), expected, strict=True)
    return expected


@pytest.mark.filterwarnings("ignore:Increasing number of chunks")
@pytest.mark.parametrize("chunks", [(3, 4), (-1, 5), (4, -1), (-1, -1)], ids=str)
@pytest.mark.parametrize(
    ("a_shape", "b_shape"),
    [
        ((7, 9), (9, 11)),
        ((5, 7, 9), (9, 11)),
        ((5, 1, 7, 9), (6, 9, 11)),
        ((9,), (5, 9, 11)),
        ((5, 7, 9), (9,)),
        ((9,), (9,)),
        ((7, 1), (1, 1)),
        ((7, 0), (0, 11)),
        ((0, 9), (9, 11)),
    ],
    ids=str,
)
def test_shapes_and_chunks(a_shape, b_shape, chunks):
    a, b = draw(a_shape, "float32", "whole"), draw(b_shape, "float32", "whole", 1)
    c = draw(np.shape(a @ b)[-1:], "float32", "whole")
    found = assert_as_without_dask(da.from_array(a, chunks[0]), da.from_array(b, chunks[1]), 2, 3, c)
    np.testing.assert_array_equal(found, 2 * a @ b + 3 * c)


@pytest.mark.parametrize(
    ("a_type", "b_type", "options"),
    [
        ("bool", "bool", {}),
        ("bool", "bool", {"out_dtype": "int32"}),
        ("int8", "int8", {}),
        ("int8", "uint8", {"alpha": 0.001, "out_dtype": "int8"}),
        ("uint64", "uint64", {}),
        ("float16", "int8", {}),
        ("bfloat16", "bfloat16", {"epilogue": "relu"}),
        ("float32", "float32", {"alpha": 1j}),
        ("complex64", "complex128", {"conj_a": True}),
        ("int8", "int8", {"epilogue": lambda d: d > 1000}),
        ("int8", "int8", {"epilogue": lambda d: d / 7}),
    ],
    ids=lambda x: x if isinstance(x, str) else ",".join(x),
)
def test_types_and_one_rounding(a_type, b_type, options):
    a, b = operands(6, 7, 600, a_type, b_type, values="normal" if "int" in a_type else "whole")
    if "16" in a_type:
        a, b = abs(a), abs(b)  # Partial sums then have more bits than the result can hold.
    assert_as_without_dask(da.from_array(a, (4, 250)), b, **options)


@pytest.mark.parametrize("lazy", ["a", "b", "c", "argument", "alpha"])
@pytest.mark.parametrize("chunk", [4, -1])
def test_any_one_operand_makes_the_result_lazy(lazy, chunk):
    shapes = {"a": (2, 6, 9), "b": (9, 7), "c": (6, 7), "argument": (6, 1), "alpha": ()}
    x = {name: draw(shape, "float64", "whole", i) for i, (name, shape) in enumerate(shapes.items())}
    x[lazy] = da.from_array(x[lazy], chunk)
    assert_as_without_dask(epilogue=lambda d, x: abs(d) - x, epilogue_args=(x.pop("argument"),), **x)


def test_zero_coefficients_hide_nan():
    ones, nans = da.ones((6, 6), chunks=4), da.full((6, 6), np.nan, chunks=4)
    np.testing.assert_array_equal(cgemm.gemm(nans, nans, 0, 2, ones).compute(), 2)
    np.testing.assert_array_equal(cgemm.gemm(ones, ones, 2, 0, nans).compute(), 12)


def test_numbers_are_read_at_the_call_not_when_computed():
    x = da.ones((4, 4), chunks=2)
    results = [cgemm.gemm(x, x, epilogue=lambda d: d + shift) for shift in range(3)]  # noqa: B023
    assert [block[0, 0] for block in da.compute(*results)] == [4, 5, 6]


def test_chunks_of_unknown_size():
    x = draw((20, 6), "float64", "whole")
    lazy = da.from_array(x, (7, 4))
    lazy, x = lazy[lazy[:, 0] > 0], x[x[:, 0] > 0]
    np.testing.assert_array_equal(cgemm.gemm(lazy.T, lazy).compute(), x.T @ x)
    np.testing.assert_array_equal(cgemm.gemm(lazy, x.T, c=x[:, 0]).compute(), x @ x.T + x[:, 0])


def hide_chunks(x, axis, chunks):
    """`x` as a filter leaves it: with these chunks along one axis, of which Dask knows only the count."""
    lazy = da.from_array(x, {axis: chunks})
    hidden = [(np.nan,) * len(own) if i == axis else own for i, own in enumerate(lazy.chunks)]
    return da.Array(lazy.dask, lazy.name, hidden, meta=lazy._meta)


@pytest.mark.filterwarnings("ignore:Increasing number of chunks")
@pytest.mark.parametrize("depth_chunk", [1, -1])
@pytest.mark.parametrize(
    ("first", "second"),
    [
        (("a", 2), ("b", 1)),
        (("a", 0), ("b", 0)),
        (("a", 0), ("c", 0)),
        (("a", 1), ("c", 1)),
        (("b", 2), ("argument", 2)),
    ],
    ids=str,
)
def test_unknown_chunks_give_the_product_or_an_error(first, second, depth_chunk):
    """Only chunks that are as many and are cut differently may be refused where NumPy has an answer."""

    def multiply(a, b, c, argument):
        return cgemm.gemm(a, b, c=c, epilogue=lambda d, x: d - x, epilogue_args=(argument,))

    cuts = [1, 3, (1,), (3,), (1, 1, 1), (2, 2, 2), (0, 1, 0), (1, 2), (2, 1)]  # A number is a known size.
    for pair in itertools.product(cuts, repeat=2):
        if all(isinstance(cut, int) for cut in pair):
            continue
        shapes = {"a": [1, 2, 2], "b": [1, 2, 2], "c": [1, 1, 1], "argument": [1, 1, 1]}
        for (name, axis), cut in zip((first, second), pair, strict=True):
            shapes[name][axis] = int(np.sum(cut))
        x = {
            name: draw(tuple(shape), "float64", "whole", i) for i, (name, shape) in enumerate(shapes.items())
        }
        lazy = dict(x)
        for (name, axis), cut in zip((first, second), pair, strict=True):
            lazy[name] = x[name] if isinstance(cut, int) else hide_chunks(x[name], axis, cut)
        if first != ("a", 2):
            lazy["a"] = da.asarray(lazy["a"]).rechunk({2: depth_chunk})

        try:
            expected = multiply(**x)
        except ValueError:
            with pytest.raises(ValueError, match=r"shape|unknown size"):
                multiply(**lazy).compute(scheduler="sync")
            continue
        result = multiply(**lazy)
        if pair[0] != pair[1] and np.size(pair[0]) == np.size(pair[1]) > 1:
            with pytest.raises(ValueError, match="compute_chunk_sizes"):
                result.compute(scheduler="sync")
        else:
            assert all(
                np.isnan(size) or size == true
                for size, true in zip(result.shape, expected.shape, strict=True)
            )
            np.testing.assert_array_equal(result.compute(scheduler="sync"), expected, strict=True)


@pytest.mark.parametrize("axis", range(3))
def test_an_axis_of_size_one_with_empty_chunks(axis):
    """As a filter leaves it when only one row passes."""
    shape, chunks = [4, 4, 4], [2, 2, 2]
    shape[axis], chunks[axis] = 1, (0, 1, 0)
    x = da.from_array(draw(tuple(shape), "float64", "whole"), tuple(chunks))
    assert_as_without_dask(x, x.swapaxes(1, 2))
    assert_as_without_dask(np.ones((4, 4, 4)), da.ones((4, 4), chunks=2), c=x)


def test_nothing_is_computed_early_and_mistakes_are_refused_at_once():
    x = da.ones((6, 6), chunks=3).map_blocks(lambda block: 1 / 0, meta=np.empty((0, 0)))
    assert cgemm.gemm(x, x, c=x, device="cuda:99").chunks == x.chunks
    for arguments, options, error, message in [
        ((x, x[:1]), {}, ValueError, r"\(1, 6\)"),
        ((x, x[0, 0]), {}, ValueError, r"\(\)"),
        ((da.stack([x] * 2), da.stack([x] * 3)), {}, ValueError, r"\(3, 6, 6\)"),
        ((x, x), {"c": np.ones(5)}, ValueError, r"c .*\(5,\)"),
        ((x, x), {"c": np.ones((2, 6, 6))}, ValueError, r"c .*\(2, 6, 6\)"),
        ((x, x, x), {}, ValueError, "alpha"),
        ((x, x), {"out": np.empty((6, 6))}, TypeError, "out"),
        ((x, x), {"precision": "low"}, ValueError, "precision"),
        ((x, x), {"epilogue": np.arcsinh}, TypeError, "arcsinh"),
        ((x, np.ma.ones((6, 6))), {}, TypeError, "(?i)masked"),
        ((x, da.ma.masked_less(x, 0)), {}, TypeError, "^b is a masked"),
        ((x, x), {"c": x.astype(object)}, TypeError, "^c has dtype object"),
    ]:
        with pytest.raises(error, match=message):
            cgemm.gemm(*arguments, **options)


@pytest.mark.gpu
def test_blocks_run_on_the_gpu():
    a, b = operands(200, 300, 400, "float32", values="whole")
    assert_as_without_dask(da.from_array(a, 128), b, c=b[0], epilogue="relu", device="cuda")


@pytest.mark.gpu
def test_cupy_blocks_stay_on_the_gpu():
    cupy = pytest.importorskip("cupy")
    a, b = operands(200, 300, 400, "float32", values="whole")
    lazy = cgemm.gemm(da.from_array(cupy.asarray(a), 128, asarray=False), b, epilogue="relu")
    assert isinstance(lazy._meta, cupy.ndarray)
    np.testing.assert_array_equal(lazy.compute().get(), np.maximum(a @ b, 0))


def test_a_cluster_survives_losing_a_worker(tmp_path):
    a, b = operands(64, 48, 96, "float32", values="whole")
    gate = tmp_path / "gate"

    def held_back(block, block_id=None):
        """The last rows wait until the worker has been killed, so that it dies midway."""
        deadline = time.monotonic() + 60
        while block_id == (3, 0) and not gate.exists() and time.monotonic() < deadline:
            time.sleep(0.01)
        return block

    lazy_a = da.from_array(a, (16, 32)).map_blocks(held_back, meta=a[:0, :0])
    lazy = cgemm.gemm(lazy_a, da.from_array(b, 32), c=b[0], epilogue=lambda d: abs(d) + 1)
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": str(tmp_path)}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=2, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        running = client.persist(lazy)
        blocks = distributed.futures_of(running)
        finished = next(distributed.as_completed(blocks, timeout=60))
        victim = client.who_has(finished)[finished.key][0]
        assert not all(block.done() for block in blocks)
        os.kill(client.run(os.getpid)[victim], signal.SIGKILL)
        gate.touch()
        np.testing.assert_array_equal(client.compute(running).result(timeout=120), abs(a @ b + b[0]) + 1)
        assert victim not in client.nthreads()
