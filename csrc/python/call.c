#include "python/call.h"

#include "python/classes.h"
#include "python/dtypes.h"
#include "python/torch.h"

// Containers come first: once they are opened, the call is made again.
static const char CONTAINERS[] = "cgemm._containers.call";

// Operands are kept in the order in which they claim the result for their library.
static Status add_operand(Operand **slot, Call *call, PyObject *object, const char *name) {
  bool is_container = false;
  if (!PyArray_CheckExact(object)) TRY(class_find_container(&is_container, object, name));
  Operand *operand = *slot = &call->operands[call->operand_count++];
  if (is_container) {
    operand_start(operand, Py_NewRef(object), name);
    call->delegate = CONTAINERS;
    return STATUS_OK;
  }
  TRY(operand_read(operand, object, name));
  const char *delegate = NULL;
  if (operand->library == LIBRARY_TORCH_OPERATOR || (operand->needs_gradient && call->keeps_gradients))
    delegate = "cgemm._torch.call";
  if (operand->library == LIBRARY_DASK) delegate = "cgemm._dask";
  if (delegate && !call->keeps_gradients)
    return fail(STATUS_TYPE_ERROR, "%s is a %s with no memory of its own, which only gemm takes", name,
                class_name(object));
  if (!call->delegate || (operand->library == LIBRARY_DASK && call->delegate != CONTAINERS))
    call->delegate = delegate;
  return STATUS_OK;
}

// An operand of which only the type is known.
static Status add_type(Operand **slot, Call *call, PyObject *dtype, const char *name) {
  Operand *operand = *slot = &call->operands[call->operand_count++];
  operand_start(operand, NULL, name);
  return dtype_read(&operand->view.type, &operand->is_long_long, dtype, name);
}

static Status check_factor(const Operand *operand) {
  if (operand->view.rank == 0) return STATUS_OK;
  return fail(STATUS_VALUE_ERROR, "%s must be a number or a 0-d array, but has shape %s", operand->name,
              tensor_shape_text(&operand->view).text);
}

static Status add_factor(Factor *factor, Call *call, PyObject *object, const char *name) {
  *factor = (Factor){.value = scalar_integer(1), .type = TYPE_BOOL};  // The default raises no kind.
  if (!object) return STATUS_OK;
  TRY(number_read(&factor->value, &factor->type, object, name));
  if (factor->type != TYPE_NONE) return STATUS_OK;
  Operand *operand = NULL;
  TRY(add_operand(&operand, call, object, name));
  if (call->delegate || operand_on_gpu(operand)) {
    factor->on_gpu = operand;
    return STATUS_OK;
  }
  TRY(check_factor(operand));
  const TensorView *view = &operand->view;
  factor->type = view->type;
  factor->value = scalar_load(view->data, view->type, tensor_flags(view), view->type);
  operand_release(&call->operands[--call->operand_count]);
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
  for (int i = 0; i < count; i++) {
    Operand *operand = NULL;
    TRY(add_operand(&operand, call, PyTuple_GET_ITEM(objects, i), argument_names[i]));
    call->product.arguments[call->product.argument_count++] = &operand->view;
  }
  return STATUS_OK;
}

static Status add_out(Call *call) {
  bool is_container = false;
  TRY(class_find_container(&is_container, call->arguments.out, "out"));
  TRY(add_operand(&call->out, call, call->arguments.out, "out"));
  const Operand *out = call->out;
  if (out->library == LIBRARY_JAX)
    return fail(STATUS_VALUE_ERROR, "out is a JAX array, and those are read-only");
  // What NumPy had to convert is no array of the caller's.
  if (is_container || (out->memory && PyArray_Check(out->memory)))
    return fail(STATUS_TYPE_ERROR, "out must be an array, not %s", class_name(out->object));
  return STATUS_OK;
}

static Status add_operands(Call *call) {
  const Arguments *given = &call->arguments;
  if (given->sums) TRY(add_operand(&call->sums, call, given->sums, "sums"));
  TRY((given->sums ? add_type : add_operand)(&call->a, call, given->a, "a"));
  TRY((given->sums ? add_type : add_operand)(&call->b, call, given->b, "b"));
  if (given->c) TRY(add_operand(&call->c, call, given->c, "c"));
  if (given->epilogue_args) TRY(add_epilogue_arguments(call));
  if (given->out) TRY(add_out(call));
  TRY(add_factor(&call->alpha, call, given->alpha, "alpha"));
  return add_factor(&call->beta, call, given->beta, "beta");
}

