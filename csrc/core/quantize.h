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
                               int64_t down, int64_t across, int blocks, int lane, int lanes) {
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

INLINE float level_of(float value, float scale, int format) {
  const float highest = format_highest(format), ratio = scale > 0 ? value / scale : 0;
  return MINIMUM(MAXIMUM(ratio, -highest), highest);
}

// The nearest code, ties to even. The adder rounds, beside an anchor whose last place is 1.
INLINE uint32_t code_of(float level, int format) {
  const float anchor = 0x1.8p23f;
  if (format == FORMAT_FLOAT8) return narrow_encode(level, TYPE_FLOAT8_E4M3);
  if (format == FORMAT_INT8) return float_bits(level + anchor) & 255;
  if (format == FORMAT_INT4) return float_bits(level + (anchor + 8)) & 15;
  // Codes rise with the size along three lines, each less steep than the last.
  const float size = fabsf(level), low = 2 * size + anchor, middle = size + (anchor + 2),
              high = size / 2 + (anchor + 4);
  const uint32_t least = MINIMUM(MINIMUM(float_bits(low), float_bits(middle)),
                                 MINIMUM(float_bits(high), float_bits(anchor + 7)));
  return (least & 7) | float_bits(level) >> 31 << 3;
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
        bits |= code_of(level_of(unit_element(unit, row, column), scale, format), format) << 4 * i;
      }
      *matrix_at(&unit->values, row, byte) = (char)bits;
    }
}
