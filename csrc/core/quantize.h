// Rounding an array into a Coding, a unit at a time. Host and GPU.
//
// A unit is a block, or two where they would share a byte. Several lanes may share its columns.
#pragma once
#include "core/coding.h"

typedef struct {
  MatrixView x, values, scales;  // One matrix of each.
  int64_t block_row, row, row_end;
  int64_t block_column, columns[3];  // Where its blocks begin and end. The second may be empty.
  int lane, lanes;
} QuantizedUnit;

INLINE int unit_blocks(const Coding *coding) {
  return FORMAT_BITS(coding->format) == 4 && coding->block_columns % 2 ? 2 : 1;
}

INLINE QuantizedUnit unit_open(const Coding *coding, const MatrixView *x, BatchCoordinate matrix,
                               int64_t down, int64_t across, int lane, int lanes) {
  const int blocks = unit_blocks(coding);
  const int64_t row = down * coding->block_rows, width = coding->block_columns,
                column = across * blocks * width;
  const QuantizedUnit unit = {
      matrix_select(x, matrix),
      matrix_select(&coding->values, matrix),
      matrix_select(&coding->scales, matrix),
      down,
      row,
      MINIMUM(row + coding->block_rows, coding->rows),
      across * blocks,
      {column, MINIMUM(column + width, coding->columns), MINIMUM(column + blocks * width, coding->columns)},
      lane,
      lanes};
  return unit;
}

INLINE float unit_element(const QuantizedUnit *unit, int64_t row, int64_t column) {
  return scalar_load(matrix_at(&unit->x, row, column), unit->x.type, unit->x.flags, TYPE_FLOAT32).real32;
}

// The bits of the largest magnitude among the lane's share of a block. NaN's are the largest of all.
INLINE uint32_t unit_largest(const QuantizedUnit *unit, int block) {
  uint32_t largest = 0;
  for (int64_t row = unit->row; row < unit->row_end; row++)
    for (int64_t column = unit->columns[block] + unit->lane; column < unit->columns[block + 1];
         column += unit->lanes) {
      const uint32_t magnitude = float_bits(unit_element(unit, row, column)) & ~FLOAT_SIGN;
      largest = MAXIMUM(largest, magnitude);
    }
  return largest;
}

INLINE float format_highest(int format) {
  return format == FORMAT_INT4     ? 7.0f
         : format == FORMAT_INT8   ? 127.0f
         : format == FORMAT_FLOAT8 ? 448.0f
                                   : 6.0f;
}

// Stores a block's scale, and gives it. MXFP4's puts the largest magnitude in the format's top binade.
INLINE float unit_scale(const QuantizedUnit *unit, int block, uint32_t largest, int format) {
  const bool stores = unit->lane == 0 && unit->columns[block] < unit->columns[block + 1];
  const int64_t offset = matrix_offset(&unit->scales, unit->block_row, unit->block_column + block);
  if (format == FORMAT_FLOAT4) {
    const uint32_t byte = largest >= FLOAT_INFINITY ? 255 : MAXIMUM(largest >> 23, 2) - 2;
    if (stores) unit->scales.data[offset] = (char)byte;
    return power_scale(byte);
  }
  float scale = float_from_bits(largest >= FLOAT_INFINITY ? FLOAT_NAN : largest) / format_highest(format);
  // Rounded up, it could take the largest floats to infinity.
  if (float_bits(scale * format_highest(format)) == FLOAT_INFINITY)
    scale = float_from_bits(float_bits(scale) - 1);
  if (stores) *(Word32 *)(unit->scales.data + offset) = float_bits(scale);
  return scale;
}

// Ties go to the even level.
INLINE uint32_t code_nearest(float value, float scale, int format) {
  const float highest = format_highest(format), ratio = scale > 0 ? value / scale : 0;
  const float level = MINIMUM(MAXIMUM(ratio, -highest), highest), size = fabsf(level);
  if (format == FORMAT_FLOAT8) return narrow_encode(level, TYPE_FLOAT8_E4M3);
  if (format != FORMAT_FLOAT4) return (uint32_t)((int)rintf(level) + (format == FORMAT_INT4 ? 8 : 0)) & 255;
  const int magnitude = (size > 0.25f) + (size >= 0.75f) + (size > 1.25f) + (size >= 1.75f) + (size > 2.5f) +
                        (size >= 3.5f) + (size > 5.0f);
  return (uint32_t)magnitude | float_bits(level) >> 31 << 3;
}

INLINE void unit_encode(const QuantizedUnit *unit, const float scales[2], int format) {
  const int codes = 8 / FORMAT_BITS(format);
  for (int64_t row = unit->row; row < unit->row_end; row++)
    for (int64_t byte = unit->columns[0] / codes + unit->lane; byte < unit->columns[2] / codes;
         byte += unit->lanes) {
      uint32_t bits = 0;
      for (int i = 0; i < codes; i++) {
        const int64_t column = byte * codes + i;
        const float scale = column < unit->columns[1] ? scales[0] : scales[1];
        bits |= code_nearest(unit_element(unit, row, column), scale, format) << 4 * i;
      }
      *matrix_at(&unit->values, row, byte) = (char)bits;
    }
}
