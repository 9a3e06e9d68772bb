// Convert's loops: a part of operation_loops.h.
// The instruction set may give CONVERT_VECTORS, for the pairs that it has an instruction for.
#include "core/convert.h"
#include "cpu/elementwise.h"

#define TO_FLOATS(X, from) X(from, FLOAT32) X(from, FLOAT64)
#define TO_SMALL_INTEGERS(X, from) X(from, BOOL) X(from, INT8) X(from, INT16)
// clang-format off
#define TO_EVERY_REAL(X, from)                                                      \
  TO_SMALL_INTEGERS(X, from) X(from, UINT8) X(from, UINT16)                         \
  X(from, INT32) X(from, UINT32) X(from, INT64) X(from, UINT64)                     \
  X(from, FLOAT8_E4M3) X(from, FLOAT8_E5M2) X(from, FLOAT16) X(from, BFLOAT16)

#define FOR_EACH_CONVERTER(X)                                                       \
  X(BOOL, INT8) X(BOOL, INT16) X(BOOL, INT32)                                       \
  X(INT8, INT16) X(INT8, INT32) X(INT8, FLOAT32)                                    \
  X(UINT8, INT16) X(UINT8, INT32)                                                   \
  X(INT16, INT32) X(UINT16, INT32)                                                  \
  TO_SMALL_INTEGERS(X, INT32) TO_FLOATS(X, INT32) X(INT32, INT64) X(UINT32, INT64)  \
  TO_SMALL_INTEGERS(X, INT64) TO_FLOATS(X, INT64) X(INT64, INT32)                   \
  TO_FLOATS(X, UINT64)                                                              \
  X(FLOAT8_E4M3, FLOAT32) X(FLOAT8_E5M2, FLOAT32)                                   \
  X(FLOAT16, FLOAT32) X(BFLOAT16, FLOAT32)                                          \
  TO_EVERY_REAL(X, FLOAT32) X(FLOAT32, FLOAT64) X(FLOAT32, COMPLEX64)               \
  TO_EVERY_REAL(X, FLOAT64) X(FLOAT64, FLOAT32) X(FLOAT64, COMPLEX128)              \
  X(COMPLEX64, COMPLEX128) X(COMPLEX64, FLOAT32)                                    \
  X(COMPLEX128, COMPLEX64) X(COMPLEX128, FLOAT64)
// clang-format on

// Returns how many elements it did.
#ifndef CONVERT_VECTORS
#define CONVERT_VECTORS(to, to_type, from, from_type, count) 0
#endif

#define DEFINE_CONVERTER(FROM, TO)                                                                           \
  TARGET static void convert_##FROM##_to_##TO(char *restrict to, const char *restrict from, int64_t count) { \
    for (int64_t i = CONVERT_VECTORS(to, TYPE_##TO, from, TYPE_##FROM, count); i < count; i++)               \
      run_store(to, i, scalar_convert(run_load(from, i, TYPE_##FROM), TYPE_##FROM, TYPE_##TO), TYPE_##TO);   \
  }
FOR_EACH_CONVERTER(DEFINE_CONVERTER)

#define CONVERTER_ENTRY(FROM, TO) [TYPE_##FROM][TYPE_##TO] = convert_##FROM##_to_##TO,
