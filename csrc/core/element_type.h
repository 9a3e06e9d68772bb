// The element types and their traits. Host and GPU.
#pragma once
#include "core/platform.h"

// Macros, so that kernels can select code with #if. The order groups the types by kind.
typedef int ElementType;
#define TYPE_BOOL 0
#define TYPE_INT8 1
#define TYPE_UINT8 2
#define TYPE_INT16 3
#define TYPE_UINT16 4
#define TYPE_INT32 5
#define TYPE_UINT32 6
#define TYPE_INT64 7
#define TYPE_UINT64 8
#define TYPE_FLOAT8_E4M3 9
#define TYPE_FLOAT8_E5M2 10
#define TYPE_FLOAT16 11
#define TYPE_BFLOAT16 12
#define TYPE_FLOAT32 13
#define TYPE_FLOAT64 14
#define TYPE_COMPLEX64 15
#define TYPE_COMPLEX128 16
#define TYPE_COUNT 17

// The traits are constant expressions, for array sizes and #if. Bool counts as an unsigned integer.
#define TYPE_IS_INTEGER(type) ((type) <= TYPE_UINT64)
#define TYPE_IS_UNSIGNED(type) (TYPE_IS_INTEGER(type) && (type) % 2 == 0)
#define TYPE_IS_FLOAT8(type) ((type) == TYPE_FLOAT8_E4M3 || (type) == TYPE_FLOAT8_E5M2)
#define TYPE_IS_COMPLEX(type) ((type) >= TYPE_COMPLEX64)
#define TYPE_IS_DOUBLE(type) ((type) == TYPE_FLOAT64 || (type) == TYPE_COMPLEX128)
#define TYPE_REAL_PART(type) (TYPE_IS_COMPLEX(type) ? (type) - 2 : (type))
#define TYPE_BYTES(type)                                                \
  ((type) <= TYPE_UINT8 || TYPE_IS_FLOAT8(type) ? 1                     \
   : TYPE_IS_INTEGER(type)                      ? 1 << ((type) - 1) / 2 \
   : (type) <= TYPE_BFLOAT16                    ? 2                     \
   : (type) == TYPE_FLOAT32                     ? 4                     \
   : (type) == TYPE_COMPLEX128                  ? 16                    \
                                                : 8)

// How stored bits differ from a plain element of their type. Loads and stores apply the flags.
typedef int ElementFlags;
#define ELEMENT_CONJUGATED 1
#define ELEMENT_NEGATED 2
#define ELEMENT_BYTE_SWAPPED 4
#define ELEMENT_MISALIGNED 8  // Some element's address is no multiple of its size.
// The view stands for a product's first or second quantised array, and has no memory: see core/coding.h.
#define ELEMENT_CODED_FIRST 16
#define ELEMENT_CODED_SECOND 32

#ifndef __CUDACC_RTC__
// NumPy's and ml_dtypes' name for the type.
INLINE const char *type_name(ElementType type) {
  static const char *const names[TYPE_COUNT] = {
      "bool",     "int8",    "uint8",   "int16",         "uint16",      "int32",
      "uint32",   "int64",   "uint64",  "float8_e4m3fn", "float8_e5m2", "float16",
      "bfloat16", "float32", "float64", "complex64",     "complex128"};
  return names[type];
}
#endif
