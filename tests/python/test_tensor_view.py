"""TensorView and to_device."""

import gc
import sys
import weakref

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, basic_indices
from support import ALL_TYPES, draw, place

import cgemm

pytestmark = pytest.mark.small
X = np.arange(60, dtype="float32").reshape(3, 4, 5)


def test_attributes(backend):
    x = X[::-1, :, 1::2]
    view = cgemm.TensorView(backend.put(x))
    assert (view.shape, view.strides, view.dtype, view.ndim, len(view)) == (x.shape, x.strides, x.dtype, 3, 3)
    assert view.device == {"cpu": "cpu", "gpu": "cuda:0"}[backend.name]
    assert repr(view) == f"TensorView(shape=(3, 4, 2), dtype=float32, device='{view.device}')"
    np.testing.assert_array_equal(view.T.numpy(), x.T, strict=True)
    np.testing.assert_array_equal(view.mT.numpy(), x.mT, strict=True)
    np.testing.assert_array_equal([part.numpy() for part in view], x)
    assert [bool(view[2, 0, 0]), bool(cgemm.TensorView(backend.put(X))[0, 0, :1])] == [True, False]
    with pytest.raises(ValueError, match="mT needs two axes"):
        _ = view[0, 0].mT
    with pytest.raises(TypeError, match="0-d"):
        len(view[0, 0, 0])


def test_elements_convert_and_compare_as_numpys_do(backend):
    view = cgemm.TensorView(backend.put(X))
    element = view[0, 1, 2]
    assert (int(element), float(element), complex(element)) == (7, 7, 7)
    assert element == 7 and element < 8 and 7 in view and 60 not in view
    for equal in view == X, X.copy() == view, view == view[:]:
        assert equal.shape == X.shape and equal.all()
    with pytest.raises(TypeError):
        float(view)


@pytest.mark.parametrize("dtype", [*ALL_TYPES, ">f4", ">c16", "q"])
def test_numpy_shares_host_memory(dtype):
    x = place(draw((3, 4), dtype, "whole"), "t", flip=[0], offset=1)
    shared = cgemm.TensorView(x).numpy()
    assert (shared.dtype, shared.dtype.char) == (x.dtype, x.dtype.char)
    assert (shared.ctypes.data, shared.strides, shared.flags.writeable) == (x.ctypes.data, x.strides, True)
    x.flags.writeable = False
    assert not cgemm.TensorView(x).numpy().flags.writeable


@settings(deadline=None, derandomize=True, max_examples=300)
@given(st.data(), array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=4))
def test_indexing_is_numpys(data, shape):
    x = place(np.arange(np.prod(shape), dtype="int16").reshape(shape), "f", step=2)
    index = data.draw(basic_indices(shape, allow_newaxis=True))
    np.testing.assert_array_equal(cgemm.TensorView(x)[index].numpy(), x[index], strict=True)


@pytest.mark.parametrize(
    "index", [3, -4, 2**70, (0, 0, 0, 0), (..., ...), [0], True, 1.0, np.array([0]), (None,) * 62]
)
def test_indices_that_are_refused(index):
    with pytest.raises(IndexError):
        cgemm.TensorView(X)[index]


def test_contains_and_offset():
    view = cgemm.TensorView(X[::-1])
    assert view.contains((2, 3, 4))
    assert not any(
        map(view.contains, [(3, 0, 0), (0, -1, 0), (0, 0, 2**32), (0, 0, 2**70), (-(2**70), 0, 0)])
    )
    assert view.offset([1, 2, 3]) == -80 + 40 + 12
    assert view.offset(np.array([0, 2**40, 0])) == 20 * 2**40
    assert view[0, 0].offset(4) == 16
    with pytest.raises(ValueError, match="past 64 bits"):
        view.offset((0, 2**62, 0))
    with pytest.raises(ValueError, match="coord has 2 entries, but the view has 3 axes"):
        view.contains((0, 0))
    with pytest.raises(TypeError, match="coord must hold integers"):
        view.offset((0, 0, 1.5))


def test_subview_is_clamped(backend):
    view = cgemm.TensorView(backend.put(X))
    np.testing.assert_array_equal(view.subview((1, 2, 3), (1, 2**70, 9)).numpy(), X[1:2, 2:, 3:], strict=True)
    assert view.subview(origin=(0, 0, 0), shape=(0, 1, 2)).shape == (0, 1, 2)
    for origin in (-1, 0, 0), (0, 4, 0):
        with pytest.raises(IndexError, match="outside a view of shape"):
            view.subview(origin, (1, 1, 1))
    with pytest.raises(ValueError, match="negative size"):
        view.subview((0, 0, 0), (1, -1, 1))


def test_the_operator_multiplies(backend):
    view = cgemm.TensorView(backend.put(X[0]))
    for product in view @ view.T, view @ X[0].T, X[0] @ view.T:
        assert type(product) is {"cpu": np.ndarray, "gpu": cgemm.TensorView}[backend.name]
        np.testing.assert_array_equal(backend.get(product), X[0] @ X[0].T, strict=True)


