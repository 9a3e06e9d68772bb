"""Frames and columns give the product of their numbers, or an error that names the column."""

import datetime

import ml_dtypes
import numpy as np
import pytest

import cgemm

pd = pytest.importorskip("pandas")

LARGE = 2**60 + 1  # float64 would lose the 1.


def assert_read_as(x, expected):
    np.testing.assert_array_equal(cgemm.TensorView(x).numpy(), expected, strict=True)
    ones = np.ones(expected.shape[-1], bool)
    np.testing.assert_array_equal(cgemm.gemm(x, ones), expected @ ones, strict=True)


@pytest.fixture(params=["nullable", "arrow-backed", "polars", "table", "batch"])
def make(request):
    """Makes a frame from lists and the names of their types in Arrow."""
    pa = pytest.importorskip("pyarrow")

    def make(**columns):
        table = pa.table({name: pa.array(values, kind) for name, (values, kind) in columns.items()})
        return {
            "nullable": lambda: table.to_pandas(types_mapper=nullable.get),
            "arrow-backed": lambda: table.to_pandas(types_mapper=pd.ArrowDtype),
            "polars": lambda: pytest.importorskip("polars").from_arrow(table),
            "table": lambda: pa.concat_tables([table[:1], table[1:]]),
            "batch": lambda: table.to_batches()[0],
        }[request.param]()

    nullable = {
        pa.bool_(): pd.BooleanDtype(),
        pa.int8(): pd.Int8Dtype(),
        pa.int64(): pd.Int64Dtype(),
        pa.float32(): pd.Float32Dtype(),
    }
    return make


@pytest.mark.parametrize("sparse", [False, True])
def test_dummies(sparse):
    x = pd.get_dummies(pd.DataFrame({"n": [1, 2, 3], "x": [0.5, 1, 2], "kind": list("pqp")}), sparse=sparse)
    expected = np.array([[1, 0.5, 1, 0], [2, 1, 0, 1], [3, 2, 1, 0]])
    assert_read_as(x, expected)
    assert_read_as(x.drop(columns="x").T, expected[:, [0, 2, 3]].T.astype("int64"))
    np.testing.assert_array_equal(cgemm.gemm(x.T, x), expected.T @ expected, strict=True)
    found = cgemm.gemm(np.eye(3), x, c=x, epilogue=lambda d, x: d + x, epilogue_args=(x,))
    np.testing.assert_array_equal(found, 3 * expected)


def test_columns_promote_as_in_numpy(make):
    flags, small, large = ([True, False], "bool"), ([3, -4], "int8"), ([LARGE, 2], "int64")
    assert_read_as(make(p=flags, q=large), np.int64([[1, LARGE], [0, 2]]))
    assert_read_as(make(p=flags, q=small), np.int8([[1, 3], [0, -4]]))
    assert_read_as(make(p=small, q=([0.5, 1], "float32")), np.float32([[3, 0.5], [-4, 1]]))
    assert_read_as(make(p=flags), np.array([[True], [False]]))
    assert_read_as(make(p=large)["p"], np.int64([LARGE, 2]))
    assert_read_as(make(p=flags)["p"], np.array([True, False]))


@pytest.mark.parametrize(("value", "kind"), [(1, "int64"), (1, "float32"), (True, "bool")])
def test_a_missing_value_is_named(make, value, kind):
    x = make(p=([1, 2], "int8"), q=([value, None], kind))
    with pytest.raises(ValueError, match="column 'q' of c has a missing value at position 1"):
        cgemm.gemm(np.eye(2), np.eye(2), c=x)
    with pytest.raises(ValueError, match="column 'q' of x has a missing"):
        cgemm.TensorView(x)
    with pytest.raises(ValueError, match=r"^b has a missing"):
        cgemm.explain(np.eye(2), x["q"])
    with pytest.raises(ValueError, match=r"^a\[1\] has a missing"):
        cgemm.gemm([[1, 2], x["q"]], np.eye(2))


@pytest.mark.parametrize(
    ("value", "kind"), [("1", "string"), (datetime.datetime(2020, 1, 1), "timestamp[us]")]
)
def test_text_and_dates_are_named(make, value, kind):
    with pytest.raises(TypeError, match="column 'q' of a holds"):
        cgemm.gemm(make(p=([1], "int8"), q=([value], kind)), np.eye(2))


@pytest.mark.parametrize("container", [pd.Series, pd.Index, pd.array])
@pytest.mark.parametrize("dtype", ["Int64", "category", object])
def test_columns_of_pandas(container, dtype):
    assert_read_as(container([LARGE, 2, 2], dtype=dtype), np.int64([LARGE, 2, 2]))
    with pytest.raises(ValueError, match="a has a missing value at position 1"):
        cgemm.gemm(container([1, None], dtype=dtype), [1, 1])


def test_text_is_not_parsed_and_nan_is_a_value():
    for dtype in "category", object:
        with pytest.raises(TypeError, match="a holds"):
            cgemm.gemm(pd.Series(["1", "2"], dtype=dtype), [1, 1])
    assert_read_as(pd.DataFrame({"p": [np.nan, 1], "q": [True, True]}), np.array([[np.nan, 1], [1, 1]]))


@pytest.mark.parametrize("dtype", [np.float64, ml_dtypes.bfloat16])
def test_a_frame_of_one_type_is_not_copied(dtype):
    x = pd.DataFrame(np.ones((3, 2), dtype))
    assert np.shares_memory(cgemm.TensorView(x).numpy(), x.to_numpy())


def test_arrow_arrays():
    pa = pytest.importorskip("pyarrow")
    assert_read_as(pa.array([7, LARGE, 7]).dictionary_encode(), np.int64([7, LARGE, 7]))
    assert_read_as(pa.array([None, 1, 2])[1:], np.int64([1, 2]))
    for x in pa.array([1, None]), pa.array([1, None]).dictionary_encode(null_encoding="encode"):
        with pytest.raises(ValueError, match="x has a missing"):
            cgemm.TensorView(x)


def test_nested_columns_of_polars():
    pl = pytest.importorskip("polars")
    vectors = pl.Series("v", [[1, 2], [3, 4], [5, None]], pl.Array(pl.Int64, 2))
    records = pl.Series([{"p": 1, "q": 2}, {"p": 3, "q": 4}, {"p": 5, "q": None}])
    for x in vectors, vectors.to_frame(), records:
        assert_read_as(x[:2], np.int64([[1, 2], [3, 4]]))
        with pytest.raises(ValueError, match="missing"):
            cgemm.gemm(x, [1, 1])


def test_beside_dask_and_gradients():
    da, torch = pytest.importorskip("dask.array"), pytest.importorskip("torch")
    x = pd.DataFrame({"p": pd.array([1, 2]), "q": [True, False]})
    for other in da.eye(2, chunks=1), torch.eye(2, requires_grad=True):
        found = cgemm.gemm(other, x)
        np.testing.assert_array_equal(found.detach() if torch.is_tensor(found) else found, [[1, 1], [2, 0]])
        with pytest.raises(TypeError, match="column 'q' of b"):
            cgemm.gemm(other, x.astype({"q": str}))


@pytest.mark.gpu
def test_to_device():
    x = pd.DataFrame({"p": pd.array([LARGE, 2]), "q": [True, False]})
    np.testing.assert_array_equal(cgemm.to_device(x).numpy(), np.int64([[LARGE, 1], [2, 0]]), strict=True)
