// The types of a call, and its epilogue's program, which both needs and changes them.
#include "python/call.h"

#include <float.h>

#include "core/convert.h"
#include "python/dtypes.h"

static ElementType factor_type(const Factor *factor) {
  return factor->on_gpu ? factor->on_gpu->view.type : factor->type;
}

static bool escapes_float32(double x) {
  return x != 0 && isfinite(x) && (fabs(x) < FLT_MIN || fabs(x) > FLT_MAX);
}

static bool number_escapes_float32(Scalar x, ElementType type) {
  return TYPE_IS_DOUBLE(type) && (escapes_float32(x.real64) || escapes_float32(x.imaginary64));
}

// Python's numbers have no width. Another factor's counts where something follows that may cancel: on its
// own, its rounding is no worse than the sum's.
static bool factor_needs_double(const Call *call, const Factor *factor, PyObject *object) {
  if (!type_needs_double(factor_type(factor))) return false;
  if (factor->on_gpu || number_escapes_float32(factor->value, factor->type)) return true;
  const bool is_pythons = PyLong_Check(object) || PyFloat_CheckExact(object) || PyComplex_CheckExact(object);
  return !is_pythons && (call->roles[ROLE_C] || call->arguments.epilogue);
}

static GivenTypes given_types(const Call *call) {
  GivenTypes given = {.a = call->roles[ROLE_A]->view.type,
                      .b = call->roles[ROLE_B]->view.type,
                      .c = TYPE_NONE,
                      .out = call->roles[ROLE_OUT] ? call->roles[ROLE_OUT]->view.type : TYPE_NONE,
                      .out_dtype = call->options.out_dtype,
                      .scalars = type_kind(factor_type(&call->job.alpha)),
                      .double_scalars = factor_needs_double(call, &call->job.alpha, call->arguments.alpha),
                      .has_program = call->arguments.epilogue != NULL,
                      .value = TYPE_NONE,
                      .integer = TYPE_NONE};
  if (!call->roles[ROLE_C]) return given;
  given.scalars = kind_higher(given.scalars, type_kind(factor_type(&call->job.beta)));
  given.double_scalars |= factor_needs_double(call, &call->job.beta, call->arguments.beta);
  const TensorView *c = &call->roles[ROLE_C]->view;
  if (operand_is_number(call->roles[ROLE_C])) {  // As in NumPy, it has a kind but no width.
    given.scalars = kind_higher(given.scalars, type_kind(c->type));
    given.double_scalars |= number_escapes_float32(scalar_load(c->data, c->type, 0, c->type), c->type);
  } else {
    given.c = c->type;
  }
  return given;
}

// Whether the result keeps so few digits that an activation may take its short form.
static bool is_short(ElementType result) {
  return TYPE_BYTES(result) <= (TYPE_IS_INTEGER(result) ? 1 : 2);
}

// Whether the program that was built for one choice of types serves the other.
static bool traces_alike(const ProductTypes *x, const ProductTypes *y) {
  return x->epilogue == y->epilogue && x->floats == y->floats && is_short(x->result) == is_short(y->result);
}

static PyObject *trace(const Arguments *arguments, const Product *product, bool has_int64) {
  int64_t argument_types[PROGRAM_MOST_ARGUMENTS] = {0};
  for (int i = 0; i < product->argument_count; i++) argument_types[i] = product->arguments[i]->type;
  const ProductTypes *types = &product->types;
  return call_function("cgemm._epilogue.tracing", "trace", "(ONNiiiNN)", arguments->epilogue,
                       arguments->epilogue_args ? Py_NewRef(arguments->epilogue_args) : PyTuple_New(0),
                       tuple_of_integers(argument_types, product->argument_count), types->epilogue,
                       types->linear, types->floats, PyBool_FromLong(is_short(types->result)),
                       PyBool_FromLong(has_int64));
}