@pytest.mark.parametrize(
    "derive",
    [
        lambda v: v[1:].T,
        cgemm.TensorView,
        cgemm.TensorView.numpy,
        np.asarray,
        np.from_dlpack,
        lambda v: v.__dlpack__(),
    ],
)
def test_whatever_comes_from_a_view_keeps_the_memory_alive(derive):
    x = X.copy()
    alive, derived = weakref.ref(x), derive(cgemm.TensorView(x))
    del x
    assert alive() is not None
    del derived
    assert alive() is None


def test_a_cycle_through_a_view_is_collected():
    class Holder:
        def __array__(self, dtype=None, copy=None):
            return X

    holder = Holder()
    holder.view = cgemm.TensorView(holder)
    alive = weakref.ref(holder)
    del holder
    gc.collect()
    assert alive() is None


def test_dlpack_shares_what_it_can_and_copies_the_rest():
    read_only = np.broadcast_to(X, (2, *X.shape))
    for x in X.T, X[:, 1:, ::2], X[1, 1, 1, ...], read_only:
        shared = np.from_dlpack(cgemm.TensorView(x), copy=False)
        assert (shared.ctypes.data, shared.strides) == (x.ctypes.data, x.strides)
    assert not np.from_dlpack(cgemm.TensorView(read_only)).flags.writeable
    assert not np.shares_memory(np.from_dlpack(cgemm.TensorView(X), copy=True), X)
    field = np.rec.fromarrays([X.astype("int8"), X])["f1"].view(np.ndarray)
    for x in X[::-1], X.astype(">f4"), field:
        np.testing.assert_array_equal(np.from_dlpack(cgemm.TensorView(x)), x)
        with pytest.raises(BufferError, match="without a copy"):
            np.from_dlpack(cgemm.TensorView(x), copy=False)
    with pytest.raises(BufferError, match="DLPack device"):
        cgemm.TensorView(X).__dlpack__(dl_device=(2, 0))


@pytest.mark.parametrize("shape", [(2**24 + 3,), (4099, 4097)])
def test_a_host_copy_of_several_pieces(shape):
    x = np.random.default_rng(0).integers(0, 256, shape, dtype="uint8")[::-1]
    assert np.array_equal(np.from_dlpack(cgemm.TensorView(x)), x)


def test_only_the_interface_that_fits_is_offered(backend):
    view, narrow = (cgemm.TensorView(backend.put(x)) for x in (X, X.astype("bfloat16")))
    offered = [hasattr(view, "__array_interface__"), hasattr(view, "__cuda_array_interface__")]
    assert offered == [backend.name == "cpu", backend.name == "gpu"]
    assert not hasattr(narrow, "__array_interface__") and not hasattr(narrow, "__cuda_array_interface__")
    np.testing.assert_array_equal(np.asarray(narrow), X.astype("bfloat16"), strict=True)
    np.testing.assert_array_equal(np.array(view, "float64"), X.astype("float64"), strict=True)
    np.testing.assert_array_equal(np.from_dlpack(view, device="cpu"), X, strict=True)


def test_views_keep_no_reference():
    x = X.copy()
    before = sys.getrefcount(x), sys.getrefcount(x.dtype)
    for _ in range(10):
        view = cgemm.TensorView(x)[::-1].mT.subview((0, 0, 0), (2, 2, 2))
        _ = view.numpy(), view.dtype, view.__array_interface__, view.__dlpack__(), view @ view
    del view, _
    assert (sys.getrefcount(x), sys.getrefcount(x.dtype)) == before


@pytest.mark.gpu
@pytest.mark.parametrize("shape", [(), (0, 3), (7,), (5, 7), (2, 3, 2, 2, 3, 4)])
@pytest.mark.parametrize("dtype", ["bool", "bfloat16", ">f4", "complex128"])
def test_to_device_and_back(shape, dtype):
    x = place(draw(shape, dtype, "whole"), "f", step=2, flip=range(len(shape))[::2])
    view = cgemm.to_device(x)
    assert (view.shape, view.device, view.dtype.name) == (shape, "cuda:0", x.dtype.name)
    np.testing.assert_array_equal(view.numpy(), x.astype(x.dtype.name), strict=True)


@pytest.mark.gpu
def test_to_device_converts_and_always_copies():
    first = cgemm.to_device(X.tolist(), "cuda:0", dtype="float32")
    second = cgemm.to_device(first[::-1])
    cgemm.gemm(first[0, :, :4], first[0], 0, out=first[0])
    np.testing.assert_array_equal(first.numpy(), X * np.float32([0, 1, 1])[:, None, None], strict=True)
    np.testing.assert_array_equal(second.numpy(), X[::-1], strict=True)
    with pytest.raises(ValueError, match="without a copy"):
        np.asarray(first, copy=False)


@pytest.mark.gpu
def test_to_device_keeps_the_order_of_the_axes():
    assert cgemm.to_device(X.transpose(1, 2, 0)[::-1, ::2]).strides == (12, 4, 48)


def test_what_to_device_refuses():
    with pytest.raises(ValueError, match="device must be a GPU"):
        cgemm.to_device(X, "cpu")
    with pytest.raises(TypeError, match="imaginary"):
        cgemm.to_device(X * 1j, dtype="float32")
    with pytest.raises(TypeError, match="x has dtype object"):
        cgemm.to_device(X.astype(object))
