#include "python/epilogue.h"

#include "python/dtypes.h"

// Whether the result keeps so few digits that an activation may take its short form.
static bool is_short(ElementType result) {
  return TYPE_BYTES(result) <= (TYPE_IS_INTEGER(result) ? 1 : 2);
}

bool epilogue_traces_alike(const ProductTypes *x, const ProductTypes *y) {
  return x->epilogue == y->epilogue && x->floats == y->floats && is_short(x->result) == is_short(y->result);
}

static PyObject *trace(const Arguments *arguments, const Product *product) {
  int64_t argument_types[PROGRAM_MOST_ARGUMENTS] = {0};
  for (int i = 0; i < product->argument_count; i++) argument_types[i] = product->arguments[i]->type;
  const ProductTypes *types = &product->types;
  return call_function("cgemm._epilogue.tracing", "trace", "(ONNiiiN)", arguments->epilogue,
                       arguments->epilogue_args ? Py_NewRef(arguments->epilogue_args) : PyTuple_New(0),
                       tuple_of_integers(argument_types, product->argument_count), types->epilogue,
                       types->linear, types->floats, PyBool_FromLong(is_short(types->result)));
}

// A function is traced at each call, since the numbers that it reads may have changed. A name need not be.
static PyObject *trace_name(const Arguments *arguments, const Product *product) {
  static PyObject *traces[TYPE_COUNT][TYPE_COUNT][2][2];
  const ProductTypes *types = &product->types;
  PyObject *name = arguments->epilogue;
  PyObject **by_name =
      &traces[types->epilogue][types->linear][TYPE_IS_DOUBLE(types->floats)][is_short(types->result)];
  if (!*by_name) *by_name = PyDict_New();
  if (!*by_name) return NULL;
  PyObject *traced = Py_XNewRef(PyDict_GetItem(*by_name, name));
  if (traced) return traced;
  traced = trace(arguments, product);
  if (traced && PyDict_SetItem(*by_name, name, traced) < 0) Py_CLEAR(traced);
  return traced;
}

static bool has_doubles(const Program *program) {
  for (int i = 0; i < program->length; i++)
    if (TYPE_IS_DOUBLE(program->instructions[i].type)) return true;
  return false;
}

Status epilogue_trace(Program *program, GivenTypes *given, const Arguments *arguments,
                      const Product *product) {
  const bool is_name = PyUnicode_CheckExact(arguments->epilogue) && product->argument_count == 0;
  OWNED PyObject *traced = is_name ? trace_name(arguments, product) : trace(arguments, product);
  const char *instructions = NULL;
  Py_ssize_t bytes = 0;
  PyObject *numbers = NULL;
  TRY_PYTHON(traced && PyArg_ParseTuple(traced, "y#O!ii", &instructions, &bytes, &PyTuple_Type, &numbers,
                                        &given->value, &given->integer));

  Scalar constants[PROGRAM_MOST_CONSTANTS];
  ElementType constant_types[PROGRAM_MOST_CONSTANTS];
  const int count = (int)PyTuple_GET_SIZE(numbers);
  for (int i = 0; i < MINIMUM(count, PROGRAM_MOST_CONSTANTS); i++)
    TRY(number_read(&constants[i], &constant_types[i], PyTuple_GET_ITEM(numbers, i), "a number in epilogue"));
  TRY(program_build(program, (const Instruction *)instructions, (int)(bytes / sizeof(Instruction)), constants,
                    constant_types, count, product->argument_count));
  given->has_doubles = has_doubles(program);
  return STATUS_OK;
}
