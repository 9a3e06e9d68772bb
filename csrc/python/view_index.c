// A TensorView's coordinates, and the views that are parts or transposes of it.
#include "python/view.h"

// An integer for each axis, or a bare one for a single axis. Those past 64 bits are clamped.
static Status read_coordinate(int64_t *coordinate, const TensorView *view, PyObject *object,
                              const char *name) {
  OWNED PyObject *tuple = PySequence_Check(object) ? PySequence_Tuple(object) : PyTuple_Pack(1, object);
  TRY_PYTHON(tuple);
  if (PyTuple_GET_SIZE(tuple) != view->rank)
    return fail(STATUS_VALUE_ERROR, "%s has %zd entries, but the view has %d axes", name,
                PyTuple_GET_SIZE(tuple), view->rank);
  for (int axis = 0; axis < view->rank; axis++) {
    coordinate[axis] = PyNumber_AsSsize_t(PyTuple_GET_ITEM(tuple, axis), NULL);
    if (coordinate[axis] == -1 && PyErr_Occurred())
      return fail_from_exception(STATUS_TYPE_ERROR, name, "must hold integers");
  }
  return STATUS_OK;
}

static Status read_only_argument(int64_t *coordinate, const TensorView *view, PyObject *arguments,
                                 PyObject *keywords) {
  PyObject *object = NULL;
  TRY_PYTHON(PyArg_ParseTupleAndKeywords(arguments, keywords, "O", (char *[]){"coord", NULL}, &object));
  return read_coordinate(coordinate, view, object, "coord");
}

PyObject *view_contains(View *self, PyObject *arguments, PyObject *keywords) {
  int64_t coordinate[TENSOR_MOST_AXES] = {0};
  OR_RAISE(read_only_argument(coordinate, &self->held.view, arguments, keywords));
  return PyBool_FromLong(tensor_contains(&self->held.view, coordinate));
}

PyObject *view_offset(View *self, PyObject *arguments, PyObject *keywords) {
  const TensorView *view = &self->held.view;
  int64_t coordinate[TENSOR_MOST_AXES] = {0};
  OR_RAISE(read_only_argument(coordinate, view, arguments, keywords));
  double reach = 0;
  for (int axis = 0; axis < view->rank; axis++)
    reach += fabs((double)coordinate[axis] * (double)view->strides[axis]);
  if (reach >= 0x1p63) return PyErr_Format(PyExc_ValueError, "coord has an offset past 64 bits");
  return PyLong_FromLongLong(tensor_offset(view, coordinate));
}

PyObject *view_subview(View *self, PyObject *arguments, PyObject *keywords) {
  PyObject *origin_object = NULL, *shape_object = NULL;
  if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "OO:subview", (char *[]){"origin", "shape", NULL},
                                   &origin_object, &shape_object))
    return NULL;
  const TensorView *view = &self->held.view;
  int64_t origin[TENSOR_MOST_AXES] = {0}, sizes[TENSOR_MOST_AXES] = {0};
  OR_RAISE(read_coordinate(origin, view, origin_object, "origin"));
  OR_RAISE(read_coordinate(sizes, view, shape_object, "shape"));
  for (int axis = 0; axis < view->rank; axis++)
    if (sizes[axis] < 0)
      return PyErr_Format(PyExc_ValueError, "shape has a negative size along axis %d", axis);
  if (!tensor_contains(view, origin))
    return PyErr_Format(PyExc_IndexError, "origin %R is outside a view of shape %s", origin_object,
                        tensor_shape_text(view).text);
  View *part = (View *)view_new(&self->held);
  if (part) tensor_subview(&part->held.view, origin, sizes);
  return (PyObject *)part;
}

static Status refuse_index(const char *problem) {
  PyErr_SetString(PyExc_IndexError, problem);
  return STATUS_RAISED;
}

static Status append_axis(TensorView *part, int64_t size, int64_t stride) {
  if (part->rank == TENSOR_MOST_AXES)
    return refuse_index("the index gives more axes than NumPy's limit of 64");
  part->sizes[part->rank] = size;
  part->strides[part->rank++] = stride;
  return STATUS_OK;
}

