// What each operation of an epilogue program computes. NumPy is the specification. Host and GPU.
#pragma once
#include "core/complex_functions.h"
#include "core/convert.h"
#include "core/single_functions.h"

// Sets of operand types, one bit for each ElementType.
#define ON_BOOLS (1 << TYPE_BOOL)
#define ON_INTEGERS (1 << TYPE_INT64 | 1 << TYPE_UINT64)
#define ON_REALS (1 << TYPE_FLOAT32 | 1 << TYPE_FLOAT64)
#define ON_COMPLEX (1 << TYPE_COMPLEX64 | 1 << TYPE_COMPLEX128)
#define ON_BITS (ON_BOOLS | ON_INTEGERS)
#define ON_FLOATS (ON_REALS | ON_COMPLEX)
#define ON_NUMBERS (ON_INTEGERS | ON_FLOATS)
#define ON_ALL (ON_BOOLS | ON_NUMBERS)

// X(name, operand count, operand types) for everything that operation_apply computes.
#define FOR_EACH_OPERATION(X)                \
  X(CONVERT, 1, ON_ALL)                      \
  X(WHERE, 3, ON_ALL)                        \
  X(ADD, 2, ON_NUMBERS)                      \
  X(SUBTRACT, 2, ON_NUMBERS)                 \
  X(MULTIPLY, 2, ON_NUMBERS)                 \
  X(DIVIDE, 2, ON_FLOATS)                    \
  X(POWER_BY_NUMBER, 2, ON_REALS)            \
  X(FLOOR_DIVIDE, 2, ON_INTEGERS | ON_REALS) \
  X(REMAINDER, 2, ON_INTEGERS | ON_REALS)    \
  X(POWER, 2, ON_NUMBERS)                    \
  X(NEGATIVE, 1, ON_NUMBERS)                 \
  X(ABSOLUTE, 1, ON_NUMBERS)                 \
  X(SIGN, 1, ON_NUMBERS)                     \
  X(MINIMUM, 2, ON_ALL)                      \
  X(MAXIMUM, 2, ON_ALL)                      \
  X(EQUAL, 2, ON_ALL)                        \
  X(LESS, 2, ON_ALL)                         \
  X(LESS_EQUAL, 2, ON_ALL)                   \
  X(BITWISE_AND, 2, ON_BITS)                 \
  X(BITWISE_OR, 2, ON_BITS)                  \
  X(BITWISE_XOR, 2, ON_BITS)                 \
  X(INVERT, 1, ON_BITS)                      \
  X(LEFT_SHIFT, 2, ON_INTEGERS)              \
  X(RIGHT_SHIFT, 2, ON_INTEGERS)             \
  X(RINT, 1, ON_FLOATS)                      \
  X(FLOOR, 1, ON_REALS)                      \
  X(CEIL, 1, ON_REALS)                       \
  X(TRUNC, 1, ON_REALS)                      \
  X(SQRT, 1, ON_FLOATS)                      \
  X(EXP, 1, ON_FLOATS)                       \
  X(EXPM1, 1, ON_FLOATS)                     \
  X(LOG, 1, ON_FLOATS)                       \
  X(LOG1P, 1, ON_FLOATS)                     \
  X(LOG2, 1, ON_REALS)                       \
  X(LOG10, 1, ON_REALS)                      \
  X(TANH, 1, ON_FLOATS)                      \
  X(SIN, 1, ON_FLOATS)                       \
  X(COS, 1, ON_FLOATS)                       \
  X(ARCTAN2, 2, ON_REALS)                    \
  X(ERF, 1, ON_REALS)                        \
  X(SIGMOID, 1, ON_REALS)                    \
  X(SHORT_SIGMOID, 1, 1 << TYPE_FLOAT32)     \
  X(SHORT_NORMAL_CDF, 1, 1 << TYPE_FLOAT32)  \
  X(NORMAL_CDF, 1, ON_REALS)                 \
  X(CONJUGATE, 1, ON_COMPLEX)                \
  X(IMAGINARY, 1, ON_COMPLEX)

#define OPERATION_ENUMERATOR(name, operand_count, operand_types) OPERATION_##name,
typedef enum {
  // Inputs, which whoever runs the program supplies.
  OPERATION_SUM,       // alpha * (a @ b) + beta * c.
  OPERATION_CONSTANT,  // Program.constants[operands[0]].
  OPERATION_ARGUMENT,  // Epilogue.arguments[operands[0]] at this element, in the instruction's type.
  FOR_EACH_OPERATION(OPERATION_ENUMERATOR) OPERATION_COUNT,
  OPERATION_RESIDUE  // Only in programs that the GPU's planner writes.
} Operation;

