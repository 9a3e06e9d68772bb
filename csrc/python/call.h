// A Call: gemm's arguments, read and checked, on their way to a Job.
#pragma once
#include "python/arguments.h"

typedef struct {
  const struct Entry *entry;
  PyObject *leading;  // The argument before gemm's, for an entry that has one.
  Arguments arguments;
  Options options;
  Library delegate;      // Whose Python side must take the call, or 0.
  bool is_long_long;     // Of the result.
  const Operand *model;  // The operand whose library the result belongs to; NULL for NumPy.
  PyObject *ending;      // Owned: the reductions that the epilogue ends in, or NULL.
  int operand_count;
  Operand *roles[ROLES + 1];  // NULL where absent.
  // The rest is too large for a small call to clear.
  Job job;
  Program program;
  Reduction reduction;
  Groups groups;
  CodedArray coded[2];
  Operand operands[QUEUE_MOST_ARRAYS];
} Call;

// A function of the module that takes gemm's arguments.
typedef struct Entry {
  const char *name;
  // Makes what it returns, from a call that has been read as far as the types.
  Status (*answer)(PyObject **answer, Call *call);
  // If there is one, it may take a call that is bound for PyTorch's operator, by giving an answer.
  Status (*offer)(PyObject **answer, const Call *call);
  enum {
    LEADS_NOTHING,
    LEADS_HARDWARE,
    LEADS_SUMS,
    LEADS_MASKS,
    LEADS_ORDER
  } leads;               // After sums, `a` and `b` are types.
  bool keeps_gradients;  // Only such a call may be handed to PyTorch, JAX or Dask.
  bool
      stays_here;  // In place of that it returns NotImplemented, and it ignores PyTorch's modes and autocast.
  bool takes_types;  // One of PyTorch's types may stand for an array.
} Entry;

// Reads the arguments, answers, and releases them. NULL stands for an exception.
PyObject *call_enter(const Entry *entry, PyObject *const *values, Py_ssize_t count, PyObject *keywords);

#define DEFINE_ENTRY(function, ...)                                                          \
  PyObject *function(PyObject *Py_UNUSED(module), PyObject *const *values, Py_ssize_t count, \
                     PyObject *keywords) {                                                   \
    return call_enter(&(Entry){__VA_ARGS__}, values, count, keywords);                       \
  }

// The steps of call_enter. A call that has been started must be released.
void call_start(Call *call);
Status call_locate(Call *call);
Status call_await_streams(Call *call);
void call_release(Call *call);

// Room for one more operand, which is the job's too. It must be read or started at once.
Operand *call_add(Call *call, int role);

// quantized.c: adds a Quantized and its parts. It gets its view once every operand has been read.
Status call_add_quantized(Call *call, int role, PyObject *object, const char *name);
Status call_describe_quantized(Call *call);

// Sets the product's types and program.
Status call_choose_types(Call *call);

// Applies conj_a and conj_b. call_check does it too.
void call_conjugate(Call *call);

// reduction.c: makes the product's reduction from the call's `ending`, and tells `given` about it. Its
// results get their types once `given` is final, and its axes once the shapes are known.
Status call_read_reduction(Call *call, GivenTypes *given);
Status call_type_reduction(Call *call, const GivenTypes *given);
Status call_place_reduction(Call *call);

// Checks what is left, and completes the job.
Status call_check(Call *call);

// Between run_open and run_close: adds a new array of the model's library. The second gives it to Python.
Status call_add_result(Call *call, int role, const TensorView *layout, int64_t bytes);
PyObject *call_hand_over(const Call *call, const Operand *made);

// Runs a checked call, and gives its result.
Status call_multiply(PyObject **result, Call *call);
