#include "xla/custom_call.h"

#include <fenv.h>
#include <stdio.h>

#include "core/convert.h"
#include "cuda/embedded.h"
#include "xla/paths.h"
#include "xla/workspace.h"

static void describe_operand(CustomCall *call, int role, ElementType type, ElementFlags flags,
                             bool transposed) {
  typeof(*call->operands) *operand = &call->operands[call->operand_count++];
  operand->role = role, operand->type = type, operand->flags = flags, operand->is_transposed = transposed;
}

// Member by member, so that the padding stays zero.
static void describe_reducer(Reducer *to, const Reducer *from) {
  to->fold = from->fold, to->type = from->type, to->position = from->position;
  to->width = from->width, to->offset = from->offset;
}

static void describe_reduction(Reduction *to, const Reduction *from) {
  to->axes = from->axes, to->reducer_count = from->reducer_count, to->result_count = from->result_count;
  for (int i = 0; i < from->reducer_count; i++) describe_reducer(&to->reducers[i], &from->reducers[i]);
  for (int i = 0; i < from->result_count; i++) {
    describe_reducer(&to->results[i].reducer, &from->results[i].reducer);
    to->results[i].gives = from->results[i].gives, to->results[i].type = from->results[i].type;
    to->keeps_axes[i] = from->keeps_axes[i];
  }
}

static void describe_wholes(CustomCall *call, const Product *product) {
  call->group_sizes = product->groups ? product->groups->sizes->type : TYPE_NONE;
  for (int i = 0; i < COUNT_OF(call->coded); i++) {
    const CodedArray *array = product->coded[i] ? product->coded[i] : &(CodedArray){.type = TYPE_NONE};
    const TensorView *parts[] = {array->values, array->scales, array->zeros, array->places};
    typeof(*call->coded) *coded = &call->coded[i];
    for (int j = 0; j < COUNT_OF(parts); j++) coded->parts[j] = parts[j] ? parts[j]->type : TYPE_NONE;
    coded->type = array->type, coded->format = array->format, coded->rank = array->rank;
    memcpy(coded->axes, array->axes, sizeof coded->axes),
        memcpy(coded->block, array->block, sizeof coded->block);
  }
}

static int count_buffers(const CustomCall *call) {
  int count = call->operand_count + (call->group_sizes != TYPE_NONE);
  for (int i = 0; i < COUNT_OF(call->coded); i++)
    for (int j = 0; j < COUNT_OF(call->coded[i].parts); j++) count += call->coded[i].parts[j] != TYPE_NONE;
  return count;
}

Status custom_call_describe(CustomCall *call, const Job *job, unsigned buffers, unsigned transposed) {
  const Product *product = &job->product;
  const char *kernel = job->options.kernel ? job->options.kernel : "";
  memset(call, 0, sizeof *call);  // JAX's cache of programs compares its bytes.
  memcpy(call->build, embedded_hash, sizeof call->build);
  call->types = product->types, call->precision = product->precision;
  call->memory_limit = job->options.memory_limit;
  if (snprintf(call->kernel, sizeof call->kernel, "%s", kernel) >= (int)sizeof call->kernel)
    return fail(STATUS_VALUE_ERROR, "kernel is too long to be the name of one");
  if (product->program) call->program = *product->program;
  if (product->reduction) describe_reduction(&call->reduction, product->reduction);
  describe_wholes(call, product);

  const int roles[] = {ROLE_A, ROLE_B, ROLES, ROLES, ROLE_C};
  for (int i = 0; i < COUNT_OF(roles) + product->argument_count; i++) {
    const int role = i < COUNT_OF(roles) ? roles[i] : ROLE_ARGUMENTS + i - COUNT_OF(roles);
    if (role == ROLES) {
      const Factor *factor = i == 2 ? &job->alpha : &job->beta;
      const bool is_buffer = buffers >> i & 1;
      call->factors[i - 2].value = factor->value;
      call->factors[i - 2].type = is_buffer ? TYPE_NONE : factor->type;
      if (is_buffer) describe_operand(call, role, factor->type, 0, false);
    } else if (product->tensors[role] && !(i < 2 && product->coded[i])) {
      const TensorView *view = product->tensors[role];
      describe_operand(call, role, view->type, view->flags, transposed >> i & 1);
    }
  }
  return STATUS_OK;
}

