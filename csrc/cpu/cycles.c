// The constants are fitted to timings of every route on 800 random float32 and float64 shapes, with AVX-512.
#include "cpu/cycles.h"

#include <stdlib.h>

#include "cpu/copy.h"
#include "cpu/processor.h"

static const double ADDITION_LATENCY = 4;

// For each element that cpu_copy_matrix moves between `view` and contiguous rows of `type`.
static double copy_cycles(const MatrixView *view, ElementType type) {
  const int bytes = TYPE_BYTES(view->type);
  const bool converts = !matrix_holds(view, type);
  const double moving = MAXIMUM(bytes, TYPE_BYTES(type)) * (converts ? 0.125 : 0.096) + (converts ? 0.2 : 0);
  const bool is_one_run =
      converts && view->row_stride == view->columns * bytes && view->columns <= CACHE_LINE / TYPE_BYTES(type);
  if (matrix_has_contiguous_rows(view)) return moving + (is_one_run ? 0 : 10 / (double)view->columns);
  if (view->row_stride != bytes) return moving + 1.5;
  if (!converts && (bytes == 4 || bytes == 8) && processor()->set.loops->transpose)
    return 0.125 * bytes + 0.46 / (double)view->columns;
  const double edges = 16.0 / bytes / (double)MINIMUM(view->rows, view->columns);  // They go singly.
  return moving + MINIMUM(1.5, 0.4 + edges);
}

// The rows are cut into strips, each of which makes fragments of sums.
typedef struct {
  double count, rows;
  double arithmetic;  // For a step of one vector of each row.
  double parts;       // Of a complex number.
  double b_vector;    // To load one.
  double blocks;      // Of k.
} Strips;

static double outer_fragment_cycles(const Strips *strips, double vectors, double steps) {
  const double loading = 0.34 * strips->rows * strips->parts + strips->b_vector * vectors;
  const double step =
      MAXIMUM(MAXIMUM(strips->arithmetic * vectors, ADDITION_LATENCY), loading) + 0.03 * loading;
  return steps * step + strips->blocks * (16 + 1.8 * strips->rows * strips->parts * vectors);
}

static double outer_cycles(const Strips *strips, const MultiplyAdd *multiply_add, double n, double k) {
  const double wide = (double)multiply_add->panel_columns / multiply_add->vector_columns;
  const double vectors = ceil(n / multiply_add->vector_columns), panels = floor(vectors / wide),
               edge = vectors - panels * wide, steps = ceil(k / multiply_add->group);
  return panels * outer_fragment_cycles(strips, wide, steps) +
         (edge ? outer_fragment_cycles(strips, edge, steps) : 0) + strips->blocks * 1.4;
}

static double dot_cycles(const Strips *strips, double n, double steps) {
  const double loading = 1.2 * strips->rows + 0.71 * 4 * strips->b_vector;
  const double step = MAXIMUM(MAXIMUM(4 * strips->arithmetic, ADDITION_LATENCY), loading) + 0.23 * loading;
  return ceil(n / 4) * (steps * step + strips->blocks * (0.57 + 12 * strips->rows * strips->parts)) +
         strips->blocks * 29;
}

// A unit pads every side, and adds up each slice's sums apart.
static double unit_cycles(const MultiplyAdd *multiply_add, double m, double n, double k, double blocks) {
  const double vectors = ceil(n / 16), steps = 16 * ceil(k / multiply_add->group / 16);
  const double commits = 3 * m * vectors * TYPE_BYTES(multiply_add->sum_type) / 4 +
                         80 * ceil(m / BLOCK_SIDE) * ceil(n / BLOCK_SIDE);
  return 16 * ceil(m / 16) * vectors * steps * multiply_add->cycles +
         blocks * unit_slices(multiply_add) * commits;
}

// Of the microkernels, for the whole of one matrix.
static double multiply_cycles(const CpuPlan *plan, const Oriented *oriented, double blocks) {
  const MultiplyAdd *multiply_add = plan->multiply_add;
  const Microkernels *kernels = plan->microkernels;
  const double m = (double)oriented->m, n = (double)oriented->n, k = (double)oriented->k;
  const double lanes = multiply_add->vector_columns, cycles = multiply_add->cycles;
  if (multiply_add->loops) return unit_cycles(multiply_add, m, n, k, blocks);
  if (kernels == &multiply_add->thin_dot) return 2.5 * n * k / lanes;
  if (kernels == &multiply_add->thin_sweep) return n == 1 ? k : 1.4 * n * k / lanes;
  if (kernels == &multiply_add->lone_dot) return ceil(k / lanes) * cycles * 2.5;

  const bool is_near = matrix_is_within(&oriented->b, NEAREST_CACHE_BYTES);
  const double lines = lanes * TYPE_BYTES(multiply_add->sum_type) / CACHE_LINE;
  Strips strips = {.count = ceil(m / kernels->most_rows),
                   .parts = TYPE_IS_COMPLEX(multiply_add->sum_type) ? 2 : 1,
                   .blocks = blocks};
  strips.rows = m / strips.count, strips.arithmetic = strips.rows * cycles;
  // A fragment only two vectors wide feels the general loop's own instructions, and each miss.
  if (plan->route == ROUTE_DIRECT && multiply_add->panel_columns == 2 * multiply_add->vector_columns)
    strips.arithmetic *= is_near ? 1.1 : 1.35;
  const double far = plan->route == ROUTE_DOT ? 1.2 : 1.8;  // For a cache line of b from the second level.
  strips.b_vector = 0.3 + lines * (plan->route == ROUTE_PACKED ? 0.45 : is_near ? 0.6 : far);
  if (kernels == &multiply_add->sweep)
    return k * (ceil(n / lanes) * MAXIMUM(cycles, 1.1 * strips.b_vector) + 0.34);
  if (plan->route == ROUTE_DOT) return strips.count * dot_cycles(&strips, n, ceil(k / lanes));
  return strips.count * outer_cycles(&strips, multiply_add, n, k);
}

