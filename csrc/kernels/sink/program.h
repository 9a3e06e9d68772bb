// Runs the epilogue's program on one element. The includer has defined EpilogueState and epilogue_argument.
#pragma once
#include "core/operations.h"

INLINE Scalar program_run(const EpilogueState *epilogue, Scalar sum, int row, int column) {
  Scalar values[MAXIMUM(PROGRAM_LENGTH, PROGRAM_MOST_CONSTANTS)];
#define INSTRUCTION(i, operation, type, operand_type, x, y, z)                                      \
  if ((operation) == OPERATION_SUM)                                                                 \
    values[i] = scalar_convert(sum, EPILOGUE_TYPE, type);                                           \
  else if ((operation) == OPERATION_CONSTANT)                                                       \
    values[i] = scalar_decode(epilogue->parameters->constants[(x) % PROGRAM_MOST_CONSTANTS], type); \
  else if ((operation) == OPERATION_ARGUMENT)                                                       \
    values[i] = epilogue_argument(epilogue, x, row, column, type);                                  \
  else                                                                                              \
    values[i] = operation_apply(operation, type, operand_type, values[x], values[y], values[z]);
  PROGRAM(INSTRUCTION)
#undef INSTRUCTION
  return values[PROGRAM_LENGTH - 1];
}
