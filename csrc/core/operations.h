// What each operation of an epilogue program computes. Host and GPU.
#pragma once
#include "core/convert.h"

typedef enum {
  // Inputs, which whoever runs the program supplies.
  OPERATION_SUM,       // alpha * (a @ b) + beta * c.
  OPERATION_CONSTANT,  // Program.constants[operands[0]].
  OPERATION_ARGUMENT,  // Epilogue.arguments[operands[0]] at this element, converted to the instruction's
                       // type.
  // Everything else is operation_apply.
  OPERATION_CONVERT,
  OPERATION_ADD,
  OPERATION_MULTIPLY,
  OPERATION_COUNT
} Operation;

INLINE Scalar operation_apply(int operation, ElementType type, ElementType operand_type, Scalar x, Scalar y,
                              Scalar z) {
  (void)z;
  switch (operation) {
    case OPERATION_ADD: return scalar_add(x, y, type);
    case OPERATION_MULTIPLY: return scalar_multiply(x, y, type);
    default: return scalar_convert(x, operand_type, type);
  }
}