// Finds the GPU that the operands are on, and the library of the result.
static Status find_device(Call *call) {
  const Operand *on_gpu = NULL, *located = NULL;
  for (const Operand *operand = call->operands; operand < call->operands + call->operand_count; operand++) {
    if (!call->model && (operand->library == LIBRARY_TORCH || operand->library == LIBRARY_JAX))
      call->model = operand;
    if (!on_gpu && operand_on_gpu(operand)) on_gpu = operand;
    if (!located && operand->device >= 0) located = operand;
    if (operand->device >= 0 && operand->device != located->device)
      return fail(STATUS_VALUE_ERROR, "%s is on cuda:%d, but %s is on cuda:%d", located->name,
                  located->device, operand->name, operand->device);
  }
  if (!on_gpu) return STATUS_OK;
  call->model = on_gpu;
  const int where = call->options.host.where;
  if (where == HOST_CPU) return fail(STATUS_VALUE_ERROR, "device is 'cpu', but %s is on a GPU", on_gpu->name);
  if (!located) return device_resolve(&call->device, where);
  if (where >= 0 && where != located->device)
    return fail(STATUS_VALUE_ERROR, "device is 'cuda:%d', but %s is on cuda:%d", where, located->name,
                located->device);
  call->device = located->device;
  return STATUS_OK;
}

// A recording would hold the result's allocation, and nothing that fills it.
static Status delegate_if_recorded(Call *call) {
  bool recording = false;
  if (call->keeps_gradients && call->model && call->model->library == LIBRARY_TORCH)
    TRY(torch_is_recording(&recording));
  if (recording) call->delegate = "cgemm._torch.call";
  return STATUS_OK;
}

// The default stream is also where TensorViews live, so any other says more about what the caller wants.
static CUstream choose_stream(const Call *call) {
  if (call->options.stream) return call->options.stream;
  for (const Operand *operand = call->operands; operand < call->operands + call->operand_count; operand++)
    if (operand->stream && operand->stream != CU_STREAM_LEGACY) return operand->stream;
  return CU_STREAM_LEGACY;
}

// It ends with release_call, whatever its status.
static Status read_call(Call *call, bool keeps_gradients) {
  memset((char *)call + offsetof(Call, delegate), 0, offsetof(Call, result) - offsetof(Call, delegate));
  operand_start(&call->result, NULL, "the result");
  call->device = ON_HOST;
  call->keeps_gradients = keeps_gradients;
  TRY(options_read(&call->options, &call->arguments));
  TRY(add_operands(call));
  if (call->delegate) return STATUS_OK;
  TRY(find_device(call));
  TRY(delegate_if_recorded(call));
  if (call->delegate) return STATUS_OK;
  if (call->device != ON_HOST) {
    call->stream = choose_stream(call);
    for (int i = 0; i < call->operand_count; i++) TRY(operand_finish(&call->operands[i], call->stream));
  }
  TRY(call_choose_types(call));
  call->result.device = call->device;
  call->result.view.type = call->product.types.result;
  call->result.is_long_long = call->arguments.out_dtype ? call->options.out_is_long_long
                                                        : call->a->is_long_long || call->b->is_long_long ||
                                                              (call->c && call->c->is_long_long);
  return STATUS_OK;
}

static Status make_coefficient(Coefficient *coefficient, const Factor *factor, ElementType type) {
  if (!factor->on_gpu) {
    coefficient->value = scalar_convert(factor->value, factor->type, type);
    return STATUS_OK;
  }
  TRY(check_factor(factor->on_gpu));
  const TensorView *view = &factor->on_gpu->view;
  *coefficient = (Coefficient){.address = view->data, .type = view->type, .flags = tensor_flags(view)};
  return STATUS_OK;
}

static Status check_out(const Call *call) {
  const Operand *out = call->out;
  if (out->read_only) return fail(STATUS_VALUE_ERROR, "out is read-only");
  const Factor *beta = &call->beta;
  if (call->arguments.beta && !call->c && (beta->on_gpu || !scalar_equals(beta->value, beta->type, 0)))
    return fail(STATUS_VALUE_ERROR,
                "beta scales c, not out, and there is no c: to update x in place, pass c=x, out=x");
  return product_check_out(&out->view, &call->result.view);
}

// No memory has more bytes, and a longer sum would never end. Planners may round up sizes that are within it.
static const int64_t LARGEST_SIZE = (int64_t)1 << 60;

