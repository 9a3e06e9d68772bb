// A Coding: how a quantised array stores its elements, and the one definition of what they mean. Host and
// GPU.
//
// Products see such an array as an ordinary view with a flag. Its addresses are made up: their bits spell the
// element's coordinates. So it is cut, transposed and batched like any other, and only who reads it decodes.
#pragma once
#include "core/convert.h"
#include "core/matrix_view.h"

#define FORMAT_INT4 0
#define FORMAT_INT8 1
#define FORMAT_FLOAT8 2
#define FORMAT_FLOAT4 3
#define FORMAT_COUNT 4
#define FORMAT_BITS(format) ((format) == FORMAT_INT4 || (format) == FORMAT_FLOAT4 ? 4 : 8)

#define CODED_ORIGIN ((uint64_t)1 << 62)  // The address of the first element, which no memory has.

// It has no padding, so that it can be compared as bytes.
typedef struct {
  int64_t rows, columns, block_rows, block_columns;
  Batch batch;
  MatrixView values, scales, zeros;  // The first is of bytes, and the last may have no data.
  const int32_t *places;             // NULL, or where each column is stored.
  int shifts[2 + BATCH_RANK];        // Of the column, the row and the batch's axes in an address.
  int format;
} Coding;

// One row of the stored arrays, and a column of the array that they stand for.
typedef struct {
  const char *values, *scales, *zeros;
  int64_t column;
} CodedRow;

INLINE int64_t coded_coordinate(const Coding *coding, const char *address, int field) {
  const int end = field == 1 + BATCH_RANK ? 62 : coding->shifts[field + 1];
  return (int64_t)(((uint64_t)address & (((uint64_t)1 << end) - 1)) >> coding->shifts[field]);
}

INLINE CodedRow coding_locate(const Coding *coding, const char *address) {
  const BatchCoordinate matrix = {{coded_coordinate(coding, address, 2), coded_coordinate(coding, address, 3),
                                   coded_coordinate(coding, address, 4)}};
  const int64_t row = coded_coordinate(coding, address, 1), block = row / coding->block_rows;
  const MatrixView *values = &coding->values, *scales = &coding->scales, *zeros = &coding->zeros;
  const CodedRow found = {
      matrix_at(values, row, 0) + matrix_batch_offset(values, matrix),
      matrix_at(scales, block, 0) + matrix_batch_offset(scales, matrix),
      zeros->data ? matrix_at(zeros, block, 0) + matrix_batch_offset(zeros, matrix) : zeros->data,
      coded_coordinate(coding, address, 0)};
  return found;
}

// Whether neighbours in a row of the view are neighbours in a row of the array.
INLINE bool coded_view_runs_along(const MatrixView *view) {
  return view->column_stride == TYPE_BYTES(view->type);
}

// Whether aligned runs of `count` stored columns each lie within a block.
INLINE bool coding_has_runs_of(const Coding *coding, int count) {
  return coding->block_columns % count == 0 || coding->block_columns >= coding->columns;
}

// What elements are computed in, on their way to type `to`.
INLINE ElementType coding_working_type(const Coding *coding, ElementType to) {
  return TYPE_IS_DOUBLE(to) || coding->scales.type == TYPE_FLOAT64 || coding->zeros.type == TYPE_FLOAT64
             ? TYPE_FLOAT64
             : TYPE_FLOAT32;
}

// The number that the code at `index` of a little-endian word means. It has no branch, so loops vectorise.
INLINE float code_level(uint32_t word, int index, int format) {
  const uint32_t code = word >> FORMAT_BITS(format) * index;
  if (format == FORMAT_INT4) return (float)(int)(code & 15);
  if (format == FORMAT_INT8) return (float)((int)(word << (24 - 8 * index)) >> 24);
  if (format == FORMAT_FLOAT8) return narrow_decode(code & 255, TYPE_FLOAT8_E4M3);
  const int magnitude = (int)(code & 7);  // Of 0, 0.5, 1, 1.5, 2, 3, 4 or 6.
  const int bits = (magnitude << 22 & -(int)(magnitude > 1)) + (126 << 23 & -(int)(magnitude > 0));
  return float_from_bits((uint32_t)bits | (code & 8) << 28);
}

// A byte is a power of two, or NaN.
INLINE float power_scale(uint32_t byte) {
  return float_from_bits(byte == 255 ? FLOAT_NAN : byte == 0 ? 1u << 22 : byte << 23);
}

// A block's scale and zero, in a working type.
INLINE Scalar coded_scale(const Coding *coding, const CodedRow *row, int64_t block, ElementType type) {
  const MatrixView *scales = &coding->scales;
  const char *address = row->scales + block * scales->column_stride;
  if (scales->type != TYPE_UINT8) return scalar_load(address, scales->type, scales->flags, type);
  return scalar_convert(scalar_single(power_scale((uint8_t)*address), 0), TYPE_FLOAT32, type);
}

INLINE Scalar coded_zero(const Coding *coding, const CodedRow *row, int64_t block, ElementType type) {
  const MatrixView *zeros = &coding->zeros;
  if (zeros->data)
    return scalar_load(row->zeros + block * zeros->column_stride, zeros->type, zeros->flags, type);
  return scalar_convert(scalar_integer(coding->format == FORMAT_INT4 ? 8 : 0), TYPE_INT8, type);
}

INLINE Scalar coded_value(float level, Scalar zero, Scalar scale, ElementType type) {
  return type == TYPE_FLOAT64 ? scalar_double((level - zero.real64) * scale.real64, 0)
                              : scalar_single((level - zero.real32) * scale.real32, 0);
}

// The element in a column of the row, wherever that is stored.
INLINE Scalar coded_element(const Coding *coding, const CodedRow *row, int64_t column, ElementType type) {
  const bool halves = FORMAT_BITS(coding->format) == 4;
  const int64_t stored = coding->places ? coding->places[column] : column,
                block = stored / coding->block_columns;
  const uint8_t byte = (uint8_t)row->values[(stored >> halves) * coding->values.column_stride];
  return coded_value(code_level(byte, halves & (int)stored, coding->format),
                     coded_zero(coding, row, block, type), coded_scale(coding, row, block, type), type);
}
