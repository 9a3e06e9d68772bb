// Checks a traced epilogue and makes a Program of it.
#include "core/program.h"

#include "core/operations.h"

#define OPERATION_TRAITS(name, operand_count, operand_types) {#name, operand_count, operand_types},
static const struct {
  const char *name;
  int operand_count, operand_types;
} traits[OPERATION_COUNT] = {{"SUM", 0, ON_NUMBERS},
                             {"CONSTANT", 0, ON_ALL},
                             {"ARGUMENT", 0, ON_ALL},
                             FOR_EACH_OPERATION(OPERATION_TRAITS)};

const char *operation_name(int operation) {
  return traits[operation].name;
}

static bool type_in(int types, ElementType type) {
  return type < TYPE_COUNT && (types >> type & 1);
}

static bool instruction_is_valid(const Instruction *instructions, int index, int constant_count,
                                 int argument_count) {
  const Instruction *instruction = &instructions[index];
  const int operation = instruction->operation;
  if (operation >= OPERATION_COUNT || !type_in(ON_ALL, instruction->type) ||
      !type_in(traits[operation].operand_types, instruction->operand_type))
    return false;
  if (operation != OPERATION_CONVERT &&
      instruction->type != operation_type(operation, instruction->operand_type))
    return false;
  for (int i = 0; i < COUNT_OF(instruction->operands); i++) {
    const int operand = instruction->operands[i];
    if (i < traits[operation].operand_count) {
      const ElementType expected =
          operation == OPERATION_WHERE && i == 0 ? TYPE_BOOL : instruction->operand_type;
      if (operand >= index || instructions[operand].type != expected) return false;
    } else if (i == 0 && operation != OPERATION_SUM) {
      if (operand >= (operation == OPERATION_CONSTANT ? constant_count : argument_count)) return false;
    } else if (operand != 0) {
      return false;
    }
  }
  return true;
}

Status program_build(Program *program, const Instruction *instructions, int length, const Scalar *constants,
                     const ElementType *constant_types, int constant_count, int argument_count) {
  if (length < 1 || length > PROGRAM_MOST_INSTRUCTIONS)
    return fail(STATUS_VALUE_ERROR, "epilogue has %d operations; the limit is %d", length,
                PROGRAM_MOST_INSTRUCTIONS);
  if (constant_count > PROGRAM_MOST_CONSTANTS)
    return fail(STATUS_VALUE_ERROR, "epilogue has %d numbers; the limit is %d", constant_count,
                PROGRAM_MOST_CONSTANTS);
  memset(program, 0, sizeof *program);  // Programs are compared and hashed as bytes.
  program->length = length;
  program->constant_count = constant_count;
  for (int i = 0; i < length; i++) {
    if (!instruction_is_valid(instructions, i, constant_count, argument_count))
      return fail(STATUS_VALUE_ERROR, "operation %d of the traced epilogue is malformed", i);
    program->instructions[i] = instructions[i];
    if (instructions[i].operation == OPERATION_CONSTANT) {
      const int number = instructions[i].operands[0];
      program->constants[number] =
          scalar_convert(constants[number], constant_types[number], instructions[i].type);
    }
  }
  return STATUS_OK;
}
