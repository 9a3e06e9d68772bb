// The types of a call, which its epilogue both needs and changes.
#include "python/call.h"

#include "python/epilogue.h"

static Kind factor_kind(const Factor *factor) {
  return type_kind(factor->on_gpu ? factor->on_gpu->view.type : factor->type);
}

static GivenTypes given_types(const Call *call) {
  GivenTypes given = {.a = call->a->view.type,
                      .b = call->b->view.type,
                      .c = TYPE_NONE,
                      .out = call->out ? call->out->view.type : TYPE_NONE,
                      .out_dtype = call->options.out_dtype,
                      .scalars = factor_kind(&call->alpha),
                      .has_program = call->arguments.epilogue != NULL,
                      .value = TYPE_NONE};
  if (!call->c) return given;
  given.scalars = kind_higher(given.scalars, factor_kind(&call->beta));
  // As in NumPy, a Python number has a kind but no width.
  if (operand_is_number(call->c))
    given.scalars = kind_higher(given.scalars, type_kind(call->c->view.type));
  else
    given.c = call->c->view.type;
  return given;
}

Status call_choose_types(Call *call) {
  GivenTypes given = given_types(call);
  ProductTypes *types = &call->product.types;
  *types = types_choose(&given);
  for (int pass = 0; given.has_program && pass < 2; pass++) {
    TRY(epilogue_trace(&call->program, &given.value, call->arguments.epilogue, &call->product));
    call->product.program = &call->program;
    const ProductTypes traced = *types, next = types_choose(&given);
    types->result = next.result;
    if (pass > 0 || (next.epilogue == traced.epilogue && next.floats == traced.floats)) break;
    *types = next;
  }
  return types_check(&given);
}
