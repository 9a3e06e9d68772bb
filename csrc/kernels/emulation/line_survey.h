// What the kernels of the residue method share: the survey of a line, and the scale that it sets.
#pragma once
#include "kernels/emulation/balance.h"
#include "kernels/emulation/scheme_parameters.h"

// The product of two scaled lines stays under this, which is 2% short of half the product of the moduli.
#define MOST_PRODUCT 0x1.18p109

INLINE LineSurvey *line_survey(const MatrixView *surveys, BatchCoordinate batch, int64_t line) {
  return (LineSurvey *)matrix_select(surveys, batch).data + line;
}

// The line is scaled by 2^shift, and rounded to whole numbers.
INLINE int16_t *line_shift(const MatrixView *shifts, BatchCoordinate batch, int64_t line) {
  return (int16_t *)matrix_select(shifts, batch).data + line;
}

// Multiplies a run of values, from `first` on, by their powers of two in the balance.
INLINE void balance_values(Scalar *values, const Balance *balance, int64_t first, int64_t end, int count) {
  int exponents[16];
  balance_load(exponents, balance, first, end, count);
  UNROLL (i, count) {
    const double factor = double_power_of_two(exponents[i]);
    values[i] = scalar_double(values[i].real64 * factor, values[i].imaginary64 * factor);
  }
}