// The type of an operation's value. OPERATION_CONVERT alone may have any.
INLINE ElementType operation_type(int operation, ElementType operand_type) {
  if (operation >= OPERATION_EQUAL && operation <= OPERATION_LESS_EQUAL) return TYPE_BOOL;
  if (operation == OPERATION_ABSOLUTE || operation == OPERATION_IMAGINARY)
    return TYPE_REAL_PART(operand_type);
  return operand_type;
}

INLINE bool integer_less(int64_t x, int64_t y, ElementType type) {
  return type == TYPE_UINT64 ? (uint64_t)x < (uint64_t)y : x < y;
}

// Rounds down. Division by zero gives 0.
INLINE int64_t integer_floor_divide(int64_t x, int64_t y, ElementType type) {
  if (y == 0) return 0;
  if (type == TYPE_UINT64) return (int64_t)((uint64_t)x / (uint64_t)y);
  if (y == -1) return (int64_t)(0 - (uint64_t)x);  // The lowest integer would trap.
  return x / y - (x % y != 0 && (x < 0) != (y < 0));
}

// A negative exponent, which NumPy refuses, gives the power rounded towards zero.
INLINE int64_t integer_power(int64_t x, int64_t y, ElementType type) {
  if (integer_less(y, 0, type) && x != 1 && x != -1) return 0;
  uint64_t power = 1;
  for (uint64_t base = (uint64_t)x, exponent = (uint64_t)y; exponent != 0; exponent >>= 1, base *= base)
    if (exponent & 1) power *= base;
  return (int64_t)power;
}

// Montgomery's reduction, in two multiplications: x / -2^32 modulo `modulus`, given its inverse modulo 2^32.
// The addend stands for 2^23 times the modulus, which must be at least |x|.
INLINE uint32_t integer_residue(uint32_t x, uint32_t inverse, uint32_t modulus) {
  return (uint32_t)((uint64_t)(x * inverse + (1 << 23)) * modulus >> 32);
}

INLINE int64_t integer_apply(int operation, ElementType type, int64_t x, int64_t y) {
  const bool negative = integer_less(x, 0, type), shifted_out = (uint64_t)y > 63;
  switch (operation) {
    case OPERATION_FLOOR_DIVIDE: return integer_floor_divide(x, y, type);
    case OPERATION_REMAINDER:
      return y == 0 ? 0 : (int64_t)((uint64_t)x - (uint64_t)integer_floor_divide(x, y, type) * (uint64_t)y);
    case OPERATION_POWER: return integer_power(x, y, type);
    case OPERATION_ABSOLUTE: return negative ? (int64_t)(0 - (uint64_t)x) : x;
    case OPERATION_SIGN: return negative ? -1 : x != 0;
    case OPERATION_MINIMUM: return integer_less(x, y, type) ? x : y;
    case OPERATION_MAXIMUM: return integer_less(x, y, type) ? y : x;
    case OPERATION_BITWISE_AND: return x & y;
    case OPERATION_BITWISE_OR: return x | y;
    case OPERATION_BITWISE_XOR: return x ^ y;
    case OPERATION_INVERT: return type == TYPE_BOOL ? x ^ 1 : ~x;
    case OPERATION_LEFT_SHIFT: return shifted_out ? 0 : (int64_t)((uint64_t)x << y);
    case OPERATION_RIGHT_SHIFT:
      if (shifted_out) return negative ? -1 : 0;
      return type == TYPE_UINT64 ? (int64_t)((uint64_t)x >> y) : x >> y;
    default: return 0;
  }
}

// The rare exponents, apart: a kernel would otherwise hold a copy of pow for each element of its fragment.
OUT_OF_LINE double double_power_by_number(double x, double y) {
  return y == 0.5 ? sqrt(x) : pow(x, y);
}

OUT_OF_LINE float single_power_by_number(float x, float y) {
  return y == 3 ? x * x * x : y == 0.5f ? single_sqrt(x) : powf(x, y);
}

// Far out, erfc magnifies the rounding of its argument, so what that lost is put back to first order.
INLINE double double_normal_cdf(double x) {
  const double root_of_half = 0x1.6a09e667f3bcdp-1, z = -x * root_of_half;
  const double lost = fma(-x, root_of_half, -z) + x * 0x1.bdd3413b26456p-55, tail = erfc(z) / 2;
  return z > 0.5 && z < 28 ? tail - tail * (2 * z * lost) : tail;
}

