#include "python/epilogue.h"

#include "python/dtypes.h"

static PyObject *trace(PyObject *epilogue, const Product *product) {
  int64_t argument_types[PROGRAM_MOST_ARGUMENTS] = {0};
  for (int i = 0; i < product->argument_count; i++) argument_types[i] = product->arguments[i]->type;
  return call_function("cgemm._epilogue.tracing", "trace", "(OiNi)", epilogue, product->types.epilogue,
                       tuple_of_integers(argument_types, product->argument_count), product->types.floats);
}

// A function is traced at each call, since the numbers that it reads may have changed. A name need not be.
static PyObject *trace_name(PyObject *name, const Product *product) {
  static PyObject *traces[TYPE_COUNT][2];
  PyObject **by_name = &traces[product->types.epilogue][TYPE_IS_DOUBLE(product->types.floats)];
  if (!*by_name) *by_name = PyDict_New();
  if (!*by_name) return NULL;
  PyObject *traced = Py_XNewRef(PyDict_GetItem(*by_name, name));
  if (traced) return traced;
  traced = trace(name, product);
  if (traced && PyDict_SetItem(*by_name, name, traced) < 0) Py_CLEAR(traced);
  return traced;
}

Status epilogue_trace(Program *program, ElementType *value, PyObject *epilogue, const Product *product) {
  const bool is_name = PyUnicode_CheckExact(epilogue) && product->argument_count == 0;
  OWNED PyObject *traced = is_name ? trace_name(epilogue, product) : trace(epilogue, product);
  const char *instructions = NULL;
  Py_ssize_t bytes = 0;
  PyObject *numbers = NULL;
  TRY_PYTHON(traced &&
             PyArg_ParseTuple(traced, "y#O!i", &instructions, &bytes, &PyTuple_Type, &numbers, value));

  Scalar constants[PROGRAM_MOST_CONSTANTS];
  ElementType constant_types[PROGRAM_MOST_CONSTANTS];
  const int count = (int)PyTuple_GET_SIZE(numbers);
  for (int i = 0; i < MINIMUM(count, PROGRAM_MOST_CONSTANTS); i++)
    TRY(number_read(&constants[i], &constant_types[i], PyTuple_GET_ITEM(numbers, i), "a number in epilogue"));
  return program_build(program, (const Instruction *)instructions, (int)(bytes / sizeof(Instruction)),
                       constants, constant_types, count, product->argument_count);
}