static Status check_shapes(Call *call) {
  TensorView *result = &call->result.view;
  if (call->sums) {
    result->rank = call->sums->view.rank;
    memcpy(result->sizes, call->sums->view.sizes, (size_t)result->rank * sizeof(int64_t));
  } else {
    TRY(product_shape(result, &call->a->view, &call->b->view));
  }
  for (const Operand *operand = call->b + 1; operand < call->operands + call->operand_count; operand++)
    if (operand != call->out) TRY(product_check_addend(&operand->view, operand->name, result));
  if (call->out) TRY(check_out(call));
  if (!tensor_make_compact(result, &call->result_bytes) || call->result_bytes > LARGEST_SIZE)
    return fail(STATUS_MEMORY_ERROR, "the result, of shape %s, has more bytes than any memory",
                tensor_shape_text(result).text);
  return STATUS_OK;
}

static void conjugate(TensorView *view) {
  if (TYPE_IS_COMPLEX(view->type)) view->flags ^= ELEMENT_CONJUGATED;
}

Status call_check(Call *call) {
  Product *product = &call->product;
  const ElementType type = product->types.epilogue;
  TRY(make_coefficient(&product->alpha, &call->alpha, type));
  if (call->c) TRY(make_coefficient(&product->beta, &call->beta, type));
  if (call->beta.on_gpu) TRY(check_factor(call->beta.on_gpu));
  TRY(check_shapes(call));
  if (call->sums && call->sums->view.type != product->types.sum)
    return fail(STATUS_TYPE_ERROR, "sums is %s, not %s", type_name(call->sums->view.type),
                type_name(product->types.sum));

  if (call->options.conj_a) conjugate(&call->a->view);
  if (call->options.conj_b) conjugate(&call->b->view);
  product->a = &call->a->view, product->b = &call->b->view;
  product->out = call->out ? &call->out->view : &call->result.view;
  if (call->sums) product->sums = &call->sums->view;
  if (call->c && (product->beta.address || !scalar_equals(product->beta.value, type, 0)))
    product->c = &call->c->view;
  product->precision = call->options.precision;
  if (call->result_bytes > 0 && product_depth(product) > LARGEST_SIZE)
    return fail(STATUS_VALUE_ERROR, "a has shape %s, but a sum has at most 2^60 terms",
                tensor_shape_text(product->a).text);
  return STATUS_OK;
}

bool call_reads(const Call *call, const Operand *operand) {
  if (operand == call->out || call->result_bytes == 0) return false;
  if (operand == call->a || operand == call->b) return product_depth(&call->product) > 0;
  return call->product.c || (operand != call->c && operand != call->beta.on_gpu);
}

bool call_redirect_out(Call *call) {
  if (!call->out || call->result_bytes == 0) return false;
  bool needed = call->out->device != call->device;
  for (const Operand *operand = call->operands; !needed && operand < call->operands + call->operand_count;
       operand++)
    needed = operand->device == call->device && call_reads(call, operand) &&
             product_clobbers(&call->product, &operand->view);
  if (!needed) return false;
  call->spare = call->result.view;
  call->product.out = &call->spare;
  return true;
}

static void release_call(Call *call) {
  for (int i = 0; i < call->operand_count; i++) operand_release(&call->operands[i]);
  operand_release(&call->result);
}

static PyObject *delegate(const char *module_name, const char *function_name, Vectorcall given) {
  OWNED PyObject *module = PyImport_ImportModule(module_name);
  OWNED PyObject *function = module ? PyObject_GetAttrString(module, function_name) : NULL;
  return function ? PyObject_Vectorcall(function, given.values, given.positional_count, given.keywords)
                  : NULL;
}

// Not inlined, so that the stack is checked before it holds a Call.
__attribute__((noinline)) static PyObject *answer_call(const Entry *entry, Vectorcall given) {
  Call call;
  Status status = arguments_parse(&call.arguments, entry->name, given);
  if (status != STATUS_OK) return raise_status(status);
  call.arguments.sums = entry->sums;
  PyObject *result = NULL;
  status = read_call(&call, entry->keeps_gradients);
  if (status == STATUS_OK && !call.delegate) status = entry->answer(&result, &call, entry->context);
  if (status != STATUS_OK) raise_status(status);
  release_call(&call);
  return status == STATUS_OK && call.delegate ? delegate(call.delegate, entry->name, given) : result;
}

PyObject *call_enter(const Entry *entry, Vectorcall given) {
  return check_stack() == STATUS_OK ? answer_call(entry, given) : NULL;
}
