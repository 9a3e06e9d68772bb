#include "cuda/plan/group_steps.h"

#include "cuda/plan/arithmetic.h"
#include "cuda/plan/epilogue_part.h"
#include "cuda/plan/forms.h"
#include "cuda/plan/parts/parts.h"
#include "cuda/plan/run_steps.h"
#include "kernels/groups/group_parameters.h"

enum { MOST_TILE_ROWS = 128 };

const int64_t *add_starts_step(Plan *plan, const Groups *groups) {
  const TensorView *sizes = groups->sizes;
  int64_t *starts = (int64_t *)plan_reserve(plan, (groups_count(groups) + 1) * (int64_t)sizeof *starts);
  Step *step = plan_add_step(plan, "starts", 0);
  if (!step) return starts;
  step->blocks = 1, step->threads = 32;
  *STEP_PARAMETERS(step, StartsParameters) =
      (StartsParameters){{sizes->data, 1, sizes->sizes[0], 0, sizes->strides[0], .type = sizes->type,
                          .flags = tensor_flags(sizes)},
                         groups->length,
                         starts};
  return starts;
}

// Where groups cut the rows, their matrices overlap: see schedule/ragged.h.
static MatrixView reserve_sums(Plan *plan, const Problem *piece, int axis, int tile_rows) {
  if (axis == AXIS_K)
    return plan_reserve_matrices(plan, piece->sum_type, piece->m, piece->n, &piece->batch, NULL);
  const int64_t rows = piece->m + (piece->batch.sizes[0] - 1) * tile_rows;
  MatrixView sums = plan_reserve_matrices(plan, piece->sum_type, rows, piece->n, &(Batch){{1, 1, 1}}, NULL);
  sums.rows = piece->m, sums.batch_strides[0] = tile_rows * sums.row_stride;
  return sums;
}

int64_t groups_sums_bytes(const Problem *piece, int axis) {
  Plan plan = plan_for_weighing(NULL);
  if (piece->k > 0) (void)reserve_sums(&plan, piece, axis, MOST_TILE_ROWS);
  return plan.workspace_bytes;
}

static bool add_multiply_step(Plan *plan, const Problem *piece, const MatrixView *sums, const Method *method,
                              int axis, const GroupCuts *cuts) {
  const int64_t count = piece->batch.sizes[0];
  Problem plain = *piece;
  problem_redirect_sums(&plain, sums);
  if (axis == AXIS_M) plain.m += (count - 1) * method->tile->rows, plain.batch.sizes[0] = 1;
  Multiply multiply = multiply_of(method, &plain);
  if (axis == AXIS_K) {
    // A group may begin at any depth. As an unused batch stride, that counts when alignment is judged.
    multiply.a.batch_strides[1] = multiply.a.column_stride,
    multiply.b.batch_strides[1] = multiply.b.column_stride;
    multiply.part_depth = DIVIDE_UP(piece->k, count);  // For the estimate alone.
  }
  if (!portable_family.add_step(plan, &multiply)) return false;
  if (!plan->steps) return true;
  ScheduleParameters *schedule =
      &STEP_PARAMETERS(&plan->steps[plan->step_count - 1], MultiplyParameters)->schedule;
  schedule->batch = piece->batch, schedule->cuts = *cuts;
  return true;
}

bool groups_choose_method(Method *method, const Hardware *hardware, const Problem *piece, int axis) {
  Method tried = {.family = &portable_family,
                  .source = &dense_source,
                  .schedule = axis == AXIS_M ? &ragged_schedule : &segments_schedule,
                  .sink = &store_sink,
                  .part_depth = piece->k};
  double best = INFINITY;
  for (tried.arithmetic = 0; tried.arithmetic < ARITHMETIC_COUNT; tried.arithmetic++) {
    const unsigned bit = dense_source.arithmetics & 1u << tried.arithmetic;
    Plan layout = plan_for_weighing(hardware);
    const MatrixView any = reserve_sums(&layout, piece, axis, 0);
    Problem plain = *piece;
    problem_redirect_sums(&plain, &any);
    if (!arithmetic_serves(tried.arithmetic, hardware, &plain) ||
        arithmetic_deepest_part(tried.arithmetic, &plain) < piece->k)
      continue;
    for (int i = 0; i < portable_family.tile_count; i++) {
      tried.tile = &portable_family.tiles[i];
      if (!(tried.tile->arithmetics & bit) || tried.tile->layers > 1 || tried.tile->rows > MOST_TILE_ROWS)
        continue;
      Plan plan = plan_for_weighing(hardware);
      const MatrixView sums = reserve_sums(&plan, piece, axis, tried.tile->rows);
      if (add_multiply_step(&plan, piece, &sums, &tried, axis, NULL) && plan.seconds < best)
        *method = tried, best = plan.seconds;
    }
  }
  return best < INFINITY;
}

void add_group_steps(Plan *plan, const Problem *piece, const Method *method, int axis,
                     const GroupCuts *cuts) {
  enum { RUN = 4 };
  MatrixView sums = {.type = piece->sum_type};
  if (piece->k > 0) {
    sums = reserve_sums(plan, piece, axis, method->tile->rows);
    (void)add_multiply_step(plan, piece, &sums, method, axis, cuts);  // As when it was chosen.
  }
  Step *step = plan_add_step(plan, "regroup", 0);
  if (!step) return;
  RegroupParameters *parameters = STEP_PARAMETERS(step, RegroupParameters);
  parameters->grid = run_grid(step, axis == AXIS_M ? &(Batch){{1, 1, 1}} : &piece->batch, piece->m,
                              DIVIDE_UP(piece->n, RUN), 1, 0);
  parameters->sums = sums, parameters->cuts = *cuts, parameters->group_count = piece->batch.sizes[0];
  step_define(step, "RUN", RUN);
  step_define(step, "CUTS_ROWS", axis == AXIS_M);
  step_define(step, "SUMS_FORM", sums.data ? view_form(&sums) : sums.type);
  epilogue_attach(step, &parameters->epilogue, piece, false);
}
