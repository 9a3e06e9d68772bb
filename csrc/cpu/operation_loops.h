// The epilogue's loops and Convert's, included by each instruction set, which gives TARGET, TRANSPOSE
// and the name LOOPS.
#include "core/coefficient.h"
#include "cpu/coding_loops.h"
#include "cpu/convert_loops.h"
#include "cpu/fold_loops.h"

TARGET INLINE void scale_as(char *restrict values, const char *restrict c, Scalar alpha, Scalar beta,
                            ElementType type, int count) {
  for (int i = 0; i < count; i++) {
    const Scalar scaled = scale_term(alpha, run_load(values, i, type), type);
    run_store(values, i, c ? scalar_add(scaled, scale_term(beta, run_load(c, i, type), type), type) : scaled,
              type);
  }
}

TARGET static void scale(char *restrict values, const char *restrict c, Scalar alpha, Scalar beta,
                         ElementType type, int count) {
  switch (type) {
    case TYPE_FLOAT32: scale_as(values, c, alpha, beta, TYPE_FLOAT32, count); break;
    case TYPE_FLOAT64: scale_as(values, c, alpha, beta, TYPE_FLOAT64, count); break;
    case TYPE_COMPLEX64: scale_as(values, c, alpha, beta, TYPE_COMPLEX64, count); break;
    case TYPE_COMPLEX128: scale_as(values, c, alpha, beta, TYPE_COMPLEX128, count); break;
    default: scale_as(values, c, alpha, beta, TYPE_INT64, count);
  }
}

TARGET INLINE void apply_as(char *restrict values, const char *const operands[3], int count, int operation,
                            int operand_count, ElementType operand_type) {
  const ElementType type = operation_type(operation, operand_type);
  const char *restrict x = operands[0], *restrict y = operands[1], *restrict z = operands[2];
  for (int i = 0; i < count; i++) {
    const Scalar first = run_load(x, i, operation == OPERATION_WHERE ? TYPE_BOOL : operand_type);
    const Scalar second = operand_count > 1 ? run_load(y, i, operand_type) : scalar_zero();
    const Scalar third = operand_count > 2 ? run_load(z, i, operand_type) : scalar_zero();
    run_store(values, i, operation_apply(operation, type, operand_type, first, second, third), type);
  }
}

// A loop for each operation and each type that it takes.
#define APPLY_TO(type, name, operand_count, operand_types)                  \
  if ((operand_types) >> (type) & 1 && instruction->operand_type == (type)) \
    apply_as(values, operands, count, OPERATION_##name, operand_count, type);
#define DEFINE_OPERATION(name, ...)                                                      \
  TARGET static void apply_##name(char *restrict values, const Instruction *instruction, \
                                  const char *const operands[3], int count) {            \
    APPLY_TO(TYPE_BOOL, name, __VA_ARGS__)                                               \
    APPLY_TO(TYPE_INT64, name, __VA_ARGS__)                                              \
    APPLY_TO(TYPE_UINT64, name, __VA_ARGS__)                                             \
    APPLY_TO(TYPE_FLOAT32, name, __VA_ARGS__)                                            \
    APPLY_TO(TYPE_FLOAT64, name, __VA_ARGS__)                                            \
    APPLY_TO(TYPE_COMPLEX64, name, __VA_ARGS__)                                          \
    APPLY_TO(TYPE_COMPLEX128, name, __VA_ARGS__)                                         \
  }
FOR_EACH_OPERATION(DEFINE_OPERATION)

#define OPERATION_ENTRY(name, ...) [OPERATION_##name] = apply_##name,
const Loops LOOPS = {{FOR_EACH_CONVERTER(CONVERTER_ENTRY)},
                     scale,
                     {FOR_EACH_OPERATION(OPERATION_ENTRY)},
                     fold,
                     {FOR_EACH_FORMAT(LEVELS_ENTRY)},
                     weights,
                     magnitudes,
                     {FOR_EACH_FORMAT(CODES_ENTRY)},
                     TRANSPOSE};
