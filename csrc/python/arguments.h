// gemm's arguments by name, and those of them that are not arrays.
#pragma once
#include "python/operand.h"

// gemm's signature, which gives the parser and help() theirs: each name, and its default as Python writes it.
// clang-format off
#define POSITIONAL_PARAMETERS(X) X(a, "") X(b, "") X(alpha, "=None") X(beta, "=None") X(c, "=None")
#define KEYWORD_PARAMETERS(X)                                                                               \
  X(out, "=None") X(out_dtype, "=None") X(conj_a, "=False") X(conj_b, "=False") X(epilogue, "=None")        \
  X(epilogue_args, "=()") X(group_sizes, "=None") X(precision, "=None") X(device, "=None")                  \
  X(stream, "=None") X(kernel, "=None") X(memory_limit, "=None") X(progress, "=None")
// clang-format on
#define GEMM_PARAMETERS(X) POSITIONAL_PARAMETERS(X) KEYWORD_PARAMETERS(X)
#define PARAMETER_TEXT(name, default) ", " #name default
#define GEMM_SIGNATURE \
  "($module, /" POSITIONAL_PARAMETERS(PARAMETER_TEXT) ", *" KEYWORD_PARAMETERS(PARAMETER_TEXT) ")\n--\n\n"

// Borrowed references. NULL stands for an optional argument that is absent or None.
typedef struct {
#define DECLARE(name, default) PyObject *name;
  GEMM_PARAMETERS(DECLARE)
#undef DECLARE
} Arguments;

Status arguments_start(void);

// From what a METH_FASTCALL | METH_KEYWORDS function receives.
Status arguments_parse(Arguments *arguments, const char *function, PyObject *const *values, Py_ssize_t count,
                       PyObject *keywords);

// A new dict of those that are given.
PyObject *arguments_by_name(const Arguments *arguments);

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
