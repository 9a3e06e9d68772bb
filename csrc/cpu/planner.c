// The planner: the model in cycles.c chooses the route, then the tiles that keep every thread busy.
#include "cpu/plan.h"

#include <stdlib.h>

#include "cpu/copy.h"
#include "cpu/cycles.h"
#include "cpu/processor.h"

enum {
  SMALL_BYTES = 16 << 10,  // An operand this small stays in the first-level cache, whatever its layout.
  REREAD_BYTES = 24 << 10,
  PACKED_STEPS = 320,
  STREAMED_ROWS = 8,  // Of b, the fewest that the direct route reads side by side.
  SWEPT_STEPS = 1024,
  DOT_BYTES = 16 << 10,
  UNIT_BYTES = 1 << 10,  // Of each line, so that a band of a stays in the first-level cache.
  MOST_BLOCK_BYTES = 768 << 10,
  MOST_SLICES = 64,
  MOST_PARTIAL_BYTES = 16 << 20,
  ROW_GRAINS = 2 * BAND_ROWS,  // A multiple of every band and strip.
  MOST_TILE_ROWS = 64 * ROW_GRAINS,
};

// Work for which a thread is worth its handshake, and a slice its partial sums.
static const double WORKER_CYCLES = 5e3, SLICE_CYCLES = 3e4;

static void orient(Oriented *oriented, const Problem *problem, bool transposed) {
  oriented->problem = problem;
  oriented->a = transposed ? matrix_transpose(&problem->b) : problem->a;
  oriented->b = transposed ? matrix_transpose(&problem->a) : problem->b;
  oriented->out = transposed ? matrix_transpose(&problem->out) : problem->out;
  oriented->m = transposed ? problem->n : problem->m, oriented->n = transposed ? problem->m : problem->n;
  oriented->k = problem->k, oriented->batch = batch_count(&problem->batch);
}

// A unit pads the depth, and takes only packed operands. Where there is none to use, this one has nothing.
static const BlockUnit *usable_unit(const Oriented *oriented, Route route) {
  static const BlockUnit none;
  const BlockUnit *unit = route == ROUTE_PACKED && oriented->k >= 32 ? processor_unit() : NULL;
  return unit ? unit : &none;
}

// The narrowest arithmetic that gives the exact result.
static const MultiplyAdd *integer_multiply_add(const Oriented *oriented, Route route) {
  const InstructionSet *set = &processor()->set;
  const BlockUnit *unit = usable_unit(oriented, route);
  const Problem *problem = oriented->problem;
  const ElementType a = oriented->a.type, b = oriented->b.type, out = oriented->out.type;
  if (!problem_sums_fit_32_bits(problem)) {
    const bool fit_float64 = ldexp((double)problem->k, 8 * (TYPE_BYTES(a) + TYPE_BYTES(b))) <= 0x1p53;
    return fit_float64 ? set->multiply_adds->float64 : unit->int64 ? unit->int64 : set->multiply_adds->int64;
  }
  if (route != ROUTE_PACKED) return set->multiply_adds->int32;
  if (unit->bytes[0][0] && MAXIMUM(a, b) <= TYPE_UINT8) return unit->bytes[a == TYPE_INT8][b == TYPE_INT8];
  if (set->vnni && a <= TYPE_UINT8 && b <= TYPE_UINT8)
    return b == TYPE_UINT8 ? set->vnni->int8_by_uint8 : set->vnni->uint8_by_int8;
  const bool only_16_bits_count = TYPE_IS_INTEGER(problem->epilogue.type) && !problem->epilogue.program &&
                                  out != TYPE_BOOL && out <= TYPE_UINT16;
  const MultiplyAdd *pairs = set->vnni ? set->vnni->int16_pairs : set->multiply_adds->int16_pairs;
  if (pairs && (MAXIMUM(a, b) <= TYPE_INT16 || only_16_bits_count)) return pairs;
  return unit->int32 ? unit->int32 : set->multiply_adds->int32;
}

