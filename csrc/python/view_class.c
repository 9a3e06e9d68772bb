// The class cgemm.TensorView.
#include "python/view.h"

#include "python/arguments.h"
#include "python/dtypes.h"
#include "python/functions.h"
#include "python/reading.h"

// A PyTorch tensor can be given other storage, while its alias keeps the old. The storage itself may
// still move, so view_read compares addresses.
static Status hold_storage(Operand *operand) {
  if (operand->library != LIBRARY_TORCH) return STATUS_OK;
  PyObject *alias = PyObject_CallMethod(operand->object, "detach", NULL);
  TRY_PYTHON(alias);
  Py_SETREF(operand->object, alias);
  if (!tensor_is_empty(&operand->view)) operand->origin = operand->view.data;
  return STATUS_OK;
}

static PyObject *construct(PyTypeObject *Py_UNUSED(class), PyObject *arguments, PyObject *keywords) {
  PyObject *object = NULL;
  if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "O:TensorView", (char *[]){"x", NULL}, &object))
    return NULL;
  OWNED_OPERAND operand;
  OR_RAISE(operand_read_alone(&operand, object, "x"));
  OR_RAISE(hold_storage(&operand));
  return view_new(&operand);
}

// There is no tp_clear: a view is immutable, so some other object in a cycle can always break it.
static int traverse(View *self, visitproc visit, void *arg) {
  Py_VISIT(self->held.object);
  Py_VISIT(self->held.memory);
  return 0;
}

// Views of arrays made from views can form a chain of any length, which the trashcan frees without recursion.
static void destroy(View *self) {
  PyObject_GC_UnTrack(self);
  Py_TRASHCAN_BEGIN(self, destroy);
  if (self->weak_references) PyObject_ClearWeakRefs((PyObject *)self);
  operand_release(&self->held);
  PyObject_GC_Del(self);
  Py_TRASHCAN_END;
}

static PyObject *get_shape(View *self, void *Py_UNUSED(unused)) {
  return tuple_of_integers(self->held.view.sizes, self->held.view.rank);
}

static PyObject *get_strides(View *self, void *Py_UNUSED(unused)) {
  return tuple_of_integers(self->held.view.strides, self->held.view.rank);
}

static PyObject *get_dtype(View *self, void *Py_UNUSED(unused)) {
  return (PyObject *)dtype_of_view(&self->held.view, self->held.is_long_long);
}

static PyObject *get_device(View *self, void *Py_UNUSED(unused)) {
  return device_name(self->held.device);
}

static PyObject *get_rank(View *self, void *Py_UNUSED(unused)) {
  return PyLong_FromLong(self->held.view.rank);
}

// Makes `array @ view` come here, while NumPy's other functions still convert the view.
static PyObject *get_priority(View *Py_UNUSED(self), void *Py_UNUSED(unused)) {
  return PyFloat_FromDouble(NPY_SUBTYPE_PRIORITY + 100);
}

static Py_ssize_t length(View *self) {
  if (self->held.view.rank > 0) return self->held.view.sizes[0];
  PyErr_SetString(PyExc_TypeError, "a 0-d TensorView has no length");
  return -1;
}

static PyObject *item(View *self, Py_ssize_t index) {
  OWNED PyObject *key = length(self) < 0 ? NULL : PyLong_FromSsize_t(index);
  return key ? view_index(self, key) : NULL;
}

// The length must not pass for the truth of the elements.
static int truth(View *self) {
  OWNED PyObject *array = view_elements(self);
  return array ? PyObject_IsTrue(array) : -1;
}

// Nor may identity pass for equality: `view[0, 0] == 1` asks about an element.
static PyObject *compare(View *self, PyObject *other, int comparison) {
  OWNED PyObject *array = view_elements(self);
  return array ? PyObject_RichCompare(array, other, comparison) : NULL;
}

static int has_element(View *self, PyObject *value) {
  OWNED PyObject *array = view_elements(self);
  return array ? PySequence_Contains(array, value) : -1;
}

static PyObject *as_number(View *self, PyTypeObject *class) {
  OWNED PyObject *array = view_elements(self);
  return array ? PyObject_CallOneArg((PyObject *)class, array) : NULL;
}

static PyObject *as_integer(View *self) {
  return as_number(self, &PyLong_Type);
}

static PyObject *as_float(View *self) {
  return as_number(self, &PyFloat_Type);
}

static PyObject *as_complex(View *self, PyObject *Py_UNUSED(unused)) {
  return as_number(self, &PyComplex_Type);
}

