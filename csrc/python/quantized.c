// A cgemm.Quantized as a factor, and the functions that check, make and expand one.
#include "python/call.h"
#include "python/dtypes.h"
#include "python/functions.h"
#include "python/keep_alive.h"
#include "python/reading.h"

static Status add_part(const TensorView **view, Call *call, PyObject *object, const char *name) {
  Operand *part = call_add(call, ROLES);
  TRY(operand_read(part, object, name));
  part->is_whole = true;
  *view = &part->view;
  if (part->library == LIBRARY_JAX_TRACER && call->entry->keeps_gradients)
    call->delegate = LIBRARY_JAX_TRACER;
  else if (part->library >= LIBRARY_TORCH_OPERATOR)
    return fail(STATUS_TYPE_ERROR, "%s is a %s with no memory of its own", name, class_name(object));
  if (part->needs_gradient)
    return fail(STATUS_TYPE_ERROR, "%s requires gradients, but a Quantized gets none: detach it", name);
  return STATUS_OK;
}

static Status read_format(CodedArray *array, long long rows, long long columns) {
  array->block[0] = rows, array->block[1] = columns;
  if (array->format >= 0 && array->format < FORMAT_COUNT && rows > 0 && columns > 0) return STATUS_OK;
  return fail(STATUS_VALUE_ERROR, "the format or the block is malformed");
}

Status call_add_quantized(Call *call, int role, PyObject *object, const char *name) {
  if (role != ROLE_A && role != ROLE_B)
    return fail(STATUS_TYPE_ERROR, "%s is a Quantized, which only a and b can be: dequantize it", name);
  Operand *factor = call->roles[role] = &call->operands[call->operand_count++];
  operand_start(factor, Py_NewRef(object), name);
  factor->library = LIBRARY_QUANTIZED;
  CodedArray *array = &call->coded[role - ROLE_A];
  *array = (CodedArray){.type = TYPE_FLOAT64};
  call->job.product.tensors[role] = &factor->view, call->job.product.coded[role - ROLE_A] = array;

  OWNED PyObject *parts = PyObject_GetAttrString(object, "_parts");
  PyObject *values = NULL, *scales = NULL, *zeros = NULL, *places = NULL, *axes = NULL;
  long long rows = 0, columns = 0;
  TRY_PYTHON(parts && PyArg_ParseTuple(parts, "OOOOi(LL)O", &values, &scales, &zeros, &places, &array->format,
                                       &rows, &columns, &axes));
  TRY(read_format(array, rows, columns));
  int64_t order[TENSOR_MOST_AXES];
  TRY(read_integers(order, &array->rank, TENSOR_MOST_AXES, axes));
  for (int axis = 0; axis < MINIMUM(array->rank, CODED_MOST_AXES); axis++)
    array->axes[axis] = (int)order[axis];
  TRY(add_part(&array->values, call, values, "values"));
  TRY(add_part(&array->scales, call, scales, "scales"));
  if (zeros != Py_None) TRY(add_part(&array->zeros, call, zeros, "zeros"));
  return places == Py_None ? STATUS_OK : add_part(&array->places, call, places, "order");
}

// Its arrays are the user's, who may have resized them since it was made.
static Status describe(Call *call, int role, ElementType type) {
  CodedArray *array = &call->coded[role - ROLE_A];
  TRY(coded_check(array));
  array->type = type;
  coded_view(&call->roles[role]->view, array, role - ROLE_A);
  return STATUS_OK;
}

Status call_describe_quantized(Call *call) {
  const Product *product = &call->job.product;
  for (int i = 0; i < 2; i++)
    if (product->coded[i])
      TRY(describe(
          call, ROLE_A + i,
          product->coded[1 - i] ? TYPE_FLOAT32 : coded_type_beside(call->roles[ROLE_B - i]->view.type)));
  return STATUS_OK;
}

// A function of the module whose operands are held by a Call, though it multiplies nothing.
typedef Status Answer(PyObject **answer, Call *call, PyObject *arguments);

__attribute__((noinline)) static PyObject *answer_with_call(Answer *answer, PyObject *arguments) {
  Call call;
  call.entry = &(Entry){0}, call.arguments = (Arguments){0};
  call_start(&call);
  PyObject *result = NULL;
  const Status status = answer(&result, &call, arguments);
  if (status != STATUS_OK) raise_status(status);
  call_release(&call);
  return result;
}

