// What the kernels of the residue method share: the survey of a line, and the scale that it sets.
#pragma once
#include "core/narrow_float.h"
#include "kernels/emulation/scheme_parameters.h"

INLINE LineSurvey *line_survey(const MatrixView *surveys, BatchCoordinate batch, int64_t line) {
  return (LineSurvey *)matrix_select(surveys, batch).data + line;
}

// For the exponents of normal numbers.
INLINE double double_power_of_two(int exponent) {
  return double_from_bits((uint64_t)(1023 + exponent) << 52);
}