static Status read_description(CustomCall *call, const XlaFrame *frame) {
  const XlaAttributes *attributes = &frame->attributes;
  const bool is_string = attributes->count == 1 && attributes->kinds[0] == XLA_ATTRIBUTE_STRING;
  const XlaString *text = is_string ? attributes->values[0] : NULL;
  if (!text || text->length != sizeof *call || memcmp(text->data, embedded_hash, sizeof call->build) != 0)
    return fail(STATUS_VALUE_ERROR, "this program was lowered with another build of cgemm: trace it again");
  memcpy(call, text->data, sizeof *call);
  if (frame->operands.count == count_buffers(call) &&
      frame->results.count == MAXIMUM(call->reduction.result_count, 1))
    return STATUS_OK;
  return fail(STATUS_VALUE_ERROR, "the custom call has other buffers than it was described with");
}

static Status read_buffer(Array *array, const XlaBuffer *buffer, ElementType type, int device) {
  if (buffer->rank > TENSOR_MOST_AXES)
    return fail(STATUS_VALUE_ERROR, "an array has more than %d axes", TENSOR_MOST_AXES);
  memset(array, 0, offsetof(Array, view.sizes));
  array->name = "an operand", array->device = device;
  TensorView *view = &array->view;
  view->data = buffer->data, view->type = type, view->rank = (int)buffer->rank;
  for (int axis = 0; axis < view->rank; axis++) view->sizes[axis] = buffer->sizes[axis];
  int64_t bytes = 0;
  return tensor_make_compact(view, &bytes)
             ? STATUS_OK
             : fail(STATUS_VALUE_ERROR, "an array has more bytes than any memory");
}

static void add_factor(Job *job, Factor *factor, Array *array) {
  const TensorView *view = &array->view;
  if (array->device == ON_HOST) {
    *factor = (Factor){.value = scalar_load(view->data, view->type, 0, view->type), .type = view->type};
  } else {
    factor->on_gpu = array;
    job_add(job, ROLES, array);
  }
}

static Status add_buffers(Job *job, Array arrays[], const CustomCall *call, const XlaFrame *frame,
                          int device) {
  Factor *next_factor = call->factors[0].type == TYPE_NONE ? &job->alpha : &job->beta;
  for (int i = 0; i < call->operand_count; i++) {
    TensorView *view = &arrays[i].view;
    TRY(read_buffer(&arrays[i], frame->operands.buffers[i], call->operands[i].type, device));
    view->flags = call->operands[i].flags;
    if (call->operands[i].is_transposed) tensor_swap_axes(view, view->rank - 2, view->rank - 1);
    if (call->operands[i].role == ROLES) {
      add_factor(job, next_factor, &arrays[i]);
      next_factor = &job->beta;
    } else {
      job_add(job, call->operands[i].role, &arrays[i]);
    }
  }
  Array *result = &arrays[frame->operands.count];
  TRY(read_buffer(result, frame->results.buffers[0], call->types.result, device));
  job_add(job, ROLE_OUT, result);
  return STATUS_OK;
}

// What the job of a call with quantised factors or groups points to.
typedef struct {
  CodedArray coded[2];
  TensorView views[2];
  Groups groups;
} Wholes;

// `arrays` is indexed as the buffers are.
static Status add_wholes(Job *job, Wholes *wholes, Array arrays[], const CustomCall *call,
                         const XlaFrame *frame, int device) {
  int next = call->operand_count;
  for (int i = 0; i < COUNT_OF(call->coded); i++) {
    const typeof(*call->coded) *coded = &call->coded[i];
    if (coded->type == TYPE_NONE) continue;
    const TensorView *parts[COUNT_OF(coded->parts)] = {0};
    for (int j = 0; j < COUNT_OF(parts); j++) {
      if (coded->parts[j] == TYPE_NONE) continue;
      Array *part = &arrays[next];
      TRY(read_buffer(part, frame->operands.buffers[next++], coded->parts[j], device));
      part->is_whole = true, parts[j] = &part->view;
      job_add(job, ROLES, part);
    }
    CodedArray *array = &wholes->coded[i];
    *array = (CodedArray){coded->format, {coded->block[0], coded->block[1]},
                          parts[0],      parts[1],
                          parts[2],      parts[3],
                          coded->rank,   .type = coded->type};
    memcpy(array->axes, coded->axes, sizeof array->axes);
    TRY(coded_check(array));
    coded_view(&wholes->views[i], array, i);
    job->product.coded[i] = array, job->product.tensors[ROLE_A + i] = &wholes->views[i];
  }
  if (call->group_sizes == TYPE_NONE) return STATUS_OK;
  Array *sizes = &arrays[next];
  TRY(read_buffer(sizes, frame->operands.buffers[next], call->group_sizes, device));
  sizes->is_whole = true;
  job_add(job, ROLES, sizes);
  wholes->groups = (Groups){.sizes = &sizes->view, .on_gpu = device != ON_HOST};
  job->product.groups = &wholes->groups;
  return STATUS_OK;
}

