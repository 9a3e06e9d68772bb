// The types of a call, which its epilogue both needs and changes.
#include "python/call.h"

#include <float.h>

#include "python/epilogue.h"

#include "core/convert.h"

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

Status call_choose_types(Call *call) {
  GivenTypes given = given_types(call);
  ProductTypes *types = &call->job.product.types;
  *types = types_choose(&given);
  for (int pass = 0; given.has_program && pass < 2; pass++) {
    TRY(epilogue_trace(&call->program, &given, &call->arguments, &call->job.product));
    call->job.product.program = &call->program;
    const ProductTypes traced = *types, next = types_choose(&given);
    types->result = next.result;
    if (pass > 0 || epilogue_traces_alike(&next, &traced)) break;
    *types = next;
  }
  return types_check(&given);
}