static const MultiplyAdd *choose_multiply_add(const Oriented *oriented, Route route) {
  const InstructionSet *set = &processor()->set;
  const int bytes = TYPE_BYTES(oriented->problem->sum_type);
  // Narrow vectors are slow to store in part, which a deep product makes up for.
  const int64_t spare = NARROW_BYTES / bytes - oriented->n;
  const bool narrow =
      route == ROUTE_DIRECT && (spare == 0 || (spare > 0 && (oriented->k > 16 || oriented->batch > 1)));
  const MultiplyAdds *multiply_adds = narrow ? set->narrow_multiply_adds : set->multiply_adds;
  switch (oriented->problem->sum_type) {
    case TYPE_FLOAT32: {
      const bool fits = oriented->a.type == TYPE_BFLOAT16 && oriented->b.type == TYPE_BFLOAT16;
      const MultiplyAdd *bfloat16 = fits ? usable_unit(oriented, route)->bfloat16 : NULL;
      return bfloat16 ? bfloat16 : multiply_adds->float32;
    }
    case TYPE_FLOAT64: return multiply_adds->float64;
    case TYPE_COMPLEX64: return multiply_adds->complex64;
    case TYPE_COMPLEX128: return multiply_adds->complex128;
    default: return integer_multiply_add(oriented, route);
  }
}

// Whether one row meets a dense b that is short along the axis which the route reads.
static bool is_thin(const MultiplyAdd *multiply_add, const Oriented *oriented, Route route) {
  if (oriented->m > 1 || route == ROUTE_PACKED || !multiply_add->thin_dot.most_rows) return false;
  const MatrixView lines = route == ROUTE_DOT ? matrix_transpose(&oriented->b) : oriented->b;
  const int most = route == ROUTE_DOT ? THIN_DEPTH(multiply_add->vector_columns) : MOST_THIN;
  if (lines.columns > most || lines.rows < 64 || !matrix_holds(&lines, multiply_add->b_type)) return false;
  if (lines.columns == 1) return route == ROUTE_DIRECT;
  return matrix_has_contiguous_rows(&oriented->a) && matrix_has_contiguous_rows(&lines) &&
         lines.row_stride == lines.columns * lines.column_stride;
}

static const Microkernels *choose_microkernels(const MultiplyAdd *multiply_add, const Oriented *oriented,
                                               Route route) {
  if (is_thin(multiply_add, oriented, route))
    return route == ROUTE_DOT ? &multiply_add->thin_dot : &multiply_add->thin_sweep;
  if (route == ROUTE_DOT)
    return oriented->n == 1 && oriented->m == 1 ? &multiply_add->lone_dot : &multiply_add->dot;
  return route == ROUTE_DIRECT && oriented->m == 1 && oriented->k >= 2 * STREAMED_ROWS ? &multiply_add->sweep
                                                                                       : &multiply_add->outer;
}

// Then the direct route can read it across its columns, as in x.T @ y for a tall x.
static bool is_compact(const MatrixView *view) {
  return view->row_stride == TYPE_BYTES(view->type) || llabs(view->column_stride) <= NEAR_BYTES ||
         matrix_is_within(view, SMALL_BYTES);
}

// Sums cannot be kept in `out` while it is still to be read.
static bool out_is_an_input(const Problem *problem) {
  for (int role = ROLE_C; problem->out.data && role < problem_roles(problem); role++)
    if (problem->tensors[role].data == problem->out.data) return true;
  return false;
}

static void choose_layouts(CpuPlan *plan, const Oriented *oriented, Route route) {
  const MultiplyAdd *multiply_add = choose_multiply_add(oriented, route);
  const MatrixView *a = &oriented->a, *b = &oriented->b, *out = &oriented->out,
                   b_columns = matrix_transpose(b);
  plan->route = route, plan->multiply_add = multiply_add;
  plan->microkernels = choose_microkernels(multiply_add, oriented, route);
  plan->a_in_place = multiply_add->group == 1 && matrix_holds(a, multiply_add->a_type) &&
                     (matrix_has_contiguous_rows(a) || (route == ROUTE_DIRECT && is_compact(a)));
  plan->b_in_place = route != ROUTE_PACKED && matrix_holds(b, multiply_add->b_type) &&
                     matrix_has_contiguous_rows(route == ROUTE_DOT ? &b_columns : b);
  const bool has_bands = route == ROUTE_PACKED || (route == ROUTE_DIRECT && oriented->k > PACKED_STEPS);
  plan->triangle = has_bands && oriented->m > LOW_BAND_ROWS && problem_is_gram(oriented->problem);
  plan->band_rows = plan->triangle && oriented->m <= 8 * BAND_ROWS ? LOW_BAND_ROWS : BAND_ROWS;
  if (multiply_add->loops) plan->band_rows = plan->triangle ? BAND_ROWS : BLOCK_SIDE;
  plan->sums_in_out = matrix_holds(out, multiply_add->sum_type) && matrix_has_contiguous_rows(out) &&
                      !plan->triangle && !out_is_an_input(oriented->problem);
  plan->prefetches = route == ROUTE_PACKED && oriented->k >= 64 * multiply_add->group && !matrix_is_coded(a);
  plan->needs_scratch = !plan->a_in_place || !plan->b_in_place || !plan->sums_in_out;
}

