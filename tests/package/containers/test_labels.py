"""Labels on axes that meet must agree, since the product goes by position."""

import itertools

import numpy as np
import pytest
from support import draw

import cgemm

pd = pytest.importorskip("pandas")

X = draw((3, 3), "float64", "whole")
NAMES, OTHER_ORDER = list("pqr"), list("prq")
either_function = pytest.mark.parametrize("function", [cgemm.gemm, cgemm.explain], ids=["gemm", "explain"])


def frame(rows=NAMES, columns=NAMES):
    return pd.DataFrame(X, rows, columns)


def add(d, *arguments):
    return sum(arguments, d)


@either_function
def test_the_message_says_where_and_what_to_do(function):
    a, b = pd.DataFrame({"p": [1.0], "q": [2.0]}), pd.Series({"q": 10.0, "p": 1.0})
    with pytest.raises(ValueError, match=r"axis 1 of a .* axis 0 of b .*'p' and 'q'.*reindex.*to_numpy"):
        function(a, b)
    assert cgemm.gemm(a, b.reindex(a.columns)) == 21
    assert cgemm.gemm(a, b.to_numpy()) == 12


AXES = {"a": "mk", "b": "kn", "c": "mn", "first": "mn", "second": "mn"}


@either_function
@pytest.mark.parametrize("pair", list(itertools.combinations(AXES, 2)), ids="-".join)
@pytest.mark.parametrize("axis", "mnk")
def test_exactly_the_axes_that_meet_are_compared(function, pair, axis):
    x = dict.fromkeys(AXES, X)
    x[pair[0]] = frame()
    x[pair[1]] = frame(*(OTHER_ORDER if own == axis else NAMES for own in AXES[pair[1]]))
    x |= {"epilogue": add, "epilogue_args": (x.pop("first"), x.pop("second"))}
    if all(axis in AXES[name] for name in pair):
        with pytest.raises(ValueError, match="disagree"):
            function(**x)
    elif function is cgemm.gemm:
        np.testing.assert_array_equal(function(**x), X @ X + 3 * X)
    else:
        assert function(**x) == function(**x | {name: np.asarray(x[name]) for name in "abc"})


def test_a_vector_leaves_its_axis_out_of_the_result():
    a, b = frame(NAMES, OTHER_ORDER), pd.Series(X[0], OTHER_ORDER)
    np.testing.assert_array_equal(cgemm.gemm(a, b, c=pd.Series(X[1], NAMES)), X @ X[0] + X[1])
    for factors in (a, b), (b, a.T):
        with pytest.raises(ValueError, match="axis 0 of c"):
            cgemm.gemm(*factors, c=b)


INDEXES = {
    "duplicates": pd.Index(list("ppq")),
    "NaN": pd.Index([1.5, np.nan, 2]),
    "None": pd.Index(["p", None, "q"], dtype=object),
    "NA": pd.Index([4, None, 2], dtype="Int64"),
    "levels": pd.MultiIndex.from_tuples([("p", 1), ("p", np.nan), ("q", 1)]),
    "dates": pd.date_range("2020", periods=3),
    "categories": pd.CategoricalIndex(NAMES),
    "range": pd.RangeIndex(3),
}


@pytest.mark.parametrize("kind", INDEXES)
def test_kinds_of_index(kind):
    index = INDEXES[kind]
    x = frame(index, NAMES)
    np.testing.assert_array_equal(cgemm.gemm(x.T, x), X.T @ X)
    np.testing.assert_array_equal(cgemm.gemm(x, x.T), X @ X.T)
    np.testing.assert_array_equal(cgemm.gemm(x.T, frame(pd.Index(list(index), dtype=object))), X.T @ X)
    with pytest.raises(ValueError, match="disagree"):
        cgemm.gemm(x.T, x.iloc[::-1])


def test_levels_in_another_order():
    index = pd.MultiIndex.from_product([[0, 1], [0, 1]], names=["y", "x"])
    a = pd.Series([1, 2, 3, 4], index)
    assert cgemm.gemm(a, a.rename_axis([None, None])) == 30
    with pytest.raises(ValueError, match="levels"):
        cgemm.gemm(a, a.swaplevel().sort_index())


def test_a_default_index_is_a_label_only_beside_numbers():
    np.testing.assert_array_equal(cgemm.gemm(frame(), pd.DataFrame(X)), X @ X)
    for moved in [2, 0, 1], [0, 2, 5], pd.RangeIndex(1, 4), pd.CategoricalIndex([2, 0, 1]):
        with pytest.raises(ValueError, match="disagree"):
            cgemm.gemm(frame(moved).T, pd.Series(X[0]))


def test_axes_of_size_one():
    row = pd.DataFrame(X[:1], ["bias"], NAMES)
    np.testing.assert_array_equal(cgemm.gemm(frame(), frame(), c=row), X @ X + X[0])
    sample = pd.DataFrame(X[:1], [17], NAMES)
    np.testing.assert_array_equal(cgemm.gemm(sample, X, c=row.reset_index(drop=True)), X[:1] @ X + X[0])
    with pytest.raises(ValueError, match="17 and 18"):
        cgemm.gemm(sample, X, c=sample.set_axis([18]))
    with pytest.raises(ValueError, match="'p' and 'q'"):
        cgemm.gemm(pd.Series({"p": 1}), pd.Series({"q": 1}))


def test_a_list_of_series():
    rows = [pd.Series(row, NAMES) for row in X]
    np.testing.assert_array_equal(cgemm.gemm(rows, frame()), X @ X)
    with pytest.raises(ValueError, match=r"a\[1\].*a\[2\]"):
        cgemm.gemm([X[0], rows[1], rows[2][::-1]], X)


