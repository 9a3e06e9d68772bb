#include "python/arguments.h"

#include "python/dtypes.h"

#define DESCRIBE(name, default) {#name, sizeof(default) > 1, offsetof(Arguments, name), NULL},
static struct Parameter {
  const char *text;
  bool is_optional;
  size_t offset;
  PyObject *name;
} parameters[] = {GEMM_PARAMETERS(DESCRIBE)};
enum { POSITIONAL_COUNT = sizeof (struct Parameter[]){POSITIONAL_PARAMETERS(DESCRIBE)} / sizeof *parameters };

static PyObject *cpu_name;

Status arguments_start(void) {
  TRY_PYTHON(cpu_name = PyUnicode_InternFromString("cpu"));
  for (int i = 0; i < COUNT_OF(parameters); i++)
    TRY_PYTHON(parameters[i].name = PyUnicode_InternFromString(parameters[i].text));
  return STATUS_OK;
}

// Keywords that are written in source code are interned, so the first pass finds them.
static int parameter_named(PyObject *keyword) {
  for (int i = 0; i < COUNT_OF(parameters); i++)
    if (parameters[i].name == keyword) return i;
  for (int i = 0; i < COUNT_OF(parameters); i++)
    if (PyUnicode_Compare(parameters[i].name, keyword) == 0) return i;
  return -1;
}

static void set_argument(Arguments *arguments, int parameter, PyObject *value) {
  if (value != Py_None || !parameters[parameter].is_optional)
    *(PyObject **)((char *)arguments + parameters[parameter].offset) = value;
}

Status arguments_parse(Arguments *arguments, const char *function, PyObject *const *values, Py_ssize_t count,
                       PyObject *keywords) {
  explicit_bzero(arguments, sizeof *arguments);
  if (count > POSITIONAL_COUNT)
    return fail(STATUS_TYPE_ERROR, "%s() takes at most %d positional arguments (%zd given)", function,
                POSITIONAL_COUNT, count);
  for (int i = 0; i < count; i++) set_argument(arguments, i, values[i]);
  for (Py_ssize_t i = 0; keywords && i < PyTuple_GET_SIZE(keywords); i++) {
    PyObject *keyword = PyTuple_GET_ITEM(keywords, i);
    const int parameter = parameter_named(keyword);
    if (parameter < count) {
      PyErr_Format(PyExc_TypeError, "%s() got %s argument %R", function,
                   parameter < 0 ? "an unexpected keyword" : "multiple values for", keyword);
      return STATUS_RAISED;
    }
    set_argument(arguments, parameter, values[count + i]);
  }
  if (arguments->a && arguments->b) return STATUS_OK;
  return fail(STATUS_TYPE_ERROR, "%s() is missing the argument '%s'", function, arguments->a ? "b" : "a");
}

PyObject *arguments_by_name(const Arguments *arguments) {
  PyObject *given = PyDict_New();
  for (int i = 0; given && i < COUNT_OF(parameters); i++) {
    PyObject *value = *(PyObject *const *)((const char *)arguments + parameters[i].offset);
    if (value && PyDict_SetItem(given, parameters[i].name, value) < 0) Py_CLEAR(given);
  }
  return given;
}

// The text lives as long as the object.
static Status read_text(const char **text, PyObject *object, const char *name) {
  if (!PyUnicode_Check(object))
    return fail(STATUS_TYPE_ERROR, "%s must be a string or None, not %s", name, class_name(object));
  Py_ssize_t length = 0;
  *text = PyUnicode_AsUTF8AndSize(object, &length);
  if (!*text) return fail_from_exception(STATUS_VALUE_ERROR, name, "is not valid text");
  return strlen(*text) == (size_t)length ? STATUS_OK
                                         : fail(STATUS_VALUE_ERROR, "%s holds a null character", name);
}

static Status read_precision(Precision *precision, PyObject *object) {
  const char *text = "";
  TRY(read_text(&text, object, "precision"));
  *precision = strcmp(text, "native") == 0 ? PRECISION_NATIVE : PRECISION_TF32;
  if (*precision == PRECISION_NATIVE || strcmp(text, "tf32") == 0) return STATUS_OK;
  return fail(STATUS_VALUE_ERROR, "precision must be None, 'native' or 'tf32', not '%s'", text);
}

