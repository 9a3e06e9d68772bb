#include "cuda/plan/split_method.h"

#include "cuda/plan/arithmetic.h"
#include "cuda/plan/forms.h"

// Reserves an operand's halves and summaries. Each of its lines becomes `spread`, each value `reals`.
static SplitOperand reserve_halves(Plan *plan, const MatrixView *source, const Batch *batch, int spread,
                                   int reals) {
  const int64_t lines = source->rows * spread, padded = ROUND_UP(source->rows, SPLIT_LINE_PADDING) * spread;
  SplitOperand operand = {.guarded.source = *source, .batch = view_own_batch(source, batch)};
  operand.halves = plan_reserve_matrices(plan, TYPE_FLOAT16, lines,
                                         2 * ROUND_UP(source->columns * reals, SPLIT_GROUP), batch, source);
  operand.guarded.summaries =
      plan_reserve_matrices(plan, TYPE_UINT8, 1, padded * (int64_t)sizeof(LineSummary), batch, source);
  operand.guarded.places = plan_reserve_matrices(plan, TYPE_INT32, 1, lines * SHORT_LINE, batch, source);
  operand.matrix_blocks = divisor_of(padded / SPLIT_LINES);
  operand.blocks = padded / SPLIT_LINES * batch_count(&operand.batch);
  return operand;
}

// A block has whole lines to itself, so a few long ones leave most of the GPU idle.
static double split_seconds(const Hardware *hardware, const SplitParameters *parameters, int threads) {
  double bytes = 0, blocks = 0;
  for (int side = 0; side < 2; side++) {
    const SplitOperand *operand = side ? &parameters->b : &parameters->a;
    if (operand->blocks == 0) continue;
    bytes +=
        view_bytes(&operand->halves, &operand->batch) + view_bytes(&operand->guarded.source, &operand->batch);
    blocks += ceil((double)operand->halves.rows / SPLIT_LINES) * (double)batch_count(&operand->batch);
  }
  const double rounds = 2 * ceil((double)parameters->a.halves.columns / (4.0 * threads)) + 1;
  const double waves = ceil(blocks * threads / SPLIT_THREADS / hardware->multiprocessors);
  return overlapped(cycles_to_seconds(hardware, waves * rounds * costs.run_latency),
                    memory_seconds(hardware, bytes * costs.split_factor));
}

static bool add_split_step(Plan *plan, const SplitParameters *parameters, ElementType sum_type) {
  const int64_t blocks = parameters->a.blocks + parameters->b.blocks;
  if (blocks > INT32_MAX) return false;
  // A thread takes two runs at a time.
  const int64_t wanted =
      ROUND_UP(DIVIDE_UP(parameters->a.halves.columns / 2 * SPLIT_LINES, 2 * SPLIT_RUN), 32);
  const int threads = wanted > 2 * SPLIT_THREADS ? SPLIT_THREADS : (int)MINIMUM(wanted, SPLIT_THREADS / 2);
  Step *step = plan_add_step(plan, "split", split_seconds(plan->hardware, parameters, threads));
  if (!step) return true;
  step->blocks = blocks;
  step->threads = threads;
  step->shared_bytes = MAXIMUM(SPLIT_THREADS / 32, 1 + SHORT_LINE) * SPLIT_LINES * 4;
  step->parameters.split = *parameters;
  step_define(step, "SUM_TYPE", sum_type);
  step_define(step, "A_SOURCE_FORM", view_form(&parameters->a.guarded.source));
  step_define(step, "B_SOURCE_FORM", view_form(&parameters->b.guarded.source));
  return true;
}

// A cell is what one warp of the split multiply holds.
static Marks reserve_marks(Plan *plan, const Multiply *multiply) {
  const int rows = multiply->tile->warp_rows,
            columns = multiply->tile->warp_columns / multiply_column_spread(multiply);
  Marks marks = {.any = (int *)plan_reserve(plan, sizeof(int)),
                 .rows = DIVIDE_UP(multiply->problem->m, rows),
                 .columns = DIVIDE_UP(multiply->problem->n, columns),
                 .row_shift = __builtin_ctz(rows),
                 .column_shift = __builtin_ctz(columns)};
  marks.cells = (uint8_t *)plan_reserve(
      plan, marks.rows * marks.columns * multiply->parts * batch_count(&multiply->problem->batch));
  return marks;
}

// It is expected to find nothing to do, and costs only its launch.
static bool add_native_step(Plan *plan, const Method *method, const Multiply *whole, const Marks *marks) {
  Multiply native = *whole;
  native.tile = method->native_tile, native.masked = true, native.marks = *marks;
  arithmetic_choose(&native, method->native_arithmetic, whole->problem);
  const double seconds = plan->seconds;
  plan->condition = (Condition){marks->any, 1};
  const bool added = portable_family.add_step(plan, &native);
  plan->condition = (Condition){0};
  plan->seconds = seconds + costs.launch_seconds;
  return added;
}

bool add_split_multiply(Plan *plan, const Method *method, const Multiply *multiply) {
  if (plan->condition.flag || method->repacks || !method->native_tile) return false;
  const Problem *problem = multiply->problem;
  const int reals = multiply_column_spread(multiply);
  if (problem->k > INT32_MAX / 4) return false;  // The places of nonzeros have 32 bits.
  Multiply halves = *multiply;
  halves.marks = reserve_marks(plan, multiply);
  SplitParameters split = {.a = reserve_halves(plan, &multiply->a, &problem->batch, 1, reals),
                           .any_marked = halves.marks.any};
  if (reals == 1 && problem_is_gram(problem))
    split.b = split.a, split.b.blocks = 0;
  else
    split.b = reserve_halves(plan, &multiply->b, &problem->batch, reals, reals);

  halves.a = split.a.halves, halves.guarded_a = split.a.guarded;
  halves.b = split.b.halves, halves.guarded_b = split.b.guarded;
  halves.part_depth *= 2 * (int64_t)reals;
  return add_split_step(plan, &split, multiply->sum_type) && method->family->add_step(plan, &halves) &&
         add_native_step(plan, method, multiply, &halves.marks);
}
