// The values that an element gives to each reducer.
//
// Macros: the epilogue's; and REDUCERS(X), as X(i, fold, type, position, selects).
#pragma once
#include "kernels/reduction/fold_parameters.h"
#include "kernels/sink/epilogue.h"

#define OR_SELECTS(i, fold, type, position, selects) || (selects)
enum { SELECTS = false REDUCERS(OR_SELECTS) };

INLINE void epilogue_values(Scalar reduced[MOST_REDUCERS], const EpilogueState *epilogue, Scalar sum,
                            ElementType sum_type, int row, int column) {
  const Scalar scaled = epilogue_scale(epilogue, sum, sum_type, row, column);
  const Bits *const constants = epilogue->parameters->constants;
  Scalar values[MAXIMUM(PROGRAM_LENGTH, PROGRAM_MOST_CONSTANTS)];
  PROGRAM(PROGRAM_STEP)
#define TAKE(i, fold, type, position, selects) reduced[i] = values[position];
  REDUCERS(TAKE)
}
