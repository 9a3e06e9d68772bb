#include "python/call.h"

#include "python/dlpack.h"
#include "python/dtypes.h"
#include "python/jax.h"
#include "python/reading.h"
#include "python/torch.h"

static const char *const DELEGATES[] = {[LIBRARY_TORCH_OPERATOR] = "cgemm._torch.call",
                                        [LIBRARY_JAX_TRACER] = "cgemm._jax.call",
                                        [LIBRARY_DASK] = "cgemm._dask.call",
                                        [LIBRARY_CONTAINER] = "cgemm._containers.call",
                                        [LIBRARY_QUANTIZED] = "cgemm._composite.call"};

// Operands are kept in the order in which they claim the result for their library.
Operand *call_add(Call *call, int role) {
  Operand *operand = call->roles[role] = &call->operands[call->operand_count++];
  job_add(&call->job, role, &operand->array);
  return operand;
}

static void drop_last_operand(Call *call) {
  operand_release(&call->operands[--call->operand_count]);
  call->job.array_count--;
}

// An operand of which only the type is known.
static Status add_type(Call *call, int role, PyObject *dtype, const char *name) {
  Operand *operand = call_add(call, role);
  operand_start(operand, NULL, name);
  return dtype_read(&operand->view.type, &operand->is_long_long, dtype, name);
}

static Status add_operand(Call *call, int role, PyObject *object, const char *name) {
  if (call->entry->takes_types && strcmp(class_name(object), "torch.dtype") == 0)
    return add_type(call, role, object, name);
  Operand *operand = call_add(call, role);
  TRY(operand_read(operand, object, name));
  if (operand->library == LIBRARY_QUANTIZED) {
    drop_last_operand(call);
    return call_add_quantized(call, role, object, name);
  }
  operand->is_number = operand_is_number(operand);
  const bool keeps_gradients = call->entry->keeps_gradients;
  const Library library =
      operand->needs_gradient && keeps_gradients ? LIBRARY_TORCH_OPERATOR : operand->library;
  if (library < LIBRARY_TORCH_OPERATOR) return STATUS_OK;
  if (library != LIBRARY_CONTAINER && !keeps_gradients)
    return fail(STATUS_TYPE_ERROR, "%s is a %s with no memory of its own, which only gemm takes", name,
                class_name(object));
  call->delegate = MAXIMUM(call->delegate, library);
  return STATUS_OK;
}

static Status add_factor(Factor *factor, Call *call, PyObject *object, const char *name) {
  if (!object) return STATUS_OK;
  TRY(number_read(&factor->value, &factor->type, object, name));
  if (factor->type != TYPE_NONE) return STATUS_OK;
  TRY(add_operand(call, ROLES, object, name));
  Operand *operand = call->roles[ROLES];
  if (call->delegate || operand_on_gpu(operand)) {
    factor->on_gpu = &operand->array;
    return STATUS_OK;
  }
  TRY(product_check_factor(&operand->view, name));
  const TensorView *view = &operand->view;
  factor->type = view->type;
  factor->value = scalar_load(view->data, view->type, tensor_flags(view), view->type);
  drop_last_operand(call);
  return STATUS_OK;
}

static Status add_epilogue_arguments(Call *call) {
  static const char *const argument_names[PROGRAM_MOST_ARGUMENTS] = {
      "epilogue_args[0]", "epilogue_args[1]", "epilogue_args[2]", "epilogue_args[3]",
      "epilogue_args[4]", "epilogue_args[5]", "epilogue_args[6]", "epilogue_args[7]"};
  PyObject *given = call->arguments.epilogue_args;
  if (!PyTuple_Check(given) && !PyList_Check(given))
    return fail(STATUS_TYPE_ERROR, "epilogue_args must be a tuple, such as (bias,), not %s",
                class_name(given));
  OWNED PyObject *objects = PySequence_Tuple(given);
  TRY_PYTHON(objects);
  const Py_ssize_t count = PyTuple_GET_SIZE(objects);
  if (count > 0 && !call->arguments.epilogue)
    return fail(STATUS_VALUE_ERROR, "epilogue_args is given without an epilogue");
  if (count > PROGRAM_MOST_ARGUMENTS)
    return fail(STATUS_VALUE_ERROR, "epilogue_args has %zd arrays, and the limit is %d", count,
                PROGRAM_MOST_ARGUMENTS);
  for (int i = 0; i < count; i++)
    TRY(add_operand(call, ROLE_ARGUMENTS + i, PyTuple_GET_ITEM(objects, i), argument_names[i]));
  return STATUS_OK;
}