static PyObject *represent(View *self) {
  OWNED PyObject *device = get_device(self, NULL);
  if (!device) return NULL;
  const TensorView *view = &self->held.view;
  return PyUnicode_FromFormat("TensorView(shape=%s, dtype=%s, device=%R)", tensor_shape_text(view).text,
                              type_name(view->type), device);
}

static PyObject *multiply(PyObject *left, PyObject *right) {
  return gemm_function(NULL, (PyObject *[]){left, right}, 2, NULL);
}

static PyMethodDef methods[] = {
    {"contains", AS_METHOD(view_contains), METH_VARARGS | METH_KEYWORDS,
     "contains($self, /, coord)\n--\n\nWhether the view has an element at `coord`. Negative ones are outside "
     "it."},
    {"offset", AS_METHOD(view_offset), METH_VARARGS | METH_KEYWORDS,
     "offset($self, /, coord)\n--\n\nThe bytes from the first element to `coord`, which may lie outside the "
     "view."},
    {"subview", AS_METHOD(view_subview), METH_VARARGS | METH_KEYWORDS,
     "subview($self, /, origin, shape)\n--\n\nThe part from `origin`, clamped to the view. An origin outside "
     "it raises IndexError."},
    {"numpy", AS_METHOD(view_numpy), METH_NOARGS,
     "numpy($self, /)\n--\n\nThe elements as a NumPy array: a copy from a GPU, and the same memory on the "
     "host."},
    {"__complex__", AS_METHOD(as_complex), METH_NOARGS, "__complex__($self, /)\n--\n\n"},
    {"__array__", AS_METHOD(view_array), METH_VARARGS | METH_KEYWORDS,
     "__array__($self, /, dtype=None, copy=None)\n--\n\n"},
    {"__dlpack__", AS_METHOD(view_dlpack), METH_VARARGS | METH_KEYWORDS,
     "__dlpack__($self, /, *, stream=None, max_version=None, dl_device=None, copy=None)\n--\n\n"},
    {"__dlpack_device__", AS_METHOD(view_dlpack_device), METH_NOARGS, "__dlpack_device__($self, /)\n--\n\n"},
    {0}};

static PyGetSetDef attributes[] = {
    {"shape", (getter)get_shape, .doc = "The size of each axis."},
    {"strides", (getter)get_strides, .doc = "The bytes between neighbours along each axis."},
    {"dtype", (getter)get_dtype, .doc = "The elements' type, as a NumPy dtype."},
    {"device", (getter)get_device, .doc = "'cpu', or a GPU such as 'cuda:0'."},
    {"ndim", (getter)get_rank, .doc = "The number of axes."},
    {"T", (getter)view_transposed, .doc = "The view with its axes reversed."},
    {"mT", (getter)view_matrix_transposed, .doc = "The view with its last two axes swapped."},
    {"__array_interface__", .get = (getter)view_interface},
    {"__cuda_array_interface__", .get = (getter)view_interface, .closure = "GPU"},
    {"__array_priority__", .get = (getter)get_priority},
    {0}};

PyTypeObject view_class = {
    PyVarObject_HEAD_INIT(NULL, 0)  // It ends in a comma.
        .tp_name = "cgemm.TensorView",
    .tp_doc =
        "TensorView(x)\n--\n\n"
        "A view of any array that `gemm` takes, on the host or a GPU, without a copy.\n\n"
        "It keeps the memory alive, takes NumPy's basic indexing, multiplies with `@`, and exports\n"
        "DLPack and the array interface of its device.",
    .tp_basicsize = sizeof(View),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
    .tp_weaklistoffset = offsetof(View, weak_references),
    .tp_new = construct,
    .tp_dealloc = (destructor)destroy,
    .tp_traverse = (traverseproc)traverse,
    .tp_repr = (reprfunc)represent,
    .tp_richcompare = (richcmpfunc)compare,
    .tp_as_number = &(PyNumberMethods){.nb_matrix_multiply = multiply,
                                       .nb_bool = (inquiry)truth,
                                       .nb_int = (unaryfunc)as_integer,
                                       .nb_float = (unaryfunc)as_float},
    .tp_as_mapping = &(PyMappingMethods){.mp_subscript = (binaryfunc)view_index},
    .tp_as_sequence = &(PySequenceMethods){.sq_length = (lenfunc)length,
                                           .sq_item = (ssizeargfunc)item,
                                           .sq_contains = (objobjproc)has_element},
    .tp_methods = methods,
    .tp_getset = attributes,
};
