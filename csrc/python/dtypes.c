#include "python/dtypes.h"

#include <numpy/arrayscalars.h>

// NPY_NOTYPE for those of ml_dtypes, which are known by name: their numbers and type strings collide.
static const int numpy_numbers[TYPE_COUNT] = {
    NPY_BOOL,   NPY_INT8,    NPY_UINT8,   NPY_INT16,     NPY_UINT16,    NPY_INT32,
    NPY_UINT32, NPY_INT64,   NPY_UINT64,  NPY_NOTYPE,    NPY_NOTYPE,    NPY_FLOAT16,
    NPY_NOTYPE, NPY_FLOAT32, NPY_FLOAT64, NPY_COMPLEX64, NPY_COMPLEX128};

// The name may have a module's before it: "torch.int8".
static ElementType type_named(const char *name) {
  const char *dot = strrchr(name, '.');
  for (ElementType type = 0; type < TYPE_COUNT; type++)
    if (strcmp(dot ? dot + 1 : name, type_name(type)) == 0) return type;
  return TYPE_NONE;
}

ElementType dtype_element_type(const PyArray_Descr *dtype) {
  for (ElementType type = TYPE_COUNT - 1; type >= 0; type--)
    if (numpy_numbers[type] == dtype->type_num) return type;
  if (dtype_is_long_long(dtype)) return dtype->type_num == NPY_LONGLONG ? TYPE_INT64 : TYPE_UINT64;
  const ElementType type = type_named(dtype->typeobj->tp_name);
  return type_is_from_ml_dtypes(type) ? type : TYPE_NONE;
}

Status dtype_refuse(const char *name, PyArray_Descr *dtype) {
  PyErr_Format(
      PyExc_TypeError,
      "%s has dtype %S%s, which is not supported: convert it to a type of number, such as float64", name,
      dtype, dtype->type_num == NPY_LONGDOUBLE || dtype->type_num == NPY_CLONGDOUBLE ? " (long double)" : "");
  return STATUS_RAISED;
}

PyArray_Descr *dtype_of(ElementType type) {
  if (!type_is_from_ml_dtypes(type)) return PyArray_DescrFromType(numpy_numbers[type]);
  static PyArray_Descr *found[TYPE_COUNT];
  if (!found[type]) {
    OWNED PyObject *module = PyImport_ImportModule("ml_dtypes");
    OWNED PyObject *class = module ? PyObject_GetAttrString(module, type_name(type)) : NULL;
    if (!class || !PyArray_DescrConverter(class, &found[type])) return NULL;
  }
  return (PyArray_Descr *)Py_NewRef(found[type]);
}

PyArray_Descr *dtype_of_view(const TensorView *view, bool is_long_long) {
  PyArray_Descr *dtype = is_long_long && (view->type == TYPE_INT64 || view->type == TYPE_UINT64)
                             ? PyArray_DescrFromType(view->type == TYPE_INT64 ? NPY_LONGLONG : NPY_ULONGLONG)
                             : dtype_of(view->type);
  if (dtype && view->flags & ELEMENT_BYTE_SWAPPED)
    Py_SETREF(dtype, PyArray_DescrNewByteorder(dtype, NPY_SWAP));
  return dtype;
}

Status dtype_read(ElementType *type, bool *is_long_long, PyObject *object, const char *name) {
  *is_long_long = false;
  const bool is_torch = strcmp(class_name(object), "torch.dtype") == 0;
  if (is_torch || PyUnicode_Check(object)) {
    OWNED PyObject *string = PyObject_Str(object);
    const char *text = string ? PyUnicode_AsUTF8(string) : NULL;
    TRY_PYTHON(text);
    *type = type_named(text);
    if (*type != TYPE_NONE) return STATUS_OK;
    if (is_torch) return fail(STATUS_TYPE_ERROR, "%s is %s, which is not supported", name, text);
  }
  PyArray_Descr *dtype = NULL;
  if (!PyArray_DescrConverter(object, &dtype))
    return fail_from_exception(STATUS_TYPE_ERROR, name, "is not a type");
  *type = dtype_element_type(dtype);
  *is_long_long = dtype_is_long_long(dtype);
  if (*type == TYPE_NONE) PyErr_Format(PyExc_TypeError, "%s is %S, which is not supported", name, dtype);
  Py_DECREF(dtype);
  return *type == TYPE_NONE ? STATUS_RAISED : STATUS_OK;
}

static Status integer_read(Scalar *value, ElementType *type, PyObject *object, const char *name) {
  int overflow = 0;
  *value = scalar_integer(PyLong_AsLongLongAndOverflow(object, &overflow));
  *type = PyBool_Check(object) ? TYPE_BOOL : TYPE_INT64;
  if (overflow == 0) return STATUS_OK;
  *value = scalar_integer((int64_t)PyLong_AsUnsignedLongLong(object));
  *type = TYPE_UINT64;
  if (!PyErr_Occurred()) return STATUS_OK;
  PyErr_Clear();
  return fail(STATUS_VALUE_ERROR, "%s is an integer of more than 64 bits: pass it as a float", name);
}

Status number_read(Scalar *value, ElementType *type, PyObject *object, const char *name) {
  *type = TYPE_NONE;
  if (PyLong_Check(object)) return integer_read(value, type, object, name);
  if (PyFloat_Check(object)) {
    *value = scalar_double(PyFloat_AS_DOUBLE(object), 0);
    *type = TYPE_FLOAT64;
  } else if (PyComplex_Check(object) || PyArray_IsScalar(object, CLongDouble) ||
             PyArray_IsScalar(object, LongDouble)) {
    const Py_complex number = PyComplex_AsCComplex(object);
    TRY_PYTHON(!PyErr_Occurred());
    *value = scalar_double(number.real, number.imag);
    *type = PyArray_IsScalar(object, LongDouble) ? TYPE_FLOAT64 : TYPE_COMPLEX128;
  }
  return STATUS_OK;
}