static Status add_out(Call *call) {
  TRY(add_operand(call, ROLE_OUT, call->arguments.out, "out"));
  const Operand *out = call->roles[ROLE_OUT];
  if (out->library == LIBRARY_JAX)
    return fail(STATUS_VALUE_ERROR, "out is a JAX array, and those are read-only");
  // What NumPy had to convert is no array of the caller's.
  if (out->library == LIBRARY_CONTAINER || (out->memory && PyArray_Check(out->memory)))
    return fail(STATUS_TYPE_ERROR, "out must be an array, not %s", class_name(out->object));
  return STATUS_OK;
}

// Sizes on the host stay there, and are no array of the job's.
static Status add_group_sizes(Call *call) {
  TRY(add_operand(call, ROLES, call->arguments.group_sizes, "group_sizes"));
  Operand *sizes = call->roles[ROLES];
  sizes->is_whole = true;
  call->groups = (Groups){.sizes = &sizes->view, .on_gpu = operand_on_gpu(sizes)};
  call->job.product.groups = &call->groups;
  if (!call->groups.on_gpu) call->job.array_count--;
  return STATUS_OK;
}

static Status add_operands(Call *call) {
  const Arguments *given = &call->arguments;
  const bool has_sums = call->entry->leads == LEADS_SUMS;
  if (has_sums) TRY(add_operand(call, ROLE_SUMS, call->leading, "sums"));
  TRY((has_sums ? add_type : add_operand)(call, ROLE_A, given->a, "a"));
  TRY((has_sums ? add_type : add_operand)(call, ROLE_B, given->b, "b"));
  if (given->c) TRY(add_operand(call, ROLE_C, given->c, "c"));
  if (given->epilogue_args) TRY(add_epilogue_arguments(call));
  if (given->group_sizes) TRY(add_group_sizes(call));
  if (given->out) TRY(add_out(call));
  TRY(add_factor(&call->job.alpha, call, given->alpha, "alpha"));
  return add_factor(&call->job.beta, call, given->beta, "beta");
}

static const Operand *find_model(const Call *call) {
  const Operand *model = NULL;
  for (const Operand *operand = call->operands; operand < call->operands + call->operand_count; operand++) {
    if (operand_on_gpu(operand)) return operand;
    if (!model && (operand->library == LIBRARY_TORCH || operand->library == LIBRARY_JAX)) model = operand;
  }
  return model;
}

static Status warn(const char *text) {
  return WITH_GIL(PyErr_WarnEx(PyExc_RuntimeWarning, text, 1) == 0 ? STATUS_OK : STATUS_RAISED);
}

void call_start(Call *call) {
  explicit_bzero((char *)call + offsetof(Call, delegate), offsetof(Call, job) - offsetof(Call, delegate));
  job_start(&call->job);
  call->job.warn = warn;
}

Status call_locate(Call *call) {
  call->model = find_model(call);
  return job_locate(&call->job);
}

Status call_await_streams(Call *call) {
  for (int i = 0; call->job.device != ON_HOST && i < call->operand_count; i++)
    if (call->operands[i].awaits_stream) TRY(dlpack_read(&call->operands[i], call->job.stream));
  return STATUS_OK;
}

void call_release(Call *call) {
  for (int i = 0; i < call->operand_count; i++) operand_release(&call->operands[i]);
  Py_XDECREF(call->ending);
}

