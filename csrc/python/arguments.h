// gemm's arguments by name, and those of them that are not arrays.
#pragma once
#include "python/operand.h"

// clang-format off
#define GEMM_ARGUMENTS(NAME)                                                                                \
  NAME(a) NAME(b) NAME(alpha) NAME(beta) NAME(c) NAME(out) NAME(out_dtype) NAME(conj_a) NAME(conj_b)        \
  NAME(epilogue) NAME(epilogue_args) NAME(precision) NAME(device) NAME(stream) NAME(kernel)                 \
  NAME(memory_limit) NAME(progress)
// clang-format on

// Borrowed references. NULL stands for an optional argument that is absent or None.
typedef struct {
#define DECLARE(name) PyObject *name;
  GEMM_ARGUMENTS(DECLARE)
#undef DECLARE
  PyObject *sums;  // Only for _finish, whose `a` and `b` are then types.
} Arguments;

// As a METH_FASTCALL | METH_KEYWORDS function receives them.
typedef struct {
  PyObject *const *values;
  Py_ssize_t positional_count;
  PyObject *keywords;
} Vectorcall;

Status arguments_start(void);
Status arguments_parse(Arguments *arguments, const char *function, Vectorcall given);

// Those that a Job has no place for.
typedef struct {
  ElementType out_dtype;
  bool out_is_long_long, conj_a, conj_b;
} Options;

Status options_read(Options *options, Job *job, const Arguments *arguments);

// "cpu", "cuda" or "cuda:1", or an object that prints so, as one of RunOptions.where.
Status device_read(int *where, PyObject *object);

// The name of ON_HOST or of an ordinal.
PyObject *device_name(int device);
