#include "core/promotion.h"

Kind type_kind(ElementType type) {
  if (TYPE_IS_INTEGER(type)) return type == TYPE_BOOL ? KIND_BOOL : KIND_INTEGER;
  return TYPE_IS_COMPLEX(type) ? KIND_COMPLEX : KIND_FLOAT;
}

static ElementType float_type(bool is_double, bool is_complex) {
  if (is_complex) return is_double ? TYPE_COMPLEX128 : TYPE_COMPLEX64;
  return is_double ? TYPE_FLOAT64 : TYPE_FLOAT32;
}

// The bytes of the narrowest real float that NumPy lets stand for the type.
static int float_bytes(ElementType type) {
  return TYPE_IS_INTEGER(type) ? MINIMUM(2 * TYPE_BYTES(type), 8) : TYPE_BYTES(TYPE_REAL_PART(type));
}

bool type_needs_double(ElementType type) {
  return type != TYPE_NONE && float_bytes(type) == 8;
}

// NumPy's promotion of two types, neither of them a float8.
static ElementType promote(ElementType x, ElementType y) {
  const ElementType low = MINIMUM(x, y), high = MAXIMUM(x, y);
  if (low == high || low == TYPE_BOOL) return high;
  if (TYPE_IS_INTEGER(high)) {
    if (!TYPE_IS_UNSIGNED(high) || TYPE_IS_UNSIGNED(low)) return high;
    return high == TYPE_UINT64 ? TYPE_FLOAT64 : high + 1;  // The signed type of twice the width.
  }
  const int bytes = MAXIMUM(float_bytes(low), float_bytes(high));
  return bytes == 2 && TYPE_IS_INTEGER(low) ? high : float_type(bytes == 8, TYPE_IS_COMPLEX(high));
}

static ElementType promote_operands(ElementType a, ElementType b, ElementType c) {
  if (TYPE_IS_FLOAT8(a) && TYPE_IS_FLOAT8(b)) a = b = TYPE_FLOAT32;
  if (a == b && c == TYPE_NONE) return a;
  ElementType types[] = {a, b, c == TYPE_NONE ? TYPE_BOOL : c}, result = TYPE_BOOL;
  const bool has_bfloat16 = a == TYPE_BFLOAT16 || b == TYPE_BFLOAT16 || c == TYPE_BFLOAT16;
  for (int i = 0; i < COUNT_OF(types); i++) {
    if (TYPE_IS_FLOAT8(types[i])) types[i] = has_bfloat16 ? TYPE_BFLOAT16 : TYPE_FLOAT16;
    result = MAXIMUM(result, types[i]);
  }
  // From the highest kind, as numpy.result_type does: int8, uint8 and float16 give float16.
  for (int i = 0; i < COUNT_OF(types); i++) result = promote(result, types[i]);
  return result;
}

static ElementType raise_kind(ElementType type, Kind kind) {
  if (kind <= type_kind(type)) return type;
  if (kind == KIND_INTEGER) return TYPE_INT64;
  return float_type(TYPE_IS_INTEGER(type) || TYPE_IS_DOUBLE(type), kind == KIND_COMPLEX);
}

// The result's type when the caller asks for none.
static ElementType default_result(const GivenTypes *given, ElementType linear) {
  if (given->integer != TYPE_NONE) return given->integer;
  if (given->value == TYPE_BOOL) return TYPE_BOOL;
  return TYPE_IS_INTEGER(given->value) ? linear : raise_kind(linear, type_kind(given->value));
}

ProductTypes types_choose(const GivenTypes *given) {
  const ElementType a = given->a, b = given->b, c = given->c;
  const ElementType operands = promote_operands(a, b, TYPE_NONE);
  const ElementType promoted = c == TYPE_NONE ? operands : promote_operands(a, b, c);
  const ElementType asked = given->out_dtype != TYPE_NONE ? given->out_dtype : given->out;
  const ElementType linear = raise_kind(promoted, given->scalars);
  const ElementType result = asked != TYPE_NONE ? asked : default_result(given, linear);
  const Kind addends = kind_higher(given->scalars, c == TYPE_NONE ? KIND_BOOL : type_kind(c));
  const bool integer_result =
      type_kind(result) == KIND_INTEGER && (asked != TYPE_NONE || TYPE_IS_INTEGER(linear));
  const bool double_addends = given->double_scalars || type_needs_double(c);

  // A signed type beside uint64 promotes to float64, and is summed so unless an integer is asked for.
  if (!TYPE_IS_INTEGER(a) || !TYPE_IS_INTEGER(b) || (!TYPE_IS_INTEGER(operands) && !integer_result)) {
    const bool double_sum = TYPE_IS_DOUBLE(operands) || TYPE_IS_DOUBLE(result);
    const bool double_epilogue = double_sum || double_addends;
    return (ProductTypes){
        .sum = float_type(double_sum, TYPE_IS_COMPLEX(operands)),
        .epilogue = float_type(double_epilogue, TYPE_IS_COMPLEX(operands) || addends == KIND_COMPLEX),
        .floats = float_type(double_epilogue, false),
        .linear = linear,
        .result = result};
  }

  const bool narrow_result =
      integer_result ? TYPE_BYTES(result) <= 2 : type_kind(result) == KIND_FLOAT && result != TYPE_FLOAT64;
  const bool is_double =
      TYPE_BYTES(a) > 1 || TYPE_BYTES(b) > 1 || !narrow_result || double_addends || given->has_doubles;
  const bool meets_float = addends >= KIND_FLOAT || (!integer_result && !TYPE_IS_INTEGER(promoted)) ||
                           (!given->has_program && !TYPE_IS_INTEGER(result));
  const bool is_unsigned = (integer_result && asked != TYPE_NONE ? asked : promoted) == TYPE_UINT64;
  const ElementType integers = is_unsigned ? TYPE_UINT64 : TYPE_INT64;
  return (ProductTypes){.sum = operands == TYPE_UINT32 || operands == TYPE_UINT64 ? TYPE_UINT64 : TYPE_INT64,
                        .epilogue = meets_float ? float_type(is_double, addends == KIND_COMPLEX) : integers,
                        .floats = float_type(is_double, false),
                        .linear = linear,
                        .result = result};
}

Status types_check(const GivenTypes *given) {
  const ElementType out = given->out, out_dtype = given->out_dtype;
  if (out == TYPE_NONE && out_dtype == TYPE_NONE) return STATUS_OK;
  if (out != TYPE_NONE && out_dtype != TYPE_NONE && out != out_dtype)
    return fail(STATUS_VALUE_ERROR, "out is %s, but out_dtype is %s", type_name(out), type_name(out_dtype));
  const ElementType natural =
      default_result(given, raise_kind(promote_operands(given->a, given->b, given->c), given->scalars));
  // A program such as abs may leave a lower kind than it was given.
  const Kind kind =
      given->has_program ? MINIMUM(type_kind(natural), type_kind(given->value)) : type_kind(natural);
  const ElementType asked = out_dtype != TYPE_NONE ? out_dtype : out;
  if (kind == KIND_COMPLEX && !TYPE_IS_COMPLEX(asked))
    return fail(STATUS_TYPE_ERROR, "%s is %s, which would drop the imaginary part of a %s result",
                out_dtype != TYPE_NONE ? "out_dtype" : "out", type_name(asked), type_name(natural));
  if (out_dtype == TYPE_NONE && type_kind(out) < kind)
    return fail(STATUS_TYPE_ERROR, "out is %s, but the result is %s; pass out_dtype=\"%s\" too to convert it",
                type_name(out), type_name(natural), type_name(out));
  return STATUS_OK;
}
