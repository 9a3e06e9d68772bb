// a @ a.T at half the work: the squares on and above the diagonal, and a sink that mirrors them.
#include "cuda/plan/parts/parts.h"

// Units make up squares where both their sides are powers of two.
static bool offers(const Problem *problem, const Method *method) {
  return problem->m > 1 && problem_is_gram(problem) &&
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
  return !problem->c.data;
}

static const Sink mirror_sink = {"kernels/sink/mirror.h", 2, may_stage, NULL};
const Schedule triangle_schedule = {
    "kernels/schedule/triangle.h", "_triangle", &mirror_sink, offers, grid, NULL};
