// A Call: gemm's arguments, read and checked, on their way to a Product.
#pragma once
#include "python/arguments.h"
#include "python/queue.h"

#include "core/product.h"

// alpha or beta: a number, or a 0-d array on a GPU.
typedef struct {
  Scalar value;
  ElementType type;
  Operand *on_gpu;
} Factor;

typedef struct {
  Arguments arguments;
  Options options;

  // The fields from here to `result` start as zeros. The later ones are too large for a small call to clear.
  const char *delegate;  // The Python module that must take the call, if any.
  int operand_count;
  Operand *a, *b, *c, *sums, *out;  // NULL where absent.
  Factor alpha, beta;
  int device;            // The GPU that holds some operand, or ON_HOST.
  CUstream stream;       // On that GPU.
  const Operand *model;  // The operand whose library the result belongs to; NULL for NumPy.
  bool keeps_gradients;  // False where nothing is computed.

  Product product;       // It points into the operands, so it follows them when they are uploaded.
  Operand result;        // When there is no `out`. Until it is allocated it has a shape, but no data.
  int64_t result_bytes;  // Of a compact result.
  TensorView spare;      // What is written when `out` cannot be, and then copied to it.
  Program program;
  Operand operands[QUEUE_MOST_OPERANDS - 1];
} Call;

// A function of the module that takes gemm's arguments.
typedef struct {
  const char *name;
  // Makes what it returns, from a call that has been read as far as the types.
  Status (*answer)(PyObject **answer, Call *call, const void *context);
  const void *context;
  PyObject *sums;        // As in Arguments.
  bool keeps_gradients;  // Only such a call may be handed to PyTorch or Dask.
} Entry;

// Reads the arguments, answers, and releases them. NULL stands for an exception.
PyObject *call_enter(const Entry *entry, Vectorcall given);

// Sets the product's types and program.
Status call_choose_types(Call *call);

// Checks the shapes, and completes the product.
Status call_check(Call *call);

// Whether the product reads any element of the operand.
bool call_reads(const Call *call, const Operand *operand);

// Whether `out` is on the wrong side, or overlaps an input. If so, points the product at `spare`, whose data
// is left to the caller.
bool call_redirect_out(Call *call);
