// A call's Reduction, from the Ending that cgemm/_epilogue/ending.py describes.
#include "python/call.h"

// A Result of the Ending, but for its axis.
typedef struct {
  int fold, position;
  long long chosen;
  int gives, type, takes_out_dtype, keeps_axes;
} TracedResult;

static PyObject *results_of(const Call *call) {
  return PyTuple_GET_ITEM(call->ending, 0);
}

static Status read_result(TracedResult *result, const Call *call, int index) {
  PyObject *axis = NULL;
  TRY_PYTHON(PyArg_ParseTuple(PyTuple_GET_ITEM(results_of(call), index), "iiLiippO", &result->fold,
                              &result->position, &result->chosen, &result->gives, &result->type,
                              &result->takes_out_dtype, &result->keeps_axes, &axis));
  if (index >= MOST_REDUCED || result->position >= call->program.length)
    return fail(STATUS_VALUE_ERROR, "reduction %d of the traced epilogue is malformed", index);
  return STATUS_OK;
}

// Results that fold the same values in the same way, as max and argmax do, share a reducer.
static Status find_reducer(Reducer *wanted, Reduction *reduction) {
  const Reducer *end = reduction->reducers + reduction->reducer_count;
  for (const Reducer *known = reduction->reducers; known < end; wanted->offset += known++->width)
    if (known->fold == wanted->fold && known->position == wanted->position && known->width == wanted->width)
      return STATUS_OK;
  if (reduction->reducer_count == MOST_REDUCERS)
    return fail(STATUS_VALUE_ERROR, "epilogue has more than %d reductions", MOST_REDUCERS);
  reduction->reducers[reduction->reducer_count++] = *wanted;
  return STATUS_OK;
}

Status call_read_reduction(Call *call, GivenTypes *given) {
  Reduction *reduction = &call->reduction;
  reduction->reducer_count = 0, reduction->result_count = (int)PyTuple_GET_SIZE(results_of(call));
  bool has_values = false;
  for (int i = 0; i < reduction->result_count; i++) {
    TracedResult traced;
    TRY(read_result(&traced, call, i));
    const ElementType type = call->program.instructions[traced.position].type;
    Reducer reducer = {traced.fold, type, traced.position, TYPE_IS_COMPLEX(type) ? 2 : traced.chosen, 0};
    TRY(find_reducer(&reducer, reduction));
    reduction->results[i] = (Reduced){.reducer = reducer, .gives = traced.gives, .type = traced.type};
    reduction->keeps_axes[i] = traced.keeps_axes;
    has_values |= traced.takes_out_dtype;
  }
  // Any float in the program, reduced or not, makes integer sums meet floats as a float result does.
  for (int i = 0; i < call->program.length; i++)
    given->value = MAXIMUM(given->value, call->program.instructions[i].type);
  if (!has_values) given->out = TYPE_NONE;  // An array of indices says nothing about the sums.
  return STATUS_OK;
}

static Status type_result(Reduced *result, bool takes_out_dtype, const Call *call, const GivenTypes *given) {
  if (takes_out_dtype) {
    GivenTypes own = *given;
    own.value = result->type;
    TRY(types_check(&own));
    if (given->out != TYPE_NONE) result->type = given->out;
    if (given->out_dtype != TYPE_NONE) result->type = given->out_dtype;
  }
  const Operand *out = call->roles[ROLE_OUT];
  if (out && out->view.type != result->type)
    return fail(STATUS_TYPE_ERROR, "out is %s, but this reduction always gives %s", type_name(out->view.type),
                type_name(result->type));
  return STATUS_OK;
}

Status call_type_reduction(Call *call, const GivenTypes *given) {
  if (call->roles[ROLE_OUT] && PyTuple_Check(PyTuple_GET_ITEM(call->ending, 1)))
    return fail(STATUS_TYPE_ERROR, "out takes a single result, but epilogue returns a tuple");
  Reduction *reduction = call->job.product.reduction = &call->reduction;
  for (int i = 0; i < reduction->result_count; i++) {
    TracedResult traced;
    TRY(read_result(&traced, call, i));
    TRY(type_result(&reduction->results[i], traced.takes_out_dtype, call, given));
  }
  call->job.product.types.result = reduction->results[0].type;
  return STATUS_OK;
}

Status call_place_reduction(Call *call) {
  const Product *product = &call->job.product;
  TensorView shape;
  if (product->groups)
    TRY(groups_shape(&shape, product->groups, product->a, product->b));
  else if (!product->sums)
    TRY(product_shape(&shape, product->a, product->b));
  const int rank = product->sums ? product->sums->rank : shape.rank;
  const int matrix_axes = product->sums ? 2 : (product->a->rank > 1) + (product->b->rank > 1);
  OWNED PyObject *found = PyObject_CallMethod(call->ending, "axes", "ii", rank, matrix_axes);
  TRY_PYTHON(found);
  int64_t axes[2];
  int count = 0;
  TRY(read_integers(axes, &count, COUNT_OF(axes), found));
  call->reduction.axes = 0;
  for (int i = 0; i < count; i++) call->reduction.axes |= axes[i] == -1 ? 1 : 2;
  return STATUS_OK;
}
