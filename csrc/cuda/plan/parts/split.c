// float32 and complex64 on the float16 tensor cores: split, multiply under the guard, and make natively
// whatever the guard gave up.
#include "cuda/plan/arithmetic.h"
#include "cuda/plan/forecast_steps.h"
#include "cuda/plan/forms.h"
#include "cuda/plan/parts/parts.h"
#include "kernels/emulation/split_parameters.h"

// Reserves an operand's halves and summaries. Each of its lines becomes `spread`, each value `reals`.
static SplitOperand reserve_halves(Plan *plan, const MatrixView *source, const Batch *batch, int spread,
                                   int reals) {
  const GroupCuts *cuts = &plan->cuts;
  const int overhang = cuts->strips ? SPLIT_LINE_PADDING : 0;  // A group's tiles begin on any line.
  const int64_t lines = source->rows * spread,
                padded = ROUND_UP(source->rows + overhang, SPLIT_LINE_PADDING) * spread;
  SplitOperand operand = {.guarded.source = *source, .batch = view_own_batch(source, batch)};
  int64_t columns = 2 * ROUND_UP(source->columns * reals, SPLIT_GROUP);
  const MatrixView *like = source;
  if (cuts->starts && !cuts->strips) {
    operand.guarded.starts = cuts->starts, operand.batch = *batch, like = NULL;
    columns += 2 * SPLIT_GROUP * cuts->count;
    // A group begins at any depth. As an unused batch stride, that counts when alignment is judged.
    operand.guarded.source.batch_strides[1] = source->column_stride;
  }
  operand.halves = plan_reserve_matrices(plan, TYPE_FLOAT16, lines, columns, batch, source);
  operand.guarded.summaries =
      plan_reserve_matrices(plan, TYPE_UINT8, 1, padded * (int64_t)sizeof(LineSummary), batch, like);
  operand.guarded.places = plan_reserve_matrices(plan, TYPE_INT32, 1, lines * SHORT_LINE, batch, like);
  operand.matrix_blocks = divisor_of(padded / SPLIT_LINES);
  operand.blocks = padded / SPLIT_LINES * batch_count(&operand.batch);
  return operand;
}

// Of one matrix's line, on average.
static int64_t line_halves(const SplitOperand *operand) {
  return operand->halves.columns / (operand->guarded.starts ? operand->batch.sizes[0] : 1);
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
  const double rounds = 2 * ceil((double)line_halves(&parameters->a) / (4.0 * threads)) + 1;
  const double waves = ceil(blocks * threads / SPLIT_THREADS / hardware->multiprocessors);
  return overlapped(cycles_to_seconds(hardware, waves * rounds * costs.run_latency),
                    memory_seconds(hardware, bytes * costs.split_factor));
}

static void define_sources(Step *step, const GuardedOperand *a, const GuardedOperand *b) {
  step_define_form(step, "A_SOURCE_FORM", &a->source);
  step_define_form(step, "B_SOURCE_FORM", &b->source);
}

static bool add_split_step(Plan *plan, const SplitParameters *parameters, ElementType sum_type) {
  const int64_t blocks = parameters->a.blocks + parameters->b.blocks;
  if (blocks > INT32_MAX) return false;
  // A thread takes two runs at a time.
  const int64_t wanted =
      ROUND_UP(DIVIDE_UP(line_halves(&parameters->a) / 2 * SPLIT_LINES, 2 * SPLIT_RUN), 32);
  const int threads = wanted > 2 * SPLIT_THREADS ? SPLIT_THREADS : (int)MINIMUM(wanted, SPLIT_THREADS / 2);
  Step *step = plan_add_step(plan, "split", split_seconds(plan->hardware, parameters, threads));
  if (!step) return true;
  step->blocks = blocks;
  step->threads = threads;
  step->shared_bytes = MAXIMUM(SPLIT_THREADS / 32, 1 + SHORT_LINE) * SPLIT_LINES * 4;
  *STEP_PARAMETERS(step, SplitParameters) = *parameters;
  step_define(step, "SUM_TYPE", sum_type);
  step_define(step, "FORECAST", step->general || parameters->a.balance.forecast);
  if (parameters->a.guarded.starts) step_define(step, "CUT", CUT_DEPTH);
  define_sources(step, &parameters->a.guarded, &parameters->b.guarded);
  return true;
}

static int64_t cell_count(const Marks *marks, const Multiply *multiply) {
  return marks->rows * marks->columns * multiply->parts * batch_count(&multiply->problem->batch);
}

// A cell is what one warp of the split multiply holds.
static Marks reserve_marks(Plan *plan, const Multiply *multiply) {
  const int rows = multiply->tile->warp_rows,
            columns = multiply->tile->warp_columns / multiply->column_spread;
  Marks marks = {.any = (int *)plan_reserve(plan, sizeof(int)),
                 .rows = DIVIDE_UP(multiply->problem->m, rows),
                 .columns = DIVIDE_UP(multiply->problem->n, columns),
                 .row_shift = __builtin_ctz(rows),
                 .column_shift = __builtin_ctz(columns)};
  marks.cells = (uint8_t *)plan_reserve(plan, cell_count(&marks, multiply));
  return marks;
}

static void attach(Step *step, void *parameters, const Hardware *hardware, const Multiply *multiply) {
  const Guard *guard = memcpy(parameters, multiply->source_parameters, sizeof *guard);
  if (multiply->source->selective) return;
  define_sources(step, &guard->a, &guard->b);
  step_define(step, "NATIVE_TYPE", hardware->float64_slowdown <= 2 ? TYPE_FLOAT64 : TYPE_FLOAT32);
}

