#include "run/job.h"

// No memory has more bytes, and a longer sum would never end. Planners may round up sizes that are within it.
static const int64_t LARGEST_SIZE = (int64_t)1 << 60;

void job_start(Job *job) {
  // The rest is too large for a small call to clear. GCC would turn memset into a slow string instruction.
  explicit_bzero(job, offsetof(Job, result.sizes));
  job->options = RUN_DEFAULTS;
  job->alpha = job->beta = (Factor){.value = scalar_integer(1), .type = TYPE_BOOL};  // Which raises no kind.
  job->device = ON_HOST;
}

void job_add(Job *job, int role, Array *array) {
  job->arrays[job->array_count++] = array;
  if (role == ROLES) return;
  job->product.tensors[role] = &array->view;
  if (role == ROLE_OUT) job->out = array;
  if (role >= ROLE_ARGUMENTS) job->product.argument_count++;
}

// The default stream is also where TensorViews live, so any other says more about what the caller wants.
static CUstream choose_stream(const Job *job) {
  if (job->options.stream) return job->options.stream;
  for (int i = 0; i < job->array_count; i++)
    if (job->arrays[i]->stream && job->arrays[i]->stream != CU_STREAM_LEGACY) return job->arrays[i]->stream;
  return CU_STREAM_LEGACY;
}

Status job_locate(Job *job) {
  const Array *on_gpu = NULL, *located = NULL;
  for (int i = 0; i < job->array_count; i++) {
    const Array *array = job->arrays[i];
    if (!on_gpu && array->device != ON_HOST) on_gpu = array;
    if (!located && array->device >= 0) located = array;
    if (array->device >= 0 && array->device != located->device)
      return fail(STATUS_VALUE_ERROR, "%s is on cuda:%d, but %s is on cuda:%d", located->name,
                  located->device, array->name, array->device);
  }
  if (!on_gpu) return STATUS_OK;
  job->stream = choose_stream(job);
  const int where = job->options.where;
  if (where == RUN_ON_CPU)
    return fail(STATUS_VALUE_ERROR, "device is 'cpu', but %s is on a GPU", on_gpu->name);
  if (!located) return device_resolve(&job->device, where);
  if (where >= 0 && where != located->device)
    return fail(STATUS_VALUE_ERROR, "device is 'cuda:%d', but %s is on cuda:%d", where, located->name,
                located->device);
  job->device = located->device;
  return STATUS_OK;
}

static Status make_coefficient(Coefficient *coefficient, const Factor *factor, ElementType type) {
  if (!factor->on_gpu) {
    coefficient->value = scalar_convert(factor->value, factor->type, type);
    return STATUS_OK;
  }
  const TensorView *view = &factor->on_gpu->view;
  *coefficient = (Coefficient){.address = view->data, .type = view->type, .flags = tensor_flags(view)};
  return product_check_factor(view, factor->on_gpu->name);
}

static Status check_shapes(Job *job) {
  const Product *product = &job->product;
  TensorView *result = &job->result;
  result->type = product->types.result;
  if (product->sums) {
    result->rank = product->sums->rank;
    memcpy(result->sizes, product->sums->sizes, (size_t)result->rank * sizeof(int64_t));
  } else if (product->groups) {
    TRY(groups_shape(result, product->groups, product->a, product->b));
  } else {
    TRY(product_shape(result, product->a, product->b));
  }
  for (int i = 0; i < job->array_count; i++) {
    const TensorView *view = &job->arrays[i]->view;
    if (view == product->a || view == product->b || view == product->out || job->arrays[i]->is_whole)
      continue;
    if (!product->groups || !groups_have_rows_of(product->groups, view, result))
      TRY(product_check_addend(view, job->arrays[i]->name, result));
  }
  if (product->reduction) {
    if (product->groups && product->groups->axis == AXIS_M && product->reduction->axes != 1)
      return fail(STATUS_TYPE_ERROR,
                  "epilogue reduces along the rows, which group_sizes cuts: only axis 1 can be reduced");
    TRY(reduction_check(product->reduction, result, product->sums || product->b->rank > 1));
    TRY(reduction_result(result, &job->result_bytes, product->reduction, 0));
  }
  if (job->out && job->out->read_only) return fail(STATUS_VALUE_ERROR, "out is read-only");
  if (job->out) TRY(product_check_out(product->out, result));
  if (!tensor_make_compact(result, &job->result_bytes) || job->result_bytes > LARGEST_SIZE)
    return fail(STATUS_MEMORY_ERROR, "the result, of shape %s, has more bytes than any memory",
                tensor_shape_text(result).text);
  return STATUS_OK;
}

Status job_check(Job *job) {
  Product *product = &job->product;
  const ElementType type = product->types.epilogue;
  TRY(make_coefficient(&product->alpha, &job->alpha, type));
  if (product->c || job->beta.on_gpu) TRY(make_coefficient(&product->beta, &job->beta, type));
  TRY(check_shapes(job));
  if (product->sums && product->sums->type != product->types.sum)
    return fail(STATUS_TYPE_ERROR, "sums is %s, not %s", type_name(product->sums->type),
                type_name(product->types.sum));
  if (product->c && !product->beta.address && scalar_equals(product->beta.value, type, 0)) product->c = NULL;
  if (!product->c) product->beta = (Coefficient){0};
  if (job->result_bytes > 0 && product_depth(product) > LARGEST_SIZE)
    return fail(STATUS_VALUE_ERROR, "a has shape %s, but a sum has at most 2^60 terms",
                tensor_shape_text(product->a).text);
  return STATUS_OK;
}

// A band's Partials take a quarter of the GPU memory that the call may use.
Status job_visit(const Job *job, ProblemVisitor visit, void *context) {
  if (!job->product.reduction) return product_visit(&job->product, visit, context);
  const int64_t limit = job->options.where == RUN_ON_CPU ? INT64_MAX : job->options.memory_limit / 4;
  return product_visit_bands(&job->product, limit, visit, context);
}

bool job_reads(const Job *job, const Array *array) {
  const Product *product = &job->product;
  if (array == job->out || job->result_bytes == 0) return false;
  if (product->reduction && product->reduction->length == 0) return false;
  if (array->is_whole) return true;
  for (int role = 0; role < ROLES; role++)
    if (product->tensors[role] == &array->view)
      return !role_lies_along(role, AXIS_K) || product_depth(product) > 0;
  return array == job->alpha.on_gpu || (array == job->beta.on_gpu && product->c);
}

static bool lies_as(const TensorView *out, const TensorView *result) {
  for (int axis = 0; axis < out->rank; axis++)
    if (out->sizes[axis] > 1 && out->strides[axis] != result->strides[axis]) return false;
  return tensor_flags(out) == 0;
}

bool job_redirect_out(Job *job) {
  if (!job->out || job->result_bytes == 0) return false;
  bool needed =
      job->out->device != job->device || (job->product.reduction && !lies_as(&job->out->view, &job->result));
  for (int i = 0; !needed && i < job->array_count; i++)
    needed = job->arrays[i]->device == job->device && job_reads(job, job->arrays[i]) &&
             product_clobbers(&job->product, &job->arrays[i]->view);
  const Groups *groups = job->product.groups;  // Sizes on the host are read while groups are written.
  if (groups && job->device == ON_HOST) needed |= product_clobbers(&job->product, groups->sizes);
  if (needed) job->product.out = &job->result;
  return needed;
}