static Status read_call(Call *call) {
  Job *job = &call->job;
  TRY(options_read(&call->options, job, &call->arguments));
  TRY(add_operands(call));
  if (call->delegate) return STATUS_OK;
  TRY(call_locate(call));
  bool intervenes = false;
  if (call->entry->keeps_gradients && !call->entry->stays_here && call->model &&
      call->model->library == LIBRARY_TORCH)
    TRY(torch_intervenes(&intervenes));
  if (intervenes) call->delegate = LIBRARY_TORCH_OPERATOR;
  if (call->delegate) return STATUS_OK;
  TRY(call_await_streams(call));
  if (job->product.coded[0] || job->product.coded[1]) TRY(call_describe_quantized(call));
  for (int role = ROLE_A; role <= ROLE_C; role++)
    call->is_long_long |= call->roles[role] && call->roles[role]->is_long_long;
  if (call->arguments.out_dtype) call->is_long_long = call->options.out_is_long_long;
  return call_choose_types(call);
}

static void conjugate(TensorView *view) {
  if (TYPE_IS_COMPLEX(view->type)) view->flags ^= ELEMENT_CONJUGATED;
}

void call_conjugate(Call *call) {
  if (call->options.conj_a) conjugate(&call->roles[ROLE_A]->view);
  if (call->options.conj_b) conjugate(&call->roles[ROLE_B]->view);
}

Status call_check(Call *call) {
  call_conjugate(call);
  if (call->ending) TRY(call_place_reduction(call));
  TRY(job_check(&call->job));
  const Arguments *given = &call->arguments;
  const Factor *beta = &call->job.beta;
  if (given->out && given->beta && !given->c && (beta->on_gpu || !scalar_equals(beta->value, beta->type, 0)))
    return fail(STATUS_VALUE_ERROR,
                "beta scales c, not out, and there is no c: to update x in place, pass c=x, out=x");
  return STATUS_OK;
}

static PyObject *delegate(const Call *call) {
  if (call->entry->stays_here) Py_RETURN_NOTIMPLEMENTED;
  static PyObject *modules[COUNT_OF(DELEGATES)];  // Importing one again costs as much as a small product.
  if (!modules[call->delegate]) modules[call->delegate] = PyImport_ImportModule(DELEGATES[call->delegate]);
  PyObject *module = modules[call->delegate];
  OWNED PyObject *function = module ? PyObject_GetAttrString(module, call->entry->name) : NULL;
  OWNED PyObject *given = function ? arguments_by_name(&call->arguments) : NULL;
  return given ? PyObject_VectorcallDict(function, NULL, 0, given) : NULL;
}

// Not inlined, so that the stack is checked before it holds a Call.
__attribute__((noinline)) static PyObject *answer_call(const Entry *entry, PyObject *const *values,
                                                       Py_ssize_t count, PyObject *keywords) {
  Call call;
  const int skipped = entry->leads && count > 0;
  call.entry = entry, call.leading = skipped ? values[0] : Py_None;
  OR_RAISE(arguments_parse(&call.arguments, entry->name, values + skipped, count - skipped, keywords));
  PyObject *result = NULL;
  if (entry->keeps_gradients && !entry->stays_here) OR_RAISE(jax_offer(&result, &call.arguments));
  if (result) return result;
  call_start(&call);
  Status status = read_call(&call);
  const Product *product = &call.job.product;
  if (call.delegate && (product->groups || product->coded[0] || product->coded[1]))
    call.delegate = LIBRARY_QUANTIZED;
  if (status == STATUS_OK && !call.delegate) status = entry->answer(&result, &call);
  if (status == STATUS_OK && call.delegate == LIBRARY_TORCH_OPERATOR && entry->offer)
    status = entry->offer(&result, &call);
  if (status != STATUS_OK) raise_status(status);
  call_release(&call);
  return status == STATUS_OK && call.delegate && !result ? delegate(&call) : result;
}

PyObject *call_enter(const Entry *entry, PyObject *const *values, Py_ssize_t count, PyObject *keywords) {
  return check_stack() == STATUS_OK ? answer_call(entry, values, count, keywords) : NULL;
}
