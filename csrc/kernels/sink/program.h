// The epilogue's program, for one element.
#pragma once
#if PROGRAM_LENGTH > 0
#include "core/operations.h"
#endif

// Replaces the scaled sum in `value` by the program's. The user defines READ_ARGUMENT(index, type).
#define PROGRAM_RUN(value, encoded_constants)                       \
  do {                                                              \
    const Scalar scaled = (value);                                  \
    const Bits *const constants = (encoded_constants);              \
    Scalar values[MAXIMUM(PROGRAM_LENGTH, PROGRAM_MOST_CONSTANTS)]; \
    PROGRAM(PROGRAM_STEP)                                           \
    (value) = values[PROGRAM_LENGTH - 1];                           \
  } while (0)

#define PROGRAM_STEP(i, operation, type, operand_type, x, y, z)               \
  if ((operation) == OPERATION_SUM)                                           \
    values[i] = scalar_convert(scaled, EPILOGUE_TYPE, type);                  \
  else if ((operation) == OPERATION_CONSTANT)                                 \
    values[i] = scalar_decode(constants[(x) % PROGRAM_MOST_CONSTANTS], type); \
  else if ((operation) == OPERATION_ARGUMENT)                                 \
    values[i] = READ_ARGUMENT(x, type);                                       \
  else                                                                        \
    values[i] = operation_apply(operation, type, operand_type, values[x], values[y], values[z]);