// Splits `size` into the fewest equal parts of at most `most`, itself a multiple of `grain`.
static int64_t even_part(int64_t size, int64_t most, int64_t grain) {
  return size <= most ? size : ROUND_UP(DIVIDE_UP(size, DIVIDE_UP(size, most)), grain);
}

// Then no block of b needs to fit any cache.
static bool sweeps_in_place(const CpuPlan *plan) {
  const MultiplyAdd *own = plan->multiply_add;
  return (plan->microkernels == &own->sweep || plan->microkernels == &own->thin_sweep) && plan->b_in_place;
}

static bool streams_rows(const CpuPlan *plan, const Oriented *oriented) {
  return plan->route == ROUTE_DIRECT && oriented->n * TYPE_BYTES(plan->multiply_add->b_type) > 512 &&
         !matrix_is_within(&oriented->b, processor()->cache_bytes) && !sweeps_in_place(plan);
}

static int64_t deepest_block(const CpuPlan *plan, const Oriented *oriented) {
  const int bytes = TYPE_BYTES(plan->multiply_add->a_type);
  if (plan->route == ROUTE_DOT)  // A packed band of a must fit its scratch memory too.
    return (oriented->m <= 2 ? DOT_BYTES : DOT_BYTES / 4) / bytes;
  const MultiplyAdd *multiply_add = plan->multiply_add;
  // With so few columns a is read once, and memory delivers long runs of it faster.
  if (multiply_add->loops) return UNIT_BYTES / bytes * (bytes <= 2 && oriented->n <= 2 * BLOCK_SIDE ? 4 : 1);
  if (sweeps_in_place(plan)) return SWEPT_STEPS;
  if (plan->streams_rows)
    return STREAMED_ROWS * MAXIMUM(oriented->m > STRIP_ROWS ? 4 : 2, 2048 / (oriented->n * bytes));
  // In x.T @ x, every strip passes over the same rows of x, which should stay in the first-level cache.
  if (plan->route == ROUTE_DIRECT && plan->triangle && !matrix_has_contiguous_rows(&oriented->a))
    return MAXIMUM(4, REREAD_BYTES / (oriented->m * bytes) / STREAMED_ROWS) * STREAMED_ROWS;
  // A narrow b leaves room for long runs of a, which memory delivers faster.
  if (plan->a_in_place && oriented->n <= multiply_add->panel_columns)
    return DOT_BYTES / 2 / MAXIMUM(bytes, 8);
  // Packing a costs as much again for every tile across, so then the block is better wide than deep.
  const bool shallow = bytes == 16 || (!plan->a_in_place && multiply_add->group == 1);
  return (int64_t)multiply_add->group * (shallow ? PACKED_STEPS * 3 / 4 : PACKED_STEPS);
}

// How many tiles the result can be cut into before they grow inefficient.
static int64_t good_tiles(const CpuPlan *plan, const Oriented *oriented) {
  const int64_t m = oriented->m, n = oriented->n, side = MINIMUM(m, n) <= 64 ? 128 : 256;
  const int64_t columns = plan->route == ROUTE_DOT ? 4 : plan->route == ROUTE_DIRECT ? 4096 : side;
  return oriented->batch * DIVIDE_UP(m, side) * DIVIDE_UP(n, columns);
}

