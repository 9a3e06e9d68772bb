// The objects of cgemm.TensorView. Their class is in view_class.c.
#pragma once
#include "python/operand.h"

typedef struct {
  PyObject ob_base;
  Operand held;  // Its object is the array that it views, or NULL for memory of cgemm's own.
  PyObject *weak_references;
} View;

extern PyTypeObject view_class;

// A TensorView that shares the operand's memory.
PyObject *view_new(const Operand *operand);

// The PyTorch tensor that the operand is or views, even through NumPy arrays, else NULL. It is borrowed.
PyObject *view_tensor_behind(const Operand *operand);

// view_copy.c. A compact copy is a NumPy array ON_HOST, and a TensorView of cgemm's own memory on a GPU. It
// is made on `stream`, or for NULL on the source's.
PyObject *view_copy(const Operand *source, int device, ElementType type, CUstream stream);
PyObject *to_device_function(PyObject *module, PyObject *arguments, PyObject *keywords);

// view_index.c: coordinates and parts.
PyObject *view_contains(View *self, PyObject *arguments, PyObject *keywords);
PyObject *view_offset(View *self, PyObject *arguments, PyObject *keywords);
PyObject *view_subview(View *self, PyObject *arguments, PyObject *keywords);
PyObject *view_index(View *self, PyObject *key);
PyObject *view_transposed(View *self, void *unused);
PyObject *view_matrix_transposed(View *self, void *unused);

// view_export.c: to other libraries.
PyObject *view_elements(View *self);  // As view_numpy, for an array that is dropped at once.
PyObject *view_numpy(View *self, PyObject *unused);
PyObject *view_array(View *self, PyObject *arguments, PyObject *keywords);
PyObject *view_dlpack(View *self, PyObject *arguments, PyObject *keywords);
PyObject *view_dlpack_device(View *self, PyObject *unused);
PyObject *view_interface(View *self, void *of_gpu);  // CUDA's array interface, or for NULL NumPy's.
