// Convert: between any two element types, and between a value and its stored bits. Host and GPU.
#pragma once
#include "core/copy.h"
#include "core/narrow_float.h"
#include "core/scalar.h"

// The low bits of `value`, extended by the sign of `type`.
INLINE int64_t integer_wrap(uint64_t value, ElementType type) {
  switch (type) {
    case TYPE_BOOL: return value != 0;
    case TYPE_INT8: return (int8_t)value;
    case TYPE_UINT8: return (uint8_t)value;
    case TYPE_INT16: return (int16_t)value;
    case TYPE_UINT16: return (uint16_t)value;
    case TYPE_INT32: return (int32_t)value;
    case TYPE_UINT32: return (uint32_t)value;
    default: return (int64_t)value;
  }
}

// Rounds a real number to nearest even and clamps it to the integer type `to`. NaN gives 0.
INLINE int64_t integer_saturate(Scalar x, ElementType from, ElementType to) {
  const uint64_t highest = ~0ull >> (64 - 8 * TYPE_BYTES(to) + !TYPE_IS_UNSIGNED(to));
  const int64_t lowest = TYPE_IS_UNSIGNED(to) ? 0 : (int64_t)~highest;
  // Requantising stays in float32, where GPUs are fastest.
  if (!TYPE_IS_DOUBLE(from) && TYPE_BYTES(to) <= 2)
    return x.real32 != x.real32 ? 0
                                : (int32_t)rintf(MINIMUM(MAXIMUM(x.real32, (float)lowest), (float)highest));
  const double value = rint(TYPE_IS_DOUBLE(from) ? x.real64 : (double)x.real32);
  if (value != value) return 0;
  if (value >= (double)highest) return (int64_t)highest;
  if (value <= (double)lowest) return lowest;
  return to == TYPE_UINT64 ? (int64_t)(uint64_t)value : (int64_t)value;
}

// Integers wrap into integers, floats saturate into them, and complex to real drops the imaginary part.
// A narrow float comes back in float32, still to be rounded, once, by scalar_encode.
INLINE Scalar scalar_convert(Scalar x, ElementType from, ElementType to) {
  if (from == to) return x;
  if (to == TYPE_BOOL) return scalar_integer(!scalar_equals(x, from, 0));
  if (TYPE_IS_INTEGER(to))
    return scalar_integer(TYPE_IS_INTEGER(from) ? integer_wrap((uint64_t)x.integer, to)
                                                : integer_saturate(x, from, to));
  if (TYPE_IS_INTEGER(from)) {
    if (TYPE_REAL_PART(to) == TYPE_FLOAT32 || (TYPE_BYTES(from) <= 2 && !TYPE_IS_DOUBLE(to)))
      return scalar_single(from == TYPE_UINT64 ? (float)(uint64_t)x.integer : (float)x.integer, 0);
    x = scalar_double(from == TYPE_UINT64 ? (double)(uint64_t)x.integer : (double)x.integer, 0);
    from = TYPE_FLOAT64;
  }
  if (!TYPE_IS_COMPLEX(from) || !TYPE_IS_COMPLEX(to)) x.imaginary32 = 0, x.imaginary64 = 0;
  if (TYPE_IS_DOUBLE(from) == TYPE_IS_DOUBLE(to)) return x;
  if (TYPE_IS_DOUBLE(to)) return scalar_double(x.real32, x.imaginary32);
  return scalar_single(to < TYPE_FLOAT32 ? round_to_odd(x.real64) : (float)x.real64, (float)x.imaginary64);
}

INLINE Scalar scalar_decode(Bits bits, ElementType type) {
  if (TYPE_IS_INTEGER(type)) return scalar_integer(integer_wrap(bits.low, type));
  if (type < TYPE_FLOAT32) return scalar_single(narrow_decode((uint32_t)bits.low, type), 0);
  if (TYPE_IS_DOUBLE(type))
    return scalar_double(double_from_bits(bits.low), TYPE_IS_COMPLEX(type) ? double_from_bits(bits.high) : 0);
  return scalar_single(float_from_bits((uint32_t)bits.low),
                       TYPE_IS_COMPLEX(type) ? float_from_bits((uint32_t)(bits.low >> 32)) : 0);
}

INLINE Bits scalar_encode(Scalar x, ElementType type) {
  if (TYPE_IS_INTEGER(type)) return bits_of((uint64_t)x.integer & ~0ull >> (64 - 8 * TYPE_BYTES(type)), 0);
  if (type < TYPE_FLOAT32) return bits_of(narrow_encode(x.real32, type), 0);
  if (TYPE_IS_DOUBLE(type))
    return bits_of(double_bits(x.real64), TYPE_IS_COMPLEX(type) ? double_bits(x.imaginary64) : 0);
  return bits_of(
      float_bits(x.real32) | (TYPE_IS_COMPLEX(type) ? (uint64_t)float_bits(x.imaginary32) << 32 : 0), 0);
}

// Applies a view's lazy sign changes. Each undoes itself, so this serves loads and stores.
INLINE Scalar scalar_resolve(Scalar x, ElementType type, ElementFlags flags) {
  if (flags & ELEMENT_CONJUGATED) x = scalar_conjugate(x, type);
  if (flags & ELEMENT_NEGATED) x = scalar_negate(x, type);
  if (flags & ELEMENT_NEGATED && TYPE_IS_INTEGER(type)) x.integer = integer_wrap((uint64_t)x.integer, type);
  return x;
}

// The element at `address`, as type `to`.
INLINE Scalar scalar_load(const char *address, ElementType type, ElementFlags flags, ElementType to) {
  return scalar_convert(scalar_resolve(scalar_decode(bits_load(address, type, flags), type), type, flags),
                        type, to);
}

// Stores `x`, of type `from`, as the element at `address`.
INLINE void scalar_store(char *address, ElementType type, ElementFlags flags, Scalar x, ElementType from) {
  bits_store(address, scalar_encode(scalar_resolve(scalar_convert(x, from, type), type, flags), type), type,
             flags);
}