static Status multiply(const XlaFrame *frame, int device, CUstream stream) {
  CustomCall call;
  TRY(read_description(&call, frame));
  Job job;
  job_start(&job);
  job.options = (RunOptions){.where = device == ON_HOST ? RUN_ON_CPU : device,
                             .kernel = call.kernel[0] ? call.kernel : NULL,
                             .memory_limit = call.memory_limit,
                             .stream = stream};
  job.product.types = call.types, job.product.precision = call.precision;
  job.product.program = call.program.length ? &call.program : NULL;
  job.product.reduction = call.reduction.result_count ? &call.reduction : NULL;
  for (int i = 0; i < call.reduction.result_count; i++)
    call.reduction.results[i].data = frame->results.buffers[i]->data;
  job.alpha = (Factor){.value = call.factors[0].value, .type = call.factors[0].type};
  job.beta = (Factor){.value = call.factors[1].value, .type = call.factors[1].type};
  Array arrays[QUEUE_MOST_ARRAYS];
  TRY(add_buffers(&job, arrays, &call, frame, device));
  Wholes wholes;
  TRY(add_wholes(&job, &wholes, arrays, &call, frame, device));
  TRY(job_locate(&job));
  TRY(job_check(&job));
  TRY(run_open(&job));
  if (device != ON_HOST) job.queue.lender = workspace_lender(frame, stream);
  return run_close(&job, run_multiply(&job));
}

// XLA's threads flush subnormal numbers to zero, which would make this call less accurate than any other.
static Status multiply_on_cpu(const XlaFrame *frame) {
  fenv_t callers;
  (void)fegetenv(&callers);
  (void)fesetenv(FE_DFL_ENV);
  const Status status = multiply(frame, ON_HOST, NULL);
  (void)fesetenv(&callers);
  return status;
}

// XLA has made its GPU current. The ordinal that it would give is its own, and need not be the driver's.
static Status multiply_on_gpu(const XlaFrame *frame) {
  XlaGetStream request = {{.bytes = sizeof request}, frame->context, NULL};
  if (!xla_succeeded(frame, frame->functions->get_stream(&request)))
    return fail(STATUS_CUDA_ERROR, "XLA gave the custom call no stream");
  int device = 0;
  TRY(device_current(&device));
  paths_must_be_recalled = true;
  const Status status = multiply(frame, device, request.stream ? request.stream : CU_STREAM_LEGACY);
  paths_must_be_recalled = false;
  return status;
}

static XlaError *error_of(const XlaFrame *frame, Status status) {
  char message[2048];
  (void)snprintf(message, sizeof message, "cgemm: %s", status_message());
  const int code = status == STATUS_MEMORY_ERROR ? XLA_RESOURCE_EXHAUSTED
                   : status == STATUS_CUDA_ERROR ? XLA_INTERNAL
                                                 : XLA_INVALID_ARGUMENT;
  return frame->functions->create_error(&(XlaCreateError){{.bytes = sizeof(XlaCreateError)}, message, code});
}

// The call claims no traits. So XLA leaves it out of command buffers, which would replay it with workspace
// that it has given back.
static XlaError *handle(const XlaFrame *frame, Status (*execute)(const XlaFrame *frame)) {
  XlaExtension *extension = frame->head.extensions;
  if (extension && extension->type == XLA_ASKS_FOR_METADATA) {
    XlaMetadata *metadata = ((XlaMetadataRequest *)extension)->metadata;
    metadata->version = (XlaVersion){{.bytes = sizeof(XlaVersion)}, XLA_MAJOR_VERSION, XLA_MINOR_VERSION};
    metadata->traits = 0;
    return NULL;
  }
  const Status status = frame->stage == XLA_STAGE_EXECUTE ? execute(frame) : STATUS_OK;
  return status == STATUS_OK ? NULL : error_of(frame, status);
}

XlaError *custom_call_on_cpu(XlaFrame *frame) {
  return handle(frame, multiply_on_cpu);
}

XlaError *custom_call_on_gpu(XlaFrame *frame) {
  return handle(frame, multiply_on_gpu);
}
