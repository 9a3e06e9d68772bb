// An Operand: any library's array, read into a TensorView without a copy.
#pragma once
#include "python/support.h"

#include "run/run.h"

// Numbered as cgemm._libraries.classes.Library.
typedef enum {
  LIBRARY_OTHER,
  LIBRARY_NUMPY,
  LIBRARY_CGEMM,
  LIBRARY_TORCH,
  LIBRARY_CUPY,
  LIBRARY_JAX,
  LIBRARY_NUMBA,
  // These have no memory to read. A call is handed to the Python side of the last of them that it holds.
  LIBRARY_TORCH_OPERATOR,
  LIBRARY_JAX_TRACER,
  LIBRARY_DASK,
  LIBRARY_CONTAINER,  // Such as a frame or an array in a file, or a list that holds one.
  LIBRARY_QUANTIZED,  // Its parts are read. Its Python side takes what the others would, also for groups.
} Library;

Status class_library(Library *library, PyObject *object, const char *name);

typedef struct {
  PyObject *object;
  PyObject *memory;    // What keeps the elements alive, where `object` does not.
  const char *origin;  // In a TensorView of a PyTorch tensor: the tensor's address when it was viewed.
  Library library;
  bool freed_at_will;   // On a GPU, in the order of no stream that is known.
  bool may_be_donated;  // JAX refuses to donate an array that is held, and overwrites one that is not.
  bool needs_gradient, is_long_long;
  // DLPack hands a GPU array over to a stream, which is chosen only when all the operands have been seen.
  bool awaits_stream;  // Then dlpack_read sets `view`.
  union {
    Array array;
    struct {
      ARRAY_MEMBERS
    };
  };
} Operand;

// Starts an operand that nothing is known of yet. It takes the reference to `object`, which may be NULL.
void operand_start(Operand *operand, PyObject *object, const char *name);
void operand_release(Operand *operand);

// Declares an operand that is released at the end of its scope. It must be read or started at once.
#define OWNED_OPERAND __attribute__((cleanup(operand_release))) Operand

// Checks the view of an object that cannot be trusted, and asks the driver which GPU holds it.
Status operand_locate(Operand *operand);

INLINE bool operand_on_gpu(const Operand *operand) {
  return operand->device != ON_HOST;
}

// One of Python's own, which NumPy's scalars are not.
INLINE bool operand_is_number(const Operand *operand) {
  PyObject *object = operand->object;
  return object && (PyLong_Check(object) || PyFloat_CheckExact(object) || PyComplex_CheckExact(object));
}

INLINE CUstream stream_of_handle(uintptr_t handle) {
  return handle ? (CUstream)handle : CU_STREAM_LEGACY;
}

// A handle, or an object of CuPy's, PyTorch's or Numba's, or one with __cuda_stream__.
Status stream_read(CUstream *stream, PyObject *object, const char *name);
