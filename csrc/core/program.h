// An epilogue program: a short, typed list of operations on one finished sum.
#pragma once
#include "core/scalar.h"

enum { PROGRAM_MOST_INSTRUCTIONS = 128, PROGRAM_MOST_CONSTANTS = 32, PROGRAM_MOST_ARGUMENTS = 8 };

// Instruction i defines value i, of `type`. The last value is converted to the result's type.
// Values are bool, int64, uint64, float32, float64, complex64 or complex128.
typedef struct {
  uint8_t operation;  // An Operation of core/operations.h.
  uint8_t type;
  uint8_t operand_type;  // Of all the operands, but for the bool condition of OPERATION_WHERE.
  uint8_t operands[3];   // Earlier values; 0 where unused. Constants and arguments have their number first.
} Instruction;

// Kernels are specialised for the instructions, and are handed the constants at each launch.
typedef struct {
  int length, constant_count;
  Instruction instructions[PROGRAM_MOST_INSTRUCTIONS];
  Scalar constants[PROGRAM_MOST_CONSTANTS];  // Each in the type of the instruction that reads it.
} Program;

#ifndef __CUDACC_RTC__
#include "core/status.h"

// Checks traced instructions, so that no back end need, and converts each constant from its entry in
// `constant_types` to the type of the one instruction that reads it.
Status program_build(Program *program, const Instruction *instructions, int length, const Scalar *constants,
                     const ElementType *constant_types, int constant_count, int argument_count);

// The name of an Operation, without its prefix.
const char *operation_name(int operation);
#endif