// A deep product has too few tiles to share out. Slices are deep enough to make their partial sums cheap.
static void choose_depths(CpuPlan *plan, const Oriented *oriented) {
  const int64_t k = oriented->k, grain = plan->route == ROUTE_DIRECT ? STREAMED_ROWS
                                         : plan->multiply_add->loops ? CACHE_LINE
                                                                     : 16;
  const int64_t least = plan->route == ROUTE_DOT ? 4096 : MAXIMUM(256, 8 * MINIMUM(oriented->m, oriented->n));
  const int64_t tiles = good_tiles(plan, oriented);
  const double bytes = (double)oriented->batch * (double)oriented->m * (double)oriented->n *
                       TYPE_BYTES(plan->multiply_add->sum_type);
  int64_t slices = 1;
  for (int64_t more = 2;
       tiles <= MOST_SLICES / more && k / more >= least && (double)more * bytes <= MOST_PARTIAL_BYTES &&
       plan->cycles >= SLICE_CYCLES * (double)more;
       more *= 2)
    slices = more;
  plan->slice_depth = slices == 1 ? k : ROUND_UP(DIVIDE_UP(k, slices), grain);
  plan->slices = slices == 1 ? 1 : DIVIDE_UP(k, plan->slice_depth);
  plan->depth_block = even_part(plan->slice_depth, plan->depth_block, grain);
}

static int64_t widest_tile(const CpuPlan *plan, const Oriented *oriented) {
  const MultiplyAdd *multiply_add = plan->multiply_add;
  const int sum_bytes = TYPE_BYTES(multiply_add->sum_type);
  // b's block shares the cache with a, the sums, and perhaps another thread.
  const int64_t column_bytes =
      padded_stride(ROUND_UP(plan->depth_block, 4) * TYPE_BYTES(multiply_add->b_type));
  const bool streams = sweeps_in_place(plan) || (plan->route == ROUTE_DOT && plan->b_in_place &&
                                                 oriented->m <= multiply_add->dot.most_rows);
  const int64_t cached =
      streams ? INT64_MAX
              : MINIMUM(processor()->cache_bytes / 2, MOST_BLOCK_BYTES) / MAXIMUM(column_bytes, 16);
  const int64_t grain = plan->route == ROUTE_DOT ? 4 : multiply_add->panel_columns;
  const int64_t row_bytes = plan->route == ROUTE_PACKED ? 4096 : oriented->m <= 2 ? 16384 : 4096;
  return MAXIMUM(grain, (MINIMUM(cached, row_bytes / sum_bytes) + grain / 2) / grain * grain);
}

// Every tile fetches its own a and b, so they should be large; but the last wave of them should be full.
static void choose_tiles(CpuPlan *plan, const Oriented *oriented, const CycleCosts *whole) {
  const int64_t m = oriented->m, n = oriented->n, layers = oriented->batch * plan->slices;
  const int64_t row_grain = plan->triangle ? BAND_ROWS : plan->multiply_add->outer.most_rows;
  const int64_t column_grain = plan->route == ROUTE_DOT ? 4 : plan->multiply_add->panel_columns;
  const bool keeps_sums = !plan->sums_in_out && plan->slices == 1 && oriented->k > plan->depth_block;
  const int64_t workers = plan->workers, fewest_columns = DIVIDE_UP(n, widest_tile(plan, oriented));
  const int64_t spread = workers == 1 || layers >= 8 * workers ? 0 : workers;
  CycleCosts costs = *whole;
  costs.result /= (double)plan->slices, costs.tile /= (double)plan->slices;

  double best = INFINITY;
  for (int64_t parts = fewest_columns, last = 0; parts <= fewest_columns + spread && last != column_grain;
       parts++) {
    const int64_t columns = ROUND_UP(DIVIDE_UP(n, parts), column_grain);
    if (columns == last) continue;
    last = columns;
    const int64_t row_bytes = padded_stride(columns * TYPE_BYTES(plan->multiply_add->sum_type));
    const int64_t room = (SCRATCH_BYTES - SCRATCH_SUMS) / row_bytes / ROW_GRAINS * ROW_GRAINS;
    const int64_t fewest_rows = DIVIDE_UP(m, keeps_sums ? MINIMUM(room, MOST_TILE_ROWS) : MOST_TILE_ROWS);
    const int64_t column_tiles = DIVIDE_UP(n, columns), across = layers * column_tiles;
    for (int64_t extra_waves = 0; extra_waves <= (spread ? 3 : 0); extra_waves++) {
      const int64_t slots = (DIVIDE_UP(across * fewest_rows, workers) + extra_waves) * workers;
      const int64_t rows = ROUND_UP(DIVIDE_UP(m, spread ? slots / across : fewest_rows), row_grain);
      const int64_t row_tiles = DIVIDE_UP(m, rows);
      // Threads that share cores never end together: count part of a tile for the straggler.
      const double full_waves = (double)(across * row_tiles) / (double)workers;
      const double waves = (plan->triangle ? full_waves / 2 : ceil(full_waves)) + (workers > 1 ? 0.4 : 0);
      const double cycles =
          waves * tile_cycles(&costs, MINIMUM(rows, m), MINIMUM(columns, n), plan->slice_depth);
      if (cycles >= best) continue;
      best = cycles;
      plan->tile_rows = rows, plan->tile_columns = columns;
      plan->row_tiles = row_tiles, plan->column_tiles = column_tiles;
    }
  }
}