INLINE double double_apply(int operation, double x, double y) {
  switch (operation) {
    case OPERATION_DIVIDE: return x / y;
    case OPERATION_FLOOR_DIVIDE: {
      // From the exact remainder, since x / y may round up to a whole number.
      const double remainder = fmod(x, y);
      const double quotient = rint((x - remainder) / y) - (remainder != 0 && (remainder < 0) != (y < 0));
      return y == 0 ? x / y : copysign(quotient, x / y);
    }
    case OPERATION_REMAINDER: {
      const double remainder = fmod(x, y);
      return copysign(remainder != 0 && (remainder < 0) != (y < 0) ? remainder + y : remainder, y);
    }
    case OPERATION_POWER: return pow(x, y);
    // NumPy's shortcuts for a scalar exponent. They are taken here, since numbers are read at each call.
    case OPERATION_POWER_BY_NUMBER: return y == 2 ? x * x : double_power_by_number(x, y);
    case OPERATION_ABSOLUTE: return fabs(x);
    case OPERATION_SIGN: return x > 0 ? 1 : x < 0 ? -1 : fabs(x);
    case OPERATION_MINIMUM: return ((x < y) | (x != x)) ? x : y;
    case OPERATION_MAXIMUM: return ((x > y) | (x != x)) ? x : y;
    case OPERATION_RINT: return rint(x);
    case OPERATION_FLOOR: return floor(x);
    case OPERATION_CEIL: return ceil(x);
    case OPERATION_TRUNC: return trunc(x);
    case OPERATION_SQRT: return sqrt(x);
    case OPERATION_EXP: return exp(x);
    case OPERATION_EXPM1: return expm1(x);
    case OPERATION_LOG: return log(x);
    case OPERATION_LOG1P: return log1p(x);
    case OPERATION_LOG2: return log2(x);
    case OPERATION_LOG10: return log10(x);
    case OPERATION_TANH: return tanh(x);
    case OPERATION_SIN: return sin(x);
    case OPERATION_COS: return cos(x);
    case OPERATION_ARCTAN2: return atan2(x, y);
    case OPERATION_ERF: return erf(x);
    case OPERATION_SIGMOID: {
      const double decay = exp(-fabs(x));
      return (x < 0 ? decay : 1) / (1 + decay);
    }
    case OPERATION_NORMAL_CDF: return double_normal_cdf(x);
    default: return 0;
  }
}

INLINE float single_apply(int operation, float x, float y) {
  switch (operation) {
    case OPERATION_DIVIDE: return x / y;
    case OPERATION_POWER: return powf(x, y);
    case OPERATION_POWER_BY_NUMBER: return y == 2 ? x * x : single_power_by_number(x, y);
    case OPERATION_ABSOLUTE: return fabsf(x);
    case OPERATION_SIGN: return x > 0 ? 1 : x < 0 ? -1 : fabsf(x);
    case OPERATION_MINIMUM: return single_minimum(x, y);
    case OPERATION_MAXIMUM: return single_maximum(x, y);
    case OPERATION_RINT: return rintf(x);
    case OPERATION_FLOOR: return floorf(x);
    case OPERATION_CEIL: return ceilf(x);
    case OPERATION_TRUNC: return truncf(x);
    case OPERATION_SQRT: return single_sqrt(x);
    case OPERATION_EXP: return single_exp(x);
    case OPERATION_EXPM1: return single_expm1(x);
    case OPERATION_LOG: return single_log(x);
    case OPERATION_LOG1P: return single_log1p(x);
    case OPERATION_LOG2: return log2f(x);
    case OPERATION_LOG10: return log10f(x);
    case OPERATION_TANH: return single_tanh(x);
    case OPERATION_SIN: return single_sin(x);
    case OPERATION_COS: return single_cos(x);
    case OPERATION_ARCTAN2: return atan2f(x, y);
    case OPERATION_ERF: return erff(x);
    case OPERATION_SIGMOID: return single_sigmoid(x);
    case OPERATION_SHORT_SIGMOID: return short_sigmoid(x);
    case OPERATION_SHORT_NORMAL_CDF: return short_normal_cdf(x);
    case OPERATION_NORMAL_CDF: return single_normal_cdf(x);
    case OPERATION_FLOOR_DIVIDE: return (float)double_apply(OPERATION_FLOOR_DIVIDE, x, y);
    case OPERATION_REMAINDER: return (float)double_apply(OPERATION_REMAINDER, x, y);
    default: return 0;
  }
}

// x < y, or x <= y. Complex numbers are ordered by their real parts first. NaN in any part gives false.
INLINE bool scalar_precedes(Scalar x, Scalar y, ElementType type, bool or_equal) {
  if (TYPE_IS_INTEGER(type))
    return or_equal ? !integer_less(y.integer, x.integer, type) : integer_less(x.integer, y.integer, type);
  if (type == TYPE_FLOAT32) return or_equal ? x.real32 <= y.real32 : x.real32 < y.real32;
  if (type == TYPE_FLOAT64) return or_equal ? x.real64 <= y.real64 : x.real64 < y.real64;
  x = scalar_convert(x, type, TYPE_COMPLEX128), y = scalar_convert(y, type, TYPE_COMPLEX128);
  if (x.real64 == y.real64) return or_equal ? x.imaginary64 <= y.imaginary64 : x.imaginary64 < y.imaginary64;
  return x.real64 < y.real64 && x.imaginary64 == x.imaginary64 && y.imaginary64 == y.imaginary64;
}

