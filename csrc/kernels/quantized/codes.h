// Codes, from memory to their values in registers.
//
// Macros: FORMAT; VALUES_FORM, SCALES_FORM and ZEROS_FORM; PERMUTED; BLOCK_ROWS and BLOCK_COLUMNS, or 0 where
// they are read at run time.
#pragma once
#include "kernels/quantized/coded_parameters.h"
#include "kernels/run.h"

// The same, with what the kernel is compiled to know as constants.
INLINE Coding coding_known(const Coding *given) {
  Coding coding = *given;
  coding.format = FORMAT;
  coding.values.column_stride = form_column_stride(&given->values, VALUES_FORM);
  coding.scales.type = FORM_TYPE(SCALES_FORM), coding.scales.flags = FORM_FLAGS(SCALES_FORM);
  coding.zeros.type = FORM_TYPE(ZEROS_FORM), coding.zeros.flags = FORM_FLAGS(ZEROS_FORM);
  if (ZEROS_FORM == FORM_ABSENT) coding.zeros.data = 0, coding.zeros.type = TYPE_BOOL;
  if (BLOCK_ROWS) coding.block_rows = BLOCK_ROWS;
  if (BLOCK_COLUMNS) coding.block_columns = BLOCK_COLUMNS;
  if (!PERMUTED) coding.places = 0;
  return coding;
}

// The values of an aligned run within one block, of which those from `valid` on are zeros.
INLINE void codes_fetch(Scalar *values, const Coding *coding, const CodedRow *row, int64_t column, int count,
                        int valid, ElementType type) {
  enum { IN_BYTE = 8 / FORMAT_BITS(FORMAT), IN_WORD = 4 * IN_BYTE };
  uint32_t words[DECODED_RUN / IN_WORD];
  const int64_t stride = coding->values.column_stride, block = column / coding->block_columns;
  run_fetch(words, row->values + column / IN_BYTE * stride, stride, count / IN_BYTE,
            DIVIDE_UP(valid, IN_BYTE), VALUES_FORM);
  const Scalar zero = coded_zero(coding, row, block, type), scale = coded_scale(coding, row, block, type);
  UNROLL (i, count)
    values[i] = coded_value(code_level(words[i / IN_WORD], i % IN_WORD, FORMAT), zero, scale, type);
  if (valid >= count) return;
  UNROLL (i, count)
    if (i >= valid) values[i] = scalar_zero();
}