static Status read_alone(Call *call, PyObject *object, ElementType type) {
  TRY(call_add_quantized(call, ROLE_A, object, "x"));
  TRY(call_locate(call));
  TRY(call_await_streams(call));
  for (int i = 0; i < call->job.array_count; i++)
    if ((call->job.arrays[i]->device == ON_HOST) != (call->job.device == ON_HOST))
      return fail(STATUS_VALUE_ERROR, "%s is on the host, but other arrays of its Quantized are on a GPU",
                  call->job.arrays[i]->name);
  return describe(call, ROLE_A, type);
}

static Status check(PyObject **answer, Call *call, PyObject *object) {
  TRY(read_alone(call, object, TYPE_FLOAT32));
  *answer = Py_NewRef(Py_None);
  return STATUS_OK;
}

static Status add_compact(const Operand **made, Call *call, TensorView *layout) {
  int64_t bytes = 0;
  if (!tensor_make_compact(layout, &bytes))
    return fail(STATUS_MEMORY_ERROR, "an array of shape %s has more bytes than any memory",
                tensor_shape_text(layout).text);
  TRY(call_add_result(call, ROLES, layout, bytes));
  *made = call->roles[ROLES];
  return STATUS_OK;
}

static Status close_job(Call *call, Status status) {
  Job *job = &call->job;
  if (job->device != ON_HOST)
    status = hold_operands(&job->queue, call->operands, call->operand_count, status);
  return run_close(job, status);
}

static Status expand(PyObject **answer, Call *call, PyObject *arguments) {
  PyObject *object = NULL, *dtype = NULL;
  TRY_PYTHON(PyArg_ParseTuple(arguments, "OO:_dequantize", &object, &dtype));
  ElementType type = TYPE_NONE;
  TRY(dtype_read(&type, &call->is_long_long, dtype, "dtype"));
  if (type_kind(type) != KIND_FLOAT)
    return fail(STATUS_TYPE_ERROR, "dtype is %s, but must be a real float type", type_name(type));
  TRY(read_alone(call, object, type));
  call->arguments.a = call->operands[1].object;
  const TensorView *from = &call->roles[ROLE_A]->view;
  TensorView layout = *from;
  layout.flags = 0;
  const Operand *made = NULL;
  TRY(run_open(&call->job));
  Status status = add_compact(&made, call, &layout);
  if (status == STATUS_OK) status = WITHOUT_GIL(run_expand(&call->job, &made->view, from, &call->coded[0]));
  TRY(close_job(call, status));
  TRY_PYTHON(made && (*answer = call_hand_over(call, made)));
  return STATUS_OK;
}

static Status quantize(PyObject **answer, Call *call, PyObject *arguments) {
  CodedArray array = {.type = TYPE_FLOAT64};
  long long rows = 0, columns = 0;
  TRY_PYTHON(
      PyArg_ParseTuple(arguments, "Oi(LL):_quantize", &call->arguments.a, &array.format, &rows, &columns));
  TRY(read_format(&array, rows, columns));
  const TensorView *x = NULL;
  TRY(add_part(&x, call, call->arguments.a, "x"));
  TRY(call_locate(call));
  TRY(call_await_streams(call));
  TensorView layouts[2] = {0};
  TRY(coded_layouts(&layouts[0], &layouts[1], &array, x));
  const Operand *values = NULL, *scales = NULL;
  TRY(run_open(&call->job));
  Status status = add_compact(&values, call, &layouts[0]);
  if (status == STATUS_OK) status = add_compact(&scales, call, &layouts[1]);
  if (status == STATUS_OK) {
    array.values = &values->view, array.scales = &scales->view;
    status = WITHOUT_GIL(run_quantize(&call->job, &array, x));
  }
  TRY(close_job(call, status));
  OWNED PyObject *first = values ? call_hand_over(call, values) : NULL;
  TRY_PYTHON(first && scales && (*answer = Py_BuildValue("ON", first, call_hand_over(call, scales))));
  return STATUS_OK;
}

PyObject *check_quantized_function(PyObject *Py_UNUSED(module), PyObject *object) {
  return check_stack() == STATUS_OK ? answer_with_call(check, object) : NULL;
}

PyObject *dequantize_function(PyObject *Py_UNUSED(module), PyObject *arguments) {
  return check_stack() == STATUS_OK ? answer_with_call(expand, arguments) : NULL;
}

PyObject *quantize_function(PyObject *Py_UNUSED(module), PyObject *arguments) {
  return check_stack() == STATUS_OK ? answer_with_call(quantize, arguments) : NULL;
}