static double tile_overhead(const CpuPlan *plan, const Oriented *oriented, const MatrixView *b,
                            double blocks) {
  const int copies = !plan->a_in_place + !plan->b_in_place;
  const bool stacked = oriented->batch > 1 && plan->route != ROUTE_PACKED &&
                       (plan->a_in_place || matrix_stacks(&oriented->a)) &&
                       (plan->b_in_place || matrix_stacks(b)) &&
                       (plan->sums_in_out || matrix_stacks(&oriented->out));
  if (stacked) return blocks * ((plan->needs_scratch ? 40 : 15) + 10 * copies);
  const double conversions =
      !matrix_holds(&oriented->a, plan->multiply_add->a_type) + !matrix_holds(b, plan->multiply_add->b_type);
  const double bands = ceil((double)oriented->m / plan->band_rows);
  const double band = plan->needs_scratch || blocks > 1 ? 6.9 + !plan->a_in_place * 130 : 0;
  const double block =
      bands * band + 100 * conversions + (plan->b_in_place ? 0 : 30) + (plan->route == ROUTE_PACKED ? 8 : 0);
  const double once = (plan->needs_scratch ? 240 : 0) + (plan->transposed && oriented->batch == 1 ? 120 : 0);
  return blocks * block + (plan->sums_in_out ? 0 : 9 * bands) + once;
}

CycleCosts cycles_estimate(const CpuPlan *plan, const Oriented *oriented) {
  const MultiplyAdd *multiply_add = plan->multiply_add;
  const double m = (double)oriented->m, n = (double)oriented->n, k = (double)oriented->k;
  const double blocks = ceil(k / (double)plan->depth_block);
  const MatrixView b = plan->route == ROUTE_DOT ? matrix_transpose(&oriented->b) : oriented->b;
  const Epilogue *epilogue = &oriented->problem->epilogue;
  CycleCosts costs = {.result = multiply_cycles(plan, oriented, blocks) / (m * n),
                      .tile = tile_overhead(plan, oriented, &b, blocks)};
  if (epilogue->reduction) {  // Lines are folded in runs, for which transposed sums must be turned back.
    costs.result += plan->transposed ? 1.5 + 30 / MINIMUM(m, BAND_ROWS) : 0.5 + 30 / n;
  } else if (!plan->sums_in_out) {
    costs.result += 1.2 * copy_cycles(&oriented->out, multiply_add->sum_type);
  }
  costs.result +=
      (epilogue->program ? 0.5 * epilogue->program->length : 0) + TYPE_BYTES(oriented->out.type) * 0.045;
  costs.a = TYPE_BYTES(oriented->a.type) *
                (!plan->a_in_place || matrix_has_contiguous_rows(&oriented->a) ? 0.025 : 0.045) +
            (plan->a_in_place ? 0 : copy_cycles(&oriented->a, multiply_add->a_type));
  costs.b = TYPE_BYTES(b.type) * 0.02 + (plan->b_in_place ? 0 : copy_cycles(&b, multiply_add->b_type));
  if (plan->a_in_place && k > 256 && llabs(oriented->a.column_stride) > NEAR_BYTES) costs.a += 0.2;
  if (multiply_add->loops && unit_slices(multiply_add) > 1) {  // Lines are cut up, and b's turned twice.
    const double slices = unit_slices(multiply_add), slicing = 0.04 * slices * slices + 20 / k;
    costs.a += slicing, costs.b += slicing + 0.3 * slices;
  }
  if (multiply_add->group > 1 && !multiply_add->loops) costs.b += 0.5;
  if (multiply_add->group > 1) costs.a += 10 * blocks / k, costs.tile += 100 * blocks;  // Rows are padded.
  if (plan->route == ROUTE_PACKED && !matrix_has_contiguous_rows(&b))  // Each panel is a copy of its own.
    costs.b += 110 * blocks / (k * multiply_add->panel_columns);
  if (!plan->prefetches) costs.a *= 0.84;        // Prefetching takes instructions of its own.
  if (plan->streams_rows) costs.tile += 15 * k;  // The hardware must pick up each row anew.
  return costs;
}