Status device_read(int *where, PyObject *object) {
  *where = RUN_ON_CPU;
  if (object == cpu_name) return STATUS_OK;  // A literal is interned, and a small call feels the rest.
  OWNED PyObject *string = PyObject_Str(object);
  TRY_PYTHON(string);
  const char *text = "";
  TRY(read_text(&text, string, "device"));
  *where = strcmp(text, "cpu") == 0 || strcmp(text, "cpu:0") == 0 ? RUN_ON_CPU : RUN_ON_CURRENT_GPU;
  if (*where == RUN_ON_CPU || strcmp(text, "cuda") == 0) return STATUS_OK;
  char digits[10], more = 0;
  if (sscanf(text, "cuda:%9[0-9]%c", digits, &more) != 1)
    return fail(STATUS_VALUE_ERROR, "device must be 'cpu', 'cuda' or a GPU such as 'cuda:1', not '%s'", text);
  *where = (int)strtol(digits, NULL, 10);
  return STATUS_OK;
}

PyObject *device_name(int device) {
  return device == ON_HOST ? PyUnicode_FromString("cpu") : PyUnicode_FromFormat("cuda:%d", device);
}

// Floats are taken too, since limits are often written as 2e9.
static Status read_memory_limit(int64_t *limit, PyObject *object) {
  if (PyBool_Check(object) ||
      !(PyIndex_Check(object) || PyFloat_Check(object) || PyArray_IsScalar(object, Floating)))
    return fail(STATUS_TYPE_ERROR, "memory_limit must be a number of bytes, not %s", class_name(object));
  const double bytes = PyFloat_AsDouble(object);
  if (bytes == -1 && PyErr_Occurred())
    return fail_from_exception(STATUS_VALUE_ERROR, "memory_limit", "is no count of bytes");
  if (!(bytes >= 0)) return fail(STATUS_VALUE_ERROR, "memory_limit must be 0 or more bytes, not %g", bytes);
  *limit = bytes < 0x1p63 ? (int64_t)bytes : INT64_MAX;
  return STATUS_OK;
}

static Status read_flag(bool *flag, PyObject *object, const char *name) {
  if (!PyLong_Check(object) && !PyArray_IsScalar(object, Bool) && !PyArray_IsScalar(object, Integer))
    return fail(STATUS_TYPE_ERROR, "%s must be True or False, not %s", name, class_name(object));
  const int truth = PyObject_IsTrue(object);
  TRY_PYTHON(truth >= 0);
  *flag = truth;
  return STATUS_OK;
}

Status options_read(Options *options, Job *job, const Arguments *arguments) {
  *options = (Options){.out_dtype = TYPE_NONE};
  if (arguments->out_dtype)
    TRY(dtype_read(&options->out_dtype, &options->out_is_long_long, arguments->out_dtype, "out_dtype"));
  if (arguments->conj_a) TRY(read_flag(&options->conj_a, arguments->conj_a, "conj_a"));
  if (arguments->conj_b) TRY(read_flag(&options->conj_b, arguments->conj_b, "conj_b"));
  if (arguments->precision) TRY(read_precision(&job->product.precision, arguments->precision));
  if (arguments->device) TRY(device_read(&job->options.where, arguments->device));
  if (arguments->stream) TRY(stream_read(&job->options.stream, arguments->stream, "stream"));
  if (arguments->kernel) TRY(read_text(&job->options.kernel, arguments->kernel, "kernel"));
  if (arguments->memory_limit) TRY(read_memory_limit(&job->options.memory_limit, arguments->memory_limit));
  PyObject *progress = arguments->progress;
  if (progress && !PyBool_Check(progress) && !PyCallable_Check(progress))
    return fail(STATUS_TYPE_ERROR, "progress must be True, False or a function, not %s",
                class_name(progress));
  return STATUS_OK;
}
