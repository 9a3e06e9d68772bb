// Loops over runs of plain, aligned, contiguous elements, compiled once for each vector width.
#pragma once
#include "core/coding.h"
#include "core/operations.h"
#include "core/partial.h"
#include "core/program.h"

typedef void Converter(char *restrict to, const char *restrict from, int64_t count);

// Neighbours in a line that is being reduced.
typedef struct {
  const char *values;
  int count;
  int64_t index, step;  // Of the first, and from each to the next.
} FoldRun;

// Neighbours in a row of a quantised array, and the factors of their blocks.
typedef struct {
  const float *levels;
  const char *scales, *zeros;
  const int32_t *blocks;  // Of each element; or NULL, where they come in order and have these widths.
  int count;
  int64_t width, first_width;
} LevelRun;

typedef struct {
  // [from][to]. Only the common pairs have an entry: convert.c goes round by a wider type for the others.
  Converter *convert[TYPE_COUNT][TYPE_COUNT];
  // values = alpha * values + beta * c, or without the second term when c is NULL.
  void (*scale)(char *restrict values, const char *restrict c, Scalar alpha, Scalar beta, ElementType type,
                int count);
  // By Operation. Inputs have no entry, and conversions are for convert_run.
  void (*apply[OPERATION_COUNT])(char *restrict values, const Instruction *instruction,
                                 const char *const operands[3], int count);
  void (*fold)(Partial *partials, const Reducer *reducer, const FoldRun *run);
  void (*levels[FORMAT_COUNT])(float *restrict levels, const uint8_t *restrict bytes, int count);
  void (*weights)(char *restrict to, const LevelRun *run, ElementType type);
  // Raises each of `largest` to the bits of its element's magnitude.
  void (*magnitudes)(uint32_t *restrict largest, const float *restrict x, int count);
  // Each element has the bits of a scale.
  void (*codes[FORMAT_COUNT])(uint8_t *restrict bytes, const float *restrict x,
                              const uint32_t *restrict scales, int count);
  // NULL, or a faster copy to contiguous rows from contiguous columns, at least two of each, of 4 or 8 bytes.
  void (*transpose)(const MatrixView *to, const MatrixView *from);
} Loops;

extern const Loops portable_loops, avx2_loops;
void avx2_transpose(const MatrixView *to, const MatrixView *from);

// Any type to any other, as scalar_convert does it.
void convert_run(char *to, ElementType to_type, const char *from, ElementType from_type, int64_t count);

// Whether converting changes no bit: integers of one size wrap into each other.
INLINE bool types_share_bits(ElementType x, ElementType y) {
  return x == y || (TYPE_IS_INTEGER(x) && TYPE_IS_INTEGER(y) && (x + 1) / 2 == (y + 1) / 2);
}

// Floats are read and written as floats, and not through their bits, so that loops over them vectorise.
typedef float MAY_ALIAS Single;
typedef double MAY_ALIAS Double;

INLINE Scalar run_load(const char *run, int64_t index, ElementType type) {
  const char *address = run + index * TYPE_BYTES(type);
  const Single *singles = (const Single *)address;
  const Double *doubles = (const Double *)address;
  if (TYPE_IS_DOUBLE(type)) return scalar_double(doubles[0], TYPE_IS_COMPLEX(type) ? doubles[1] : 0);
  if (type >= TYPE_FLOAT32) return scalar_single(singles[0], TYPE_IS_COMPLEX(type) ? singles[1] : 0);
  const int bytes = TYPE_BYTES(type);
  const uint64_t bits = bytes == 1   ? *(const uint8_t *)address
                        : bytes == 2 ? *(const Word16 *)address
                        : bytes == 4 ? *(const Word32 *)address
                                     : *(const Word64 *)address;
  return TYPE_IS_INTEGER(type) ? scalar_integer(integer_wrap(bits, type))
                               : scalar_single(narrow_decode((uint32_t)bits, type), 0);
}

INLINE void run_store(char *run, int64_t index, Scalar x, ElementType type) {
  char *address = run + index * TYPE_BYTES(type);
  if (TYPE_IS_DOUBLE(type)) {
    ((Double *)address)[0] = x.real64;
    if (TYPE_IS_COMPLEX(type)) ((Double *)address)[1] = x.imaginary64;
  } else if (type >= TYPE_FLOAT32) {
    ((Single *)address)[0] = x.real32;
    if (TYPE_IS_COMPLEX(type)) ((Single *)address)[1] = x.imaginary32;
  } else {
    const uint64_t bits = TYPE_IS_INTEGER(type) ? (uint64_t)x.integer : narrow_encode(x.real32, type);
    if (TYPE_BYTES(type) == 1) *address = (char)bits;
    if (TYPE_BYTES(type) == 2) *(Word16 *)address = (uint16_t)bits;
    if (TYPE_BYTES(type) == 4) *(Word32 *)address = (uint32_t)bits;
    if (TYPE_BYTES(type) == 8) *(Word64 *)address = bits;
  }
}