@pytest.mark.parametrize(("library", "maker"), [("polars", "DataFrame"), ("pyarrow", "table")])
def test_the_column_names_of_other_frames(library, maker):
    make = getattr(pytest.importorskip(library), maker)
    x = make(dict(zip(NAMES, X.T, strict=True)))
    np.testing.assert_array_equal(cgemm.gemm(x, frame(), c=x), X @ X + X)
    with pytest.raises(ValueError, match="disagree"):
        cgemm.gemm(x, frame(OTHER_ORDER))
    with pytest.raises(ValueError, match="disagree"):
        cgemm.gemm(X, x, c=x.select(OTHER_ORDER))


@either_function
@pytest.mark.parametrize("lazy", [False, True])
def test_xarray(function, lazy):
    xr = pytest.importorskip("xarray")
    if lazy:
        pytest.importorskip("dask.array")

    def array(*dimensions, **labels):
        x = xr.DataArray(np.broadcast_to(X, (3,) * len(dimensions)), labels, dimensions)
        return x.chunk(2) if lazy else x

    a = array("t", "m", "k", k=NAMES, t=NAMES, m=NAMES)
    for b, c, message in [
        (array("j", "n"), None, "'k'.*'j'.*rename"),
        (array("n", "k"), None, "'k'.*'n'"),
        (array("n", "k").variable, None, "'k'.*'n'"),
        (array("k", "n", k=OTHER_ORDER), None, "disagree"),
        (array("s", "k", "n"), None, "'t'.*'s'"),
        (array("t", "k", "n", t=OTHER_ORDER), None, "disagree"),
        (array("k", "n"), array("n", "m"), "dimension"),
        (X, array("m", "n", m=OTHER_ORDER), "disagree"),
        (frame(OTHER_ORDER), None, "disagree"),
    ]:
        with pytest.raises(ValueError, match=message):
            function(a, b, c=c)
    for b in array("k", "n"), array("k", "n", k=NAMES), array("s", "k", "n")[:1], xr.DataArray(X), frame(), X:
        np.testing.assert_array_equal(cgemm.gemm(a, b, c=array("m", "n")), [X @ X + X] * 3, strict=True)


@either_function
def test_a_dimension_that_is_another_axis_of_the_result(function):
    xr = pytest.importorskip("xarray")
    x, along_t = xr.DataArray(X, dims=("t", "f")), xr.DataArray(X[0], dims="t")
    cube = np.stack([X] * 3)
    batch = xr.DataArray(cube, dims=("t", "m", "f"))
    for a, b, addends in [
        (x, X, [along_t]),
        (x, X, [xr.DataArray(X, dims=("dim_0", "t"))]),
        (X, x.T, [along_t.expand_dims("n", 1)]),
        (batch, X, [along_t]),
        (frame().rename_axis("t"), X, [along_t]),
        (x, X, [pd.Series(X[0], NAMES).rename_axis("t")]),
        (X, X, [xr.DataArray(X, dims=("t", "dim_1")), along_t]),
        (batch, xr.DataArray(cube[:, None], dims=("t", "dim_1", "f", "n")), [X]),
    ]:
        with pytest.raises(ValueError, match="both the dimension 't'"):
            function(a, b, c=addends[0], epilogue=add, epilogue_args=tuple(addends[1:]))
        with pytest.raises(ValueError, match="both the dimension 't'"):
            function(a, b, epilogue=add, epilogue_args=tuple(addends))
    for b, c in (x.T, along_t), (X, x), (X, along_t.expand_dims("n", 1)), (X, along_t.rename(t="f")):
        np.testing.assert_array_equal(cgemm.gemm(x, b, c=c), X @ np.asarray(b) + c.values)


def test_beside_dask():
    da = pytest.importorskip("dask.array")
    lazy = da.from_array(X, 2)
    np.testing.assert_array_equal(cgemm.gemm(lazy, frame(), c=frame()).compute(), X @ X + X)
    with pytest.raises(ValueError, match="disagree"):
        cgemm.gemm(lazy, frame(), c=frame(NAMES, OTHER_ORDER))
    with pytest.raises(ValueError, match="disagree"):
        cgemm.gemm(frame(), frame(OTHER_ORDER), c=lazy)


def test_a_dask_frame():
    dd = pytest.importorskip("dask.dataframe")
    lazy = dd.from_pandas(frame(), 2)
    np.testing.assert_array_equal(cgemm.gemm(lazy, frame()), X @ X)
    with pytest.raises(ValueError, match="disagree"):
        cgemm.gemm(lazy, frame(OTHER_ORDER))


def test_beside_a_tensor_that_needs_gradients():
    torch = pytest.importorskip("torch")
    a = torch.tensor(X, requires_grad=True)
    cgemm.gemm(a, frame(), c=frame()).sum().backward()
    np.testing.assert_array_equal(a.grad, np.ones((3, 3)) @ X.T)
    with pytest.raises(ValueError, match="disagree"):
        cgemm.gemm(a, frame(), c=frame(NAMES, OTHER_ORDER))


@pytest.mark.gpu
def test_beside_a_gpu_array():
    a = cgemm.to_device(X)
    np.testing.assert_array_equal(cgemm.gemm(a, frame(), c=frame()).numpy(), X @ X + X)
    with pytest.raises(ValueError, match="disagree"):
        cgemm.gemm(a, frame(), c=frame(NAMES, OTHER_ORDER))