int plan_useful_workers(const CpuPlan *plan, int threads) {
  const double worthwhile = plan->cycles / WORKER_CYCLES;
  return worthwhile < 3 ? 1 : (int)MINIMUM(worthwhile, threads);
}

// With nothing to multiply, only the epilogue runs, along the rows of `out`.
static void plan_epilogue(CpuPlan *plan, const Problem *problem, Route route, int threads) {
  const bool transposed = !problem->epilogue.reduction &&
                          (problem->n == 1 || (problem->m > 1 && llabs(problem->out.row_stride) <
                                                                     llabs(problem->out.column_stride)));
  const Program *program = problem->epilogue.program;
  const int64_t columns = MINIMUM(transposed ? problem->m : problem->n, 1024);
  *plan = (CpuPlan){
      .route = route == ROUTE_ANY ? ROUTE_DIRECT : route,
      .transposed = transposed,
      .slices = 1,
      .tile_rows = 16384 / columns,
      .tile_columns = columns,
      .cycles = (double)batch_count(&problem->batch) *
                (100 + (double)problem->m * (double)problem->n * (2 + (program ? program->length : 0)))};
  plan->workers = plan_useful_workers(plan, threads);
}

bool plan_tiny(CpuPlan *plan, const Problem *problem, Route route) {
  if ((problem->m | problem->n | problem->k) >= 32 || problem->k == 0 || batch_count(&problem->batch) > 1 ||
      (route != ROUTE_ANY && route != ROUTE_DIRECT))
    return false;
  Oriented as_given;
  orient(&as_given, problem, false);
  const Oriented *oriented = &as_given;
  choose_layouts(plan, oriented, ROUTE_DIRECT);
  plan->transposed = false;
  plan->slices = plan->row_tiles = plan->column_tiles = plan->workers = 1;
  plan->tile_rows = oriented->m, plan->tile_columns = oriented->n;
  plan->depth_block = plan->slice_depth = oriented->k;
  plan->cycles = 200 + (double)(oriented->m * oriented->n * oriented->k) / 8;
  return true;
}

void plan_search(CpuPlan *plan, const Problem *problem, Route route, int threads) {
  if (problem->k == 0) {
    plan_epilogue(plan, problem, route, threads);
    return;
  }
  Oriented orientations[2];
  orient(&orientations[0], problem, false);
  orient(&orientations[1], problem, true);

  CycleCosts costs = {0};
  *plan = (CpuPlan){.cycles = INFINITY};
  for (int transposed = 0; transposed < 2; transposed++) {
    const Oriented *oriented = &orientations[transposed];
    for (Route tried = 0; tried < ROUTE_COUNT; tried++) {
      if (route != ROUTE_ANY && route != tried) continue;
      CpuPlan candidate = {.transposed = transposed};
      choose_layouts(&candidate, oriented, tried);
      candidate.streams_rows = streams_rows(&candidate, oriented);
      candidate.depth_block = deepest_block(&candidate, oriented);
      const CycleCosts its = cycles_estimate(&candidate, oriented);
      CycleCosts spent = its;
      if (candidate.triangle)
        spent.result *= 0.5 + 0.5 * (double)(candidate.band_rows + plan_skipped_together(&candidate)) /
                                  (double)oriented->m;
      candidate.cycles = (double)oriented->batch * tile_cycles(&spent, oriented->m, oriented->n, oriented->k);
      if (candidate.cycles < plan->cycles) *plan = candidate, costs = its;
    }
  }
  if (plan->multiply_add->loops && !processor_unit_is_granted()) {
    plan_search(plan, problem, route, threads);
    return;
  }
  choose_depths(plan, &orientations[plan->transposed]);
  // A reduction's tiles decide the order of its sums, so they must not follow the threads.
  const int workers = plan_useful_workers(plan, threads);
  plan->workers = problem->epilogue.reduction ? 1 : workers;
  choose_tiles(plan, &orientations[plan->transposed], &costs);
  plan->workers = workers;
}
