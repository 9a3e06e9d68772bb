#include "python/functions.h"

#include "core/threads.h"
#include "cpu/cpu.h"
#include "cuda/background.h"
#include "cuda/compiler.h"
#include "cuda/report.h"
#include "python/keep_alive.h"
#include "python/operand.h"
#include "xla/paths.h"

static Status locate_with_gil(char *path, size_t capacity, const char *what) {
  OWNED PyObject *text = call_function("cgemm._machine.locate", what, "()");
  OWNED PyObject *bytes = text ? PyUnicode_EncodeFSDefault(text) : NULL;
  if (!bytes) return fail_from_exception(STATUS_CUDA_ERROR, NULL, NULL);
  if ((size_t)PyBytes_GET_SIZE(bytes) >= capacity) return fail(STATUS_CUDA_ERROR, "its path is too long");
  memcpy(path, PyBytes_AS_STRING(bytes), (size_t)PyBytes_GET_SIZE(bytes) + 1);
  return STATUS_OK;
}

Status locate_through_python(char *path, size_t capacity, const char *what) {
  if (paths_must_be_recalled) return paths_recall(path, capacity, what);
  return WITH_GIL(locate_with_gil(path, capacity, what));
}

PyObject *release_memory_function(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
  const Status status = WITHOUT_GIL(run_release_memory());
  keep_alive_release();
  return result_or_raise(status, Py_NewRef(Py_None));
}

// clang-format off
#define HARDWARE_FIELDS(INTEGER, FLOAT)                                                                     \
  INTEGER(generation) INTEGER(multiprocessors) INTEGER(block_shared_bytes) INTEGER(float64_slowdown)        \
  INTEGER(multiprocessor_shared_bytes) INTEGER(memory_bytes) FLOAT(clock_hertz) FLOAT(memory_bandwidth)
// clang-format on

static Status read_field(double *value, PyObject *description, const char *name) {
  OWNED PyObject *item = PyMapping_GetItemString(description, name);
  *value = item ? PyFloat_AsDouble(item) : 0;
  TRY_PYTHON(!PyErr_Occurred());
  return *value >= 1 && *value < 0x1p62 ? STATUS_OK
                                        : fail(STATUS_VALUE_ERROR, "the hardware's %s is %g", name, *value);
}

Status hardware_read(Hardware *hardware, PyObject *description) {
  double value = 0;
#define READ(name)                             \
  TRY(read_field(&value, description, #name)); \
  hardware->name = (typeof(hardware->name))value;
  HARDWARE_FIELDS(READ, READ)
#undef READ
  OWNED PyObject *lacks = PyMapping_GetItemString(description, "lacks_tensor_cores");
  TRY_PYTHON(lacks);
  hardware->lacks_tensor_cores = lacks == Py_True;
  return STATUS_OK;
}

PyObject *hardware_function(PyObject *Py_UNUSED(module), PyObject *arguments) {
  int ordinal = 0;
  if (!PyArg_ParseTuple(arguments, "i:_hardware", &ordinal)) return NULL;
  const Device *device = NULL;
  OR_RAISE(device_describe(&device, ordinal));
#define FORMAT(name) "s:N,"
#define INTEGER(name) #name, PyLong_FromLongLong(device->hardware.name),
#define FLOAT(name) #name, PyFloat_FromDouble(device->hardware.name),
  return Py_BuildValue("{" HARDWARE_FIELDS(FORMAT, FORMAT) "s:N,s:s}",
                       HARDWARE_FIELDS(INTEGER, FLOAT) "lacks_tensor_cores",
                       PyBool_FromLong(device->hardware.lacks_tensor_cores), "name", device->name);
}

PyObject *report_function(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
  char text[1 << 14];
  int usable = 0;
  OR_RAISE(WITHOUT_GIL(report_gpus(text, sizeof text, &usable)));
  return Py_BuildValue("{s:N,s:i,s:s,s:i}", "gpus", PyUnicode_DecodeFSDefault(text), "usable_gpus", usable,
                       "instruction_set", cpu_instruction_set(), "threads", threads_available());
}

static Status load(Specialization *kernel, int ordinal) {
  Device *device = NULL;
  CUcontext previous = NULL;
  TRY(device_open(&device, ordinal));
  TRY(device_enter(device, &previous));
  return device_leave(compiler_load(device, kernel, 1, COMPILE_NOW), device, previous);
}

PyObject *load_function(PyObject *Py_UNUSED(module), PyObject *arguments) {
  int ordinal = 0;
  Specialization kernel = {0};
  if (!PyArg_ParseTuple(arguments, "issi:_load", &ordinal, &kernel.name, &kernel.definitions,
                        &kernel.shared_bytes))
    return NULL;
  OR_RAISE(WITHOUT_GIL(load(&kernel, ordinal)));
  Py_RETURN_NONE;
}

PyObject *stream_handle_function(PyObject *Py_UNUSED(module), PyObject *object) {
  CUstream stream = NULL;
  const Status status = stream_read(&stream, object, "stream");
  return status == STATUS_OK ? PyLong_FromVoidPtr(stream) : raise_status(status);
}

PyObject *threads_function(PyObject *Py_UNUSED(module), PyObject *arguments) {
  int count = 0;
  if (!PyArg_ParseTuple(arguments, "|i:_threads", &count)) return NULL;
  if (PyTuple_GET_SIZE(arguments)) threads_resize(count);
  return PyLong_FromLong(threads_available());
}

PyObject *compilations_function(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
  return Py_BuildValue("{sLsisL}", "waited", (long long)nvrtc_runs(), "pending", background_pending(),
                       "stand_ins", (long long)gpu_stand_in_runs);
}

PyObject *only_stand_ins_function(PyObject *Py_UNUSED(module), PyObject *only) {
  gpu_uses_only_stand_ins = only == Py_True;
  Py_RETURN_NONE;
}