// It is expected to find nothing to do, and costs only its launch.
static bool add_leftover_step(Plan *plan, const Multiply *whole, const Method *fallback, const Guard *guard) {
  static const Source leftover = {
      .header = "kernels/source/split_leftover.h", .selective = true, .attach = attach};
  Method method = *fallback;
  method.source = &leftover, method.schedule = whole->schedule, method.sink = whole->schedule->sink;
  method.part_depth = whole->parts > 1 ? whole->part_depth : whole->problem->k;
  Multiply native = multiply_of(&method, whole->stored);
  native.source_parameters = guard;
  const double seconds = plan->seconds;
  plan->condition = plan->refusal = (Condition){guard->marks.any, 1};
  const bool added = method.family->add_step(plan, &native);
  plan->condition = (Condition){0};
  plan->seconds = seconds + costs.launch_seconds;
  return added;
}

// Sums lose a little to truncation in every run, which must stay below what a plain float32 sum of that depth
// loses to rounding. That is less where there are too few tiles for anyone to sum the whole depth in one
// piece.
static int run_stages(const Hardware *hardware, const Problem *problem) {
  if (problem->cut.axis == CUT_DEPTH) return 1;  // A group may be short.
  const bool many_tiles = (double)problem->m * (double)problem->n >= 128.0 * 128 * hardware->multiprocessors;
  return problem->k >= 2048 && many_tiles ? 4 : problem->k >= 512 ? 2 : 1;
}

static bool add_steps(Plan *plan, const Multiply *multiply, const Method *method, const Method *fallback) {
  if (plan->condition.flag || method->repacks ||
      (multiply->problem->cut.axis == CUT_DEPTH && multiply->parts > 1))
    return false;
  const Problem *problem = multiply->problem;
  const int reals = multiply->column_spread;
  const Marks marks = reserve_marks(plan, multiply);
  SplitParameters split = {.a = reserve_halves(plan, &multiply->a, &problem->batch, 1, reals),
                           .marks = marks,
                           .cell_count = cell_count(&marks, multiply)};
  if (reals == 1 && problem_is_gram(problem))
    split.b = split.a, split.b.blocks = 0;
  else
    split.b = reserve_halves(plan, &multiply->b, &problem->batch, reals, reals);
  // Short sums that take over two thirds of the native time do not make up for the split's.
  const int64_t quick_terms = MINIMUM(2 * multiply->part_depth / 3 / SHORT_TERM_COST, SHORT_LINE);
  split.a.balance = add_forecast_steps(plan, problem, (int)quick_terms);
  split.b.balance = balance_opposite(split.a.balance);

  const Guard guard = {split.a.guarded, split.b.guarded, marks};
  Multiply halves = *multiply;
  halves.a = split.a.halves, halves.b = split.b.halves;
  halves.part_depth *= 2 * (int64_t)reals;
  halves.run_stages = run_stages(plan->hardware, problem);
  halves.source_result_cycles = costs.guard_result_cycles, halves.source_parameters = &guard;
  if (!add_split_step(plan, &split, multiply->sum_type)) return false;
  plan->condition = unless_refused(&split.a.balance);
  const bool added = method->family->add_step(plan, &halves);
  plan->condition = (Condition){0};
  return added && add_leftover_step(plan, multiply, fallback, &guard);
}

// The fallback has the best tile that any size of epilogue allows. Small tiles compile fastest, and spread a
// few marked cells over many multiprocessors.
static bool serves(Method *fallback, const Hardware *hardware, const Problem *problem) {
  // Each size of the halves, up to 4 times the operand's, must fit a coordinate.
  const int64_t longest =
      MAXIMUM(MAXIMUM(problem->m, problem->n), MAXIMUM(problem->k, batch_count(&problem->batch)));
  if (!arithmetic_serves(ARITHMETIC_SPLIT, hardware, problem) || problem->k < SPLIT_LEAST_DEPTH ||
      longest > TENSOR_MAP_LARGEST_SIZE / 4)
    return false;
  double best = INFINITY;
  Method native = {.family = &portable_family, .source = &dense_source, .part_depth = problem->k};
  for (native.arithmetic = ARITHMETIC_SCALAR; native.arithmetic <= ARITHMETIC_DOUBLE; native.arithmetic++)
    for (int i = 0; i < portable_family.tile_count; i++) {
      const Tile *tile = native.tile = &portable_family.tiles[i];
      if (tile->rows != tile->columns || tile->rows > 64 || tile->layers > 1 ||
          !(tile->arithmetics >> native.arithmetic & 1) ||
          !arithmetic_serves(native.arithmetic, hardware, problem))
        continue;
      for (int j = 0; j < COUNT_OF(schedules); j++)
        if (schedules[j]->offers(problem, &native))
          native.schedule = schedules[j], native.sink = schedules[j]->sink;
      Plan plan = plan_for_weighing(hardware);
      const Multiply multiply = multiply_of(&native, problem);
      if (portable_family.add_step(&plan, &multiply) && plan.seconds < best)
        best = plan.seconds, *fallback = native;
    }
  return best < INFINITY;
}

const Source split_source = {.header = "kernels/source/split.h",
                             .arithmetics = 1 << ARITHMETIC_SPLIT,
                             .uneven = true,
                             .spreads_complex = true,
                             .serves = serves,
                             .add_steps = add_steps,
                             .attach = attach};