INLINE bool scalar_same(Scalar x, Scalar y, ElementType type) {
  if (TYPE_IS_INTEGER(type)) return x.integer == y.integer;
  if (TYPE_IS_DOUBLE(type))
    return (x.real64 == y.real64) & (!TYPE_IS_COMPLEX(type) || x.imaginary64 == y.imaginary64);
  return (x.real32 == y.real32) & (!TYPE_IS_COMPLEX(type) || x.imaginary32 == y.imaginary32);
}

INLINE Scalar complex_apply(int operation, Scalar x, Scalar y) {
  const bool x_is_nan = !scalar_same(x, x, TYPE_COMPLEX128);
  switch (operation) {
    case OPERATION_DIVIDE: return complex_divide(x, y);
    case OPERATION_POWER: return complex_power(x, y);
    case OPERATION_ABSOLUTE: return scalar_double(complex_magnitude(x), 0);
    case OPERATION_SIGN: return complex_sign(x);
    case OPERATION_MINIMUM: return x_is_nan || scalar_precedes(x, y, TYPE_COMPLEX128, true) ? x : y;
    case OPERATION_MAXIMUM: return x_is_nan || scalar_precedes(y, x, TYPE_COMPLEX128, true) ? x : y;
    case OPERATION_RINT: return scalar_double(rint(x.real64), rint(x.imaginary64));
    case OPERATION_SQRT: return complex_sqrt(x);
    case OPERATION_EXP: return complex_exp(x);
    case OPERATION_EXPM1: return complex_expm1(x);
    case OPERATION_LOG: return complex_log(x);
    case OPERATION_LOG1P: return complex_log1p(x);
    case OPERATION_TANH: return complex_tanh(x);
    case OPERATION_SIN: return complex_sin(x);
    case OPERATION_COS: return complex_cos(x);
    default: return scalar_zero();
  }
}

// One instruction. With constant operation and types, all but its own arithmetic folds away.
// OPERATION_WHERE is x ? y : z.
INLINE Scalar operation_apply(int operation, ElementType type, ElementType operand_type, Scalar x, Scalar y,
                              Scalar z) {
  switch (operation) {
    case OPERATION_CONVERT: return scalar_convert(x, operand_type, type);
    case OPERATION_WHERE: return x.integer ? y : z;
    case OPERATION_RESIDUE:
      return scalar_integer(integer_residue((uint32_t)x.integer, (uint32_t)y.integer, (uint32_t)z.integer));
    case OPERATION_ADD: return scalar_add(x, y, type);
    case OPERATION_SUBTRACT: return scalar_add(x, scalar_negate(y, type), type);
    case OPERATION_MULTIPLY: return scalar_multiply(x, y, type);
    case OPERATION_NEGATIVE: return scalar_negate(x, type);
    case OPERATION_CONJUGATE: return scalar_conjugate(x, type);
    case OPERATION_IMAGINARY:
      return type == TYPE_FLOAT32 ? scalar_single(x.imaginary32, 0) : scalar_double(x.imaginary64, 0);
    case OPERATION_EQUAL: return scalar_integer(scalar_same(x, y, operand_type));
    case OPERATION_LESS: return scalar_integer(scalar_precedes(x, y, operand_type, false));
    case OPERATION_LESS_EQUAL: return scalar_integer(scalar_precedes(x, y, operand_type, true));
    default: break;
  }
  if (TYPE_IS_INTEGER(operand_type))
    return scalar_integer(integer_apply(operation, type, x.integer, y.integer));
  if (operand_type == TYPE_FLOAT32) return scalar_single(single_apply(operation, x.real32, y.real32), 0);
  if (operand_type == TYPE_FLOAT64) return scalar_double(double_apply(operation, x.real64, y.real64), 0);
  if (operand_type == TYPE_COMPLEX64 && operation == OPERATION_ABSOLUTE)
    return scalar_single(hypotf(x.real32, x.imaginary32), 0);
  const Scalar wide = complex_apply(operation, scalar_convert(x, operand_type, TYPE_COMPLEX128),
                                    scalar_convert(y, operand_type, TYPE_COMPLEX128));
  return scalar_convert(wide, TYPE_COMPLEX128, type);
}
