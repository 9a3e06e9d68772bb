// a @ a.T and a @ a.conj().T at half the work: the squares on and above the diagonal, and a sink that mirrors
// them.
#include "cuda/plan/parts/parts.h"

// Smaller ones have too few tiles to gain, and may be best without any.
bool triangle_conjugates(const Problem *problem) {
  return problem->m > 128 && problem_is_hermitian(problem);
}

// Units make up squares where both their sides are powers of two.
static bool offers(const Problem *problem, const Method *method) {
  return problem->m > 1 && (problem_is_gram(problem) || triangle_conjugates(problem)) &&
         __builtin_popcount(method->tile->rows * method->tile->columns) == 1;
}

static UnitGrid grid(const Problem *problem, int unit_rows, int unit_columns) {
  const int side = MAXIMUM(unit_rows, unit_columns), per_square = side / MINIMUM(unit_rows, unit_columns);
  const int64_t squares = DIVIDE_UP(problem->m, side);
  return (UnitGrid){squares, squares, squares * (squares + 1) / 2 * per_square, side};
}

// Boxes are mirrored after their epilogue, which must then be symmetric too.
static bool may_stage(const Problem *problem) {
  for (int i = 0; i < problem->epilogue.argument_count; i++)
    if (problem->arguments[i].row_stride || problem->arguments[i].column_stride) return false;
  return !problem->c.data && !triangle_conjugates(problem);
}

static void attach(Step *step, void *parameters, const Multiply *multiply) {
  (void)parameters;
  step_define(step, "CONJUGATES", triangle_conjugates(multiply->problem));
}

static const Sink mirror_sink = {"kernels/sink/mirror.h", 2, may_stage, attach};
const Schedule triangle_schedule = {"kernels/schedule/triangle.h", "_triangle", &mirror_sink, offers,
                                    .grid = grid};
