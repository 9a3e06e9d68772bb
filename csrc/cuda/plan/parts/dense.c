// Operands as they are, or packed where the family cannot take them so.
#include "cuda/plan/forms.h"
#include "cuda/plan/parts/parts.h"
#include "cuda/plan/run_steps.h"

// Packs an operand, keeping its orientation if the multiply-add allows and its rows are not too short.
static MatrixView add_pack(Plan *plan, const Multiply *multiply, const MatrixView *operand,
                           ElementType type) {
  const Batch *batch = &multiply->problem->batch, own = view_own_batch(operand, batch);
  const bool keeps_lines = !multiply->tile->general && !view_is_row_major(operand) &&
                           operand->rows >= MINIMUM(32, operand->columns) &&
                           !multiply_cuts_lines(multiply, operand);
  const bool lines_first =
      (keeps_lines || multiply_cuts_depth(multiply)) &&
      (multiply->arithmetic == ARITHMETIC_HALF || multiply->arithmetic == ARITHMETIC_DOUBLE);
  const MatrixView source = lines_first ? matrix_transpose(operand) : *operand;
  const MatrixView packed = plan_reserve_matrices(plan, type, source.rows, source.columns, batch, operand);
  add_pack_step(plan, &packed, &source, &own);
  return lines_first ? matrix_transpose(&packed) : packed;
}

// False if it is asked to repack an operand for which there is no such choice.
static bool prepare_operand(Plan *plan, const Method *method, const Multiply *multiply, MatrixView *operand,
                            ElementType type, bool repacks) {
  const Intake intake = method->family->intake ? method->family->intake(multiply, operand, type) : TAKEN;
  if (repacks && intake != TAKEN_SLOWLY) return false;
  if (repacks || intake == NOT_TAKEN) *operand = add_pack(plan, multiply, operand, type);
  return true;
}

static bool add_steps(Plan *plan, const Multiply *multiply, const Method *method, const Method *fallback) {
  (void)fallback;
  Multiply packed = *multiply;
  const bool is_gram = problem_is_gram(multiply->problem);
  if (!prepare_operand(plan, method, &packed, &packed.a, packed.a_type, method->repacks & 1)) return false;
  if (is_gram) packed.b = packed.a;
  if (is_gram ? method->repacks & 2
              : !prepare_operand(plan, method, &packed, &packed.b, packed.b_type, method->repacks & 2))
    return false;
  return method->family->add_step(plan, &packed);
}

const Source dense_source = {.header = "kernels/source/dense.h",
                             .arithmetics = 1 << ARITHMETIC_SCALAR | 1 << ARITHMETIC_DOUBLE |
                                            1 << ARITHMETIC_HALF | 1 << ARITHMETIC_INTEGER |
                                            1 << ARITHMETIC_FLOAT8 | 1 << ARITHMETIC_TF32,
                             .add_steps = add_steps};
