// Runs: a few neighbouring elements, carried between memory and registers as the words that store them.
#pragma once
#include "core/convert.h"
#include "kernels/instructions/conversion.h"
#include "kernels/instructions/thread.h"
#include "kernels/parameters.h"

#define FORM_BYTES(form) TYPE_BYTES(FORM_TYPE(form))
#define RUN_WORDS(count, type) DIVIDE_UP((count) * TYPE_BYTES(type), 4)

// Strides, as constants where the form settles them.
INLINE int64_t form_row_stride(const MatrixView *view, Form form) {
  return form & FORM_SAME_ROWS ? 0 : view->row_stride;
}

INLINE int64_t form_column_stride(const MatrixView *view, Form form) {
  return form & FORM_SAME_COLUMNS ? 0 : form & FORM_CONTIGUOUS ? FORM_BYTES(form) : view->column_stride;
}

// A signed distance to an edge, shortened to 32 bits where that changes nothing within a tile.
//
// Such counts are compared, and never clamped at zero: before CUDA 13.4, ptxas can get VIMNMX.RELU wrong.
INLINE int shortened(int64_t distance) {
  return (int)MAXIMUM(-4096, MINIMUM(distance, 4096));
}

INLINE Bits run_get(const uint32_t *words, int index, ElementType type) {
  const int bytes = TYPE_BYTES(type);
  words += index * bytes / 4;
  if (bytes < 4) return bits_of(words[0] >> index * bytes % 4 * 8 & (bytes == 1 ? 0xFF : 0xFFFF), 0);
  if (bytes == 4) return bits_of(words[0], 0);
  return bits_of(words[0] | (uint64_t)words[1] << 32, bytes == 16 ? words[2] | (uint64_t)words[3] << 32 : 0);
}

// A run is set in order from its first element.
INLINE void run_set(uint32_t *words, int index, ElementType type, Bits bits) {
  const int bytes = TYPE_BYTES(type), shift = index * bytes % 4 * 8;
  words += index * bytes / 4;
  words[0] = (shift ? words[0] : 0) | (uint32_t)bits.low << shift;
  if (bytes >= 8) words[1] = (uint32_t)(bits.low >> 32);
  if (bytes == 16) words[2] = (uint32_t)bits.high, words[3] = (uint32_t)(bits.high >> 32);
}

// An element of a fetched run, as type `to`.
INLINE Scalar run_value(const uint32_t *words, int index, Form form, ElementType to) {
  const ElementType type = FORM_TYPE(form);
  const Scalar stored = scalar_decode(run_get(words, index, type), type);
  return scalar_convert(scalar_resolve(stored, type, FORM_FLAGS(form)), type, to);
}

// Rounds values of type `from` into a run that is ready to store.
INLINE void run_encode(uint32_t *words, const Scalar *values, int count, ElementType from, Form form) {
  const ElementType type = FORM_TYPE(form);
  const bool in_pairs = GENERATION >= 80 && (type == TYPE_FLOAT16 || type == TYPE_BFLOAT16) && count % 2 == 0;
  Scalar previous = scalar_zero();
  UNROLL (i, count) {
    const Scalar value = scalar_resolve(scalar_convert(values[i], from, type), type, FORM_FLAGS(form));
    if (!in_pairs)
      run_set(words, i, type, scalar_encode(value, type));
    else if (i % 2)
      words[i / 2] = round_pair(previous.real32, value.real32, type);
    previous = value;
  }
}

// The size of the vectors that can carry a whole run, which starts at a multiple of its length; else 0.
INLINE int run_vector_bytes(int count, Form form) {
  const int bytes = count * FORM_BYTES(form);
  const bool aligned = form & FORM_VECTORS || (form & FORM_PAIRS && count == 2);
  return aligned && bytes >= 4 ? MINIMUM(bytes, 16) : 0;
}

// Fetches the elements of a run that come before `valid`, and zeros for the rest.
INLINE void run_fetch(uint32_t *words, const char *address, int64_t stride, int count, int valid, Form form) {
  const ElementType type = FORM_TYPE(form);
  const int vector = run_vector_bytes(count, form);
  if (vector && valid >= count) {
    UNROLL (i, DIVIDE_UP(count * TYPE_BYTES(type), 16)) vector_load(words + 4 * i, address + 16 * i, vector);
    return;
  }
  UNROLL (i, count)
    run_set(words, i, type,
            i < valid ? bits_load(address + i * stride, type, FORM_FLAGS(form)) : bits_of(0, 0));
}

INLINE void run_store(char *address, int64_t stride, const uint32_t *words, int count, int valid, Form form) {
  const ElementType type = FORM_TYPE(form);
  const int vector = run_vector_bytes(count, form);
  const bool whole = vector && valid >= count;
  if (whole)
    UNROLL (i, DIVIDE_UP(count * TYPE_BYTES(type), 16)) vector_store(address + 16 * i, words + 4 * i, vector);
  UNROLL (i, vector ? count - 1 : count)
    if (!whole && i < valid)
      bits_store(address + i * stride, run_get(words, i, type), type, FORM_FLAGS(form));
}

// The run that starts at (row, column) of one matrix, with zeros from column `end` on.
INLINE void run_fetch_from(uint32_t *words, const MatrixView *matrix, int64_t row, int64_t column,
                           int64_t end, int count, Form form) {
  const int64_t stride = form_column_stride(matrix, form);
  run_fetch(words, matrix->data + row * matrix->row_stride + column * stride, stride, count,
            shortened(end - column), form);
}

// The value that the lane `lane_mask` away holds.
INLINE Scalar scalar_exchange(Scalar value, ElementType type, int lane_mask) {
  uint32_t words[4];
  run_set(words, 0, type, scalar_encode(value, type));
  UNROLL (i, RUN_WORDS(1, type)) words[i] = warp_exchange(words[i], lane_mask);
  return scalar_decode(run_get(words, 0, type), type);
}

// Sums each of a few values over each aligned group of `lanes` lanes, in a fixed order. The whole warp must
// call it.
INLINE void lanes_add_up(Scalar *values, int count, ElementType type, int lanes) {
  ROLLED
  for (int mask = 1; mask < lanes; mask *= 2)
    UNROLL (i, count) values[i] = scalar_add(values[i], scalar_exchange(values[i], type, mask), type);
}

INLINE Scalar lanes_sum(Scalar value, ElementType type, int lanes) {
  lanes_add_up(&value, 1, type, lanes);
  return value;
}