// Applies an integer or a slice to one axis of the whole. An empty view's pointer stays where it is.
static Status index_axis(TensorView *part, const TensorView *whole, int axis, PyObject *index) {
  const int64_t size = whole->sizes[axis], stride = whole->strides[axis];
  Py_ssize_t start = 0, stop = 0, step = 1, count = 1;
  if (PySlice_Check(index)) {
    TRY_PYTHON(PySlice_Unpack(index, &start, &stop, &step) == 0);
    count = PySlice_AdjustIndices(size, &start, &stop, step);
    TRY(append_axis(part, count, count > 1 && !tensor_is_empty(whole) ? step * stride : stride));
  } else {
    if (!PyIndex_Check(index) || PyBool_Check(index) ||
        (PyArray_Check(index) && PyArray_NDIM((PyArrayObject *)index) > 0))
      return refuse_index("a TensorView takes only integers, slices, ... and None as indices");
    start = PyNumber_AsSsize_t(index, PyExc_IndexError);
    TRY_PYTHON(start != -1 || !PyErr_Occurred());
    if (start < -size || start >= size) {
      PyErr_Format(PyExc_IndexError, "index %zd is outside axis %d, of size %zd", start, axis,
                   (Py_ssize_t)size);
      return STATUS_RAISED;
    }
    if (start < 0) start += size;
  }
  if (count > 0 && !tensor_is_empty(whole)) part->data += start * stride;
  return STATUS_OK;
}

static Status narrow_to_index(TensorView *part, const TensorView *whole, PyObject *key) {
  OWNED PyObject *indices = PyTuple_Check(key) ? Py_NewRef(key) : PyTuple_Pack(1, key);
  TRY_PYTHON(indices);
  Py_ssize_t skipped = whole->rank, ellipses = 0;
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(indices); i++) {
    PyObject *index = PyTuple_GET_ITEM(indices, i);
    ellipses += index == Py_Ellipsis;
    skipped -= index != Py_Ellipsis && index != Py_None;
  }
  if (skipped < 0) return refuse_index("there are more indices than the view has axes");
  if (ellipses > 1) return refuse_index("an index can have only one ...");

  int axis = 0;
  part->rank = 0;
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(indices); i++) {
    PyObject *index = PyTuple_GET_ITEM(indices, i);
    if (index == Py_None)
      TRY(append_axis(part, 1, 0));
    else if (index != Py_Ellipsis)
      TRY(index_axis(part, whole, axis++, index));
    else
      for (; skipped > 0; skipped--, axis++) TRY(append_axis(part, whole->sizes[axis], whole->strides[axis]));
  }
  for (; axis < whole->rank; axis++) TRY(append_axis(part, whole->sizes[axis], whole->strides[axis]));
  return STATUS_OK;
}

PyObject *view_index(View *self, PyObject *key) {
  View *part = (View *)view_new(&self->held);
  return part ? result_or_raise(narrow_to_index(&part->held.view, &self->held.view, key), (PyObject *)part)
              : NULL;
}

PyObject *view_transposed(View *self, void *Py_UNUSED(unused)) {
  const int rank = self->held.view.rank;
  View *transposed = (View *)view_new(&self->held);
  for (int axis = 0; transposed && axis < rank / 2; axis++)
    tensor_swap_axes(&transposed->held.view, axis, rank - 1 - axis);
  return (PyObject *)transposed;
}

PyObject *view_matrix_transposed(View *self, void *Py_UNUSED(unused)) {
  const int rank = self->held.view.rank;
  if (rank < 2) return PyErr_Format(PyExc_ValueError, "mT needs two axes, and the view has %d", rank);
  View *transposed = (View *)view_new(&self->held);
  if (transposed) tensor_swap_axes(&transposed->held.view, rank - 2, rank - 1);
  return (PyObject *)transposed;
}
