// Between ElementTypes, and NumPy's types and Python's numbers.
#pragma once
#include "python/support.h"

#include "core/promotion.h"
#include "core/scalar.h"
#include "core/tensor_view.h"

// TYPE_NONE for a type that cgemm does not have.
ElementType dtype_element_type(const PyArray_Descr *dtype);

// The STATUS_TYPE_ERROR for such a type in the argument called `name`.
Status dtype_refuse(const char *name, PyArray_Descr *dtype);

// A new reference. ml_dtypes is imported when one of its types is first needed.
PyArray_Descr *dtype_of(ElementType type);

// The same for a view, with its byte order. `is_long_long` asks for NumPy's second 64-bit integers.
PyArray_Descr *dtype_of_view(const TensorView *view, bool is_long_long);

// A NumPy type, a name or a PyTorch type.
Status dtype_read(ElementType *type, bool *is_long_long, PyObject *object, const char *name);

INLINE bool dtype_is_long_long(const PyArray_Descr *dtype) {
  return dtype->type_num == NPY_LONGLONG || dtype->type_num == NPY_ULONGLONG;
}

// The types that NumPy itself lacks, and that its array interfaces therefore cannot name.
INLINE bool type_is_from_ml_dtypes(ElementType type) {
  return TYPE_IS_FLOAT8(type) || type == TYPE_BFLOAT16;
}

// Reads a bool, int, float or complex. For any other object `type` becomes TYPE_NONE.
Status number_read(Scalar *value, ElementType *type, PyObject *object, const char *name);