// A function is traced at each call, since the numbers that it reads may have changed. A name need not be.
static PyObject *trace_name(const Arguments *arguments, const Product *product, bool has_int64) {
  static PyObject *traces[TYPE_COUNT][TYPE_COUNT][2][2][2];
  const ProductTypes *types = &product->types;
  PyObject *name = arguments->epilogue;
  PyObject **by_name = &traces[types->epilogue][types->linear][TYPE_IS_DOUBLE(types->floats)]
                              [is_short(types->result)][has_int64];
  if (!*by_name) *by_name = PyDict_New();
  if (!*by_name) return NULL;
  PyObject *traced = Py_XNewRef(PyDict_GetItem(*by_name, name));
  if (traced) return traced;
  traced = trace(arguments, product, has_int64);
  if (traced && PyDict_SetItem(*by_name, name, traced) < 0) Py_CLEAR(traced);
  return traced;
}

static Status result_has_int64(bool *has_int64, const Operand *model) {
  *has_int64 = !model || model->library != LIBRARY_JAX;
  if (*has_int64) return STATUS_OK;
  OWNED PyObject *answer = call_function("cgemm._jax.results", "jax_has_int64", "()");
  TRY_PYTHON(answer);
  *has_int64 = answer == Py_True;
  return STATUS_OK;
}

// Builds the program for the product's present types and arguments, and tells `given` about it.
static Status build_program(Program *program, GivenTypes *given, Call *call) {
  const Arguments *arguments = &call->arguments;
  const Product *product = &call->job.product;
  bool has_int64 = true;
  TRY(result_has_int64(&has_int64, call->model));
  const bool is_name = PyUnicode_CheckExact(arguments->epilogue) && product->argument_count == 0;
  OWNED PyObject *traced = (is_name ? trace_name : trace)(arguments, product, has_int64);
  const char *instructions = NULL;
  Py_ssize_t bytes = 0;
  PyObject *numbers = NULL, *oversized = NULL, *ending = NULL;
  TRY_PYTHON(traced && PyArg_ParseTuple(traced, "y#O!iiOO", &instructions, &bytes, &PyTuple_Type, &numbers,
                                        &given->value, &given->integer, &oversized, &ending));
  if (PyObject_IsTrue(oversized) && given->out == TYPE_NONE && given->out_dtype == TYPE_NONE) {
    PyErr_Format(PyExc_ValueError,
                 "epilogue's value may be %S, which its type %s cannot hold: pass out_dtype", oversized,
                 type_name(given->integer));
    return STATUS_RAISED;
  }

  Scalar constants[PROGRAM_MOST_CONSTANTS];
  ElementType constant_types[PROGRAM_MOST_CONSTANTS];
  const int count = (int)PyTuple_GET_SIZE(numbers);
  for (int i = 0; i < MINIMUM(count, PROGRAM_MOST_CONSTANTS); i++)
    TRY(number_read(&constants[i], &constant_types[i], PyTuple_GET_ITEM(numbers, i), "a number in epilogue"));
  TRY(program_build(program, (const Instruction *)instructions, (int)(bytes / sizeof(Instruction)), constants,
                    constant_types, count, product->argument_count));
  given->has_doubles = false;
  for (int i = 0; i < program->length; i++)
    given->has_doubles |= TYPE_IS_DOUBLE(program->instructions[i].type);
  Py_XSETREF(call->ending, ending == Py_None ? NULL : Py_NewRef(ending));
  return call->ending ? call_read_reduction(call, given) : STATUS_OK;
}

Status call_choose_types(Call *call) {
  GivenTypes given = given_types(call);
  ProductTypes *types = &call->job.product.types;
  *types = types_choose(&given);
  for (int pass = 0; given.has_program && pass < 2; pass++) {
    TRY(build_program(&call->program, &given, call));
    call->job.product.program = &call->program;
    const ProductTypes traced = *types, next = types_choose(&given);
    types->result = next.result;
    if (pass > 0 || traces_alike(&next, &traced)) break;
    *types = next;
  }
  return call->ending ? call_type_reduction(call, &given) : types_check(&given);
}
