#include "cuda/plan/epilogue_part.h"

#include "core/operations.h"
#include "cuda/plan/forms.h"

static Form input_form(const MatrixView *view, bool in_pairs) {
  if (!view->data) return FORM_ABSENT;
  const Form columns = view->column_stride == 0 ? FORM_SAME_COLUMNS : view_form(view) & FORM_CONTIGUOUS;
  const bool pairs =
      in_pairs && view_form(view) & FORM_VECTORS && view->columns % 2 == 0 && TYPE_BYTES(view->type) <= 4;
  return FORM_OF(view->type, view->flags) | columns | (pairs ? FORM_PAIRS : 0) |
         (view->row_stride == 0 ? FORM_SAME_ROWS : 0);
}

static Form coefficient_form(const Coefficient *coefficient) {
  return coefficient->address ? FORM_OF(coefficient->type, coefficient->flags) : FORM_ABSENT;
}

static bool is_one(const Coefficient *coefficient, ElementType type) {
  return !coefficient->address && scalar_equals(coefficient->value, type, 1);
}

bool epilogue_is_scaled(const Problem *problem) {
  if (problem->k == 0 && !problem->sums.data) return false;  // The sum is zero, even if alpha is NaN.
  return !is_one(&problem->epilogue.alpha, problem->epilogue.type);
}

// Leaving beta out takes a kernel of its own, which pays only where a program makes instructions count.
static bool is_c_scaled(const Problem *problem) {
  const Epilogue *epilogue = &problem->epilogue;
  return !(epilogue->program && problem->c.data && epilogue_is_scaled(problem) &&
           is_one(&epilogue->beta, epilogue->type));
}

// Only numbers are written: nothing that users typed reaches the compiler.
static void define_program(Step *step, const Epilogue *epilogue) {
  const Program *program = epilogue->program;
  const int length = program ? program->length : 0;
  step_define(step, "PROGRAM_LENGTH", length);
  step_define(step, "EPILOGUE_TYPE", epilogue->type);
  step_define(step, "PROGRAM_TYPE", program ? program->instructions[length - 1].type : epilogue->type);
  step_write(step, "#define PROGRAM(X)");
  for (int i = 0; i < length; i++) {
    const Instruction *instruction = &program->instructions[i];
    step_write(step, " X(%d,%d,%d,%d,%d,%d,%d)", i, instruction->operation, instruction->type,
               instruction->operand_type, instruction->operands[0], instruction->operands[1],
               instruction->operands[2]);
  }
  step_write(step, "\n");
}

static void set_parameters(EpilogueParameters *parameters, const Problem *problem) {
  const Epilogue *epilogue = &problem->epilogue;
  parameters->out = problem->out, parameters->c = problem->c;
  parameters->alpha = epilogue->alpha, parameters->beta = epilogue->beta;
  for (int i = 0; i < epilogue->argument_count; i++) parameters->arguments[i] = problem->arguments[i];
  for (int i = 0; epilogue->program && i < epilogue->program->length; i++) {
    const Instruction *instruction = &epilogue->program->instructions[i];
    if (instruction->operation != OPERATION_CONSTANT) continue;
    const int index = instruction->operands[0];
    parameters->constants[index] = scalar_encode(epilogue->program->constants[index], instruction->type);
  }
}

void epilogue_attach_general(Step *step, EpilogueParameters *parameters, const Problem *problem) {
  set_parameters(parameters, problem);
  if (problem->epilogue.program)
    define_program(step, &problem->epilogue);
  else
    step_define(step, "PROGRAM_LENGTH", 0);
}

void epilogue_attach(Step *step, EpilogueParameters *parameters, const Problem *problem, bool in_pairs) {
  const Epilogue *epilogue = &problem->epilogue;
  set_parameters(parameters, problem);
  if (step->definitions_length < 0) return;
  step_define(step, "PRODUCT_TYPE", problem->sum_type);
  // To a general kernel, a single column is like any other.
  const MatrixView *out = &problem->out;
  Form out_form = step->general && out->column_stride > TYPE_BYTES(out->type) ? FORM_OF(out->type, out->flags)
                                                                              : view_form(out);
  // A group may begin at any column, so its pairs need not be aligned.
  if (problem->cut.axis == CUT_COLUMNS) out_form &= ~FORM_VECTORS, in_pairs = false;
  if (in_pairs && !step->general && view_has_only_pairs(out)) out_form |= FORM_PAIRS;
  step_define(step, "OUT_FORM", out_form);
  step_define(step, "C_FORM", input_form(&problem->c, in_pairs));
  step_define(step, "SCALED", epilogue_is_scaled(problem));
  step_define(step, "C_SCALED", is_c_scaled(problem));
  step_define(step, "ALPHA_FORM", coefficient_form(&epilogue->alpha));
  step_define(step, "BETA_FORM", problem->c.data ? coefficient_form(&epilogue->beta) : FORM_ABSENT);
  step_define(step, "LONG_PROGRAM", epilogue_instructions(problem) > 32);
  define_program(step, epilogue);
  step_define(step, "ARGUMENT_COUNT", epilogue->argument_count);
  step_write(step, "#define ARGUMENTS(X)");
  for (int i = 0; i < epilogue->argument_count; i++)
    step_write(step, " X(%d, %d)", i, input_form(&problem->arguments[i], in_pairs));
  step_write(step, "\n");
}

static double operation_instructions(const Instruction *instruction) {
  const int operation = instruction->operation;
  const ElementType type = instruction->operand_type;
  const bool function = (operation >= OPERATION_DIVIDE && operation <= OPERATION_POWER) ||
                        (operation >= OPERATION_SQRT && operation <= OPERATION_NORMAL_CDF) ||
                        (operation == OPERATION_ABSOLUTE && TYPE_IS_COMPLEX(type));
  if (!function) return operation <= OPERATION_CONSTANT ? 0 : type == TYPE_FLOAT32 ? 1 : 3;
  const bool long_winded = type != TYPE_FLOAT32 || operation == OPERATION_SIN || operation == OPERATION_COS ||
                           (operation >= OPERATION_FLOOR_DIVIDE && operation <= OPERATION_POWER);
  return TYPE_IS_COMPLEX(type) ? 400 : long_winded ? 100 : operation == OPERATION_NORMAL_CDF ? 34 : 14;
}

double epilogue_instructions(const Problem *problem) {
  const Epilogue *epilogue = &problem->epilogue;
  double count = epilogue_is_scaled(problem) + (problem->c.data ? 4 : 0);
  for (int i = 0; epilogue->program && i < epilogue->program->length; i++)
    count += operation_instructions(&epilogue->program->instructions[i]);
  return count;
}

double epilogue_bytes(const Problem *problem) {
  double bytes = 0;
  FOR_EACH_ROLE (role, problem)
    if (!role_lies_along(role, AXIS_K) && role != ROLE_SUMS)
      bytes += view_bytes(&problem->tensors[role], &problem->batch);
  return bytes;
}
