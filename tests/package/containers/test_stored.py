"""Arrays in files are read only for a product that needs them, and beside Dask only when it is computed."""

import pickle

import numpy as np
import pytest
from support import draw

import cgemm

X = draw((6, 6), "float32", "whole")
ROLES = ["a", "b", "c", "argument", "alpha", "beta"]


@pytest.fixture
def reads():
    return []


@pytest.fixture(params=["h5py", "zarr", "xarray on Dask", "xarray on zarr"])
def store(request, tmp_path, monkeypatch, reads):
    """Stores an array, or makes one of a shape, and notes each read in `reads`."""
    library = pytest.importorskip(request.param.split()[-1].replace("Dask", "dask.array"))

    def watch(cls, *methods):
        for name in methods:
            real = getattr(cls, name)
            monkeypatch.setattr(cls, name, lambda *x, real=real, **y: reads.append(1) or real(*x, **y))

    def store(x):
        shape, path = getattr(x, "shape", x), tmp_path / str(len(list(tmp_path.iterdir())))
        if request.param == "xarray on Dask":
            lazy = library.zeros(x, dtype="float32", chunks=-1) if shape is x else library.from_array(x, 4)
            lazy = lazy.map_blocks(lambda block: reads.append(1) or block, meta=lazy._meta)
            return pytest.importorskip("xarray").DataArray(lazy)
        if request.param == "h5py":
            array = library.File(path, "w").create_dataset("x", shape, "float32")
        else:
            names = [f"dim_{i}" for i in range(len(shape))]
            array = library.open_group(path, mode="w").create_array(
                "x", shape=shape, dtype="float32", dimension_names=names
            )
        if shape is not x:
            array[...] = x
        if request.param == "xarray on zarr":
            return pytest.importorskip("xarray").open_zarr(path, chunks=None, consolidated=False)["x"]
        return array

    if request.param == "h5py":
        watch(library.Dataset, "__getitem__", "__array__")
    elif "zarr" in request.param:
        watch(library.Array, "__getitem__", "__array__")
    return store


def arguments(role, convert, **others):
    x = {name: X if name in ROLES[:4] else np.array(2, "float32") for name in ROLES} | others
    x[role] = convert(x[role])
    return {"epilogue": lambda d, x: d - x, "epilogue_args": (x.pop("argument"),), **x}


@pytest.mark.parametrize("role", ROLES)
def test_explain_reads_nothing(store, reads, role):
    x = arguments(role, store)
    assert cgemm.explain(**x) == cgemm.explain(**arguments(role, np.asarray))
    assert not reads
    np.testing.assert_array_equal(cgemm.gemm(**x), 2 * X @ X + X, strict=True)
    assert reads


def test_explain_takes_an_array_larger_than_memory(store, reads):
    x = store((2**28, 2**10))
    assert cgemm.explain(x, np.ones(2**10, "float32"), device="cpu").kernel != "none"
    assert not reads


def test_a_call_that_is_refused_reads_nothing(store, reads):
    x = store(X)
    for changes, error, message in [
        ({"b": X[:5]}, ValueError, "inner sizes 6 and 5"),
        ({"c": [1, 2]}, ValueError, r"c has shape \(2,\)"),
        ({"alpha": x}, ValueError, "alpha must be a number"),
        ({"out": np.empty(6)}, ValueError, "out has shape"),
        ({"out": x}, TypeError, "out must be an array"),
    ]:
        with pytest.raises(error, match=message):
            cgemm.gemm(**{"a": x, "b": X} | changes)
    assert not reads


@pytest.mark.parametrize("role", ROLES)
def test_beside_dask_it_is_read_when_computed(store, reads, role):
    da = pytest.importorskip("dask.array")
    lazy = cgemm.gemm(**arguments(role, store, **{"b" if role == "a" else "a": da.from_array(X, 4)}))
    assert not reads
    np.testing.assert_array_equal(lazy.compute(), 2 * X @ X + X, strict=True)


def test_through_dask_it_is_read_in_blocks(tmp_path, monkeypatch):
    da, h5py = pytest.importorskip("dask.array"), pytest.importorskip("h5py")
    sizes, real = [], h5py.Dataset.__getitem__
    with h5py.File(tmp_path / "x", "w") as file:
        file["x"] = X
        monkeypatch.setattr(h5py.Dataset, "__getitem__", lambda *x: sizes.append(real(*x).size) or real(*x))
        monkeypatch.setattr(h5py.Dataset, "__array__", None)
        lazy = cgemm.gemm(da.from_array(file["x"], 2).T, file["x"])
        assert not any(sizes)
        np.testing.assert_array_equal(lazy.compute(), X.T @ X)
    assert max(sizes) == 12


def test_a_graph_with_an_open_file_can_be_sent_to_a_worker(tmp_path):
    da, h5py = pytest.importorskip("dask.array"), pytest.importorskip("h5py")
    cloudpickle = pytest.importorskip("cloudpickle")
    with h5py.File(tmp_path / "x", "w") as file:
        file["x"] = X
        sent = cloudpickle.dumps(cgemm.gemm(da.from_array(X, 4), file["x"]))
    np.testing.assert_array_equal(pickle.loads(sent).compute(), X @ X)
