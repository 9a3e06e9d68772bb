// For each block of k, fetch b's block, and pass the bands of a over it; after the last, finish each band.
#include "cpu/tile.h"

#include "core/threads.h"
#include "cpu/copy.h"
#include "cpu/expand.h"
#include "cpu/pack.h"

Status progress_report(const Worker *worker, int64_t multiply_adds) {
  WorkDone *progress = worker->progress;
  const int64_t done = atomic_fetch_add(&progress->done, multiply_adds) + multiply_adds;
  if (worker->is_caller && progress->status == STATUS_OK && threads_clock() >= progress->next_poll) {
    progress->status = monitor_poll(progress->monitor, MINIMUM(done, progress->total), progress->total);
    progress->next_poll = threads_clock() + POLL_SECONDS;
  }
  return progress->status;
}

enum { LEAST_PACKED_STEPS = 24 };  // Fewer would never enter the unrolled loop.

// Full strips by whole panels go to the fastest microkernel, and the edges to the general ones.
static void multiply_packed_strips(const MultiplyAdd *multiply_add, Strip *strip, int64_t rows) {
  const Microkernels *outer = &multiply_add->outer;
  const int64_t panels = strip->columns / multiply_add->panel_columns;
  const int64_t covered = panels * multiply_add->panel_columns;
  Strip edge = *strip;
  edge.b += panels * strip->b_stride;
  edge.sums += covered * TYPE_BYTES(multiply_add->sum_type), edge.columns -= covered;
  strip->columns = covered;

  int64_t left = rows;
  for (; left >= outer->most_rows; left -= outer->most_rows) {
    multiply_add->packed(strip);
    strip->a += outer->most_rows * strip->a_row_stride,
        strip->sums += outer->most_rows * strip->sums_row_stride;
  }
  if (left) outer->by_rows[left - 1](strip);
  if (edge.columns) multiply_strips(outer, &edge, rows);
}

static MatrixView partial_sums(const Worker *worker, const CpuTile *tile, int64_t slice) {
  const Problem *problem = worker->problem;
  const ElementType type = worker->plan->multiply_add->sum_type;
  const int64_t row_bytes = problem->n * TYPE_BYTES(type);
  const int64_t matrix = slice * batch_count(&problem->batch) + tile->matrix_index;
  const MatrixView all = matrix_of_rows(worker->partial_sums + matrix * problem->m * row_bytes, problem->m,
                                        problem->n, row_bytes, type);
  return matrix_subview(&all, tile->origin.row, tile->origin.column, tile->rows, tile->columns);
}

// Where the sums of the band at `row` of the tile are kept from one block of k to the next.
static MatrixView band_sums(const Worker *worker, const CpuTile *tile, int64_t row) {
  const CpuPlan *plan = worker->plan;
  const ElementType type = plan->multiply_add->sum_type;
  MatrixView sums;
  if (plan->slices > 1) {
    sums = partial_sums(worker, tile, tile->slice);
  } else if (plan->sums_in_out) {
    sums = matrix_block(&worker->problem->out, &tile->origin, tile->rows, tile->columns);
    sums.type = type;
  } else {
    sums = matrix_of_rows(worker->scratch + SCRATCH_SUMS, tile->rows - row, tile->columns,
                          padded_stride(tile->columns * TYPE_BYTES(type)), type);
    if (worker->problem->k <= plan->depth_block)  // Nothing is kept, so all bands share one place in cache.
      return matrix_subview(&sums, 0, 0, plan->band_rows, tile->columns);
    sums.rows = tile->rows;
  }
  return matrix_subview(&sums, row, 0, plan->band_rows, tile->columns);
}

// How many of the tile's columns lie before the diagonal at `row` of the tile, and are left to the mirror.
static int64_t columns_mirrored(const CpuPlan *plan, const CpuTile *tile, int64_t row) {
  return plan->triangle ? MAXIMUM(0, tile->origin.row + row - tile->origin.column) : 0;
}

static void hand_over(const Worker *worker, const Origin *origin, const MatrixView *sums) {
  if (!worker->folding) {
    epilogue_finish(worker->problem, origin, sums);
  } else if (!worker->plan->transposed) {
    epilogue_fold(worker->folding, origin, sums);
  } else {
    const MatrixView lines = matrix_transpose(sums);
    epilogue_fold(worker->folding, &(Origin){origin->matrix, origin->column, origin->row}, &lines);
  }
}

// Of a triangle, a band finishes the square on its diagonal, what lies past that, and the image of the
// latter. The epilogue runs on both sides, since c and the arguments need not be symmetric.
static void finish_band(const Worker *worker, const CpuTile *tile, int64_t row, const MatrixView *sums) {
  const int64_t skipped = columns_mirrored(worker->plan, tile, row);
  const Origin origin = {tile->origin.matrix, tile->origin.row + row, tile->origin.column + skipped};
  const MatrixView own = matrix_subview(sums, 0, skipped, sums->rows, sums->columns);
  hand_over(worker, &origin, &own);

  const int64_t past = columns_mirrored(worker->plan, tile, row + sums->rows);
  if (!worker->plan->triangle || past >= sums->columns) return;
  const Origin image_origin = {origin.matrix, tile->origin.column + past, origin.row};
  const MatrixView beyond = matrix_subview(sums, 0, past, sums->rows, sums->columns);
  const MatrixView image = matrix_transpose(&beyond);
  epilogue_finish(worker->problem, &image_origin, &image);
}

// The rows of the tile that have anything on or above the diagonal, in whole bands.
static int64_t rows_needed(const CpuPlan *plan, const CpuTile *tile) {
  const int64_t reach = tile->origin.column + tile->columns - tile->origin.row;
  return plan->triangle ? MINIMUM(tile->rows, ROUND_UP(MAXIMUM(reach, 0), plan->band_rows)) : tile->rows;
}

// `strip` describes b's block.
static void multiply_band(const Worker *worker, Strip strip, const MatrixView *a, const MatrixView *sums,
                          int64_t skipped) {
  const CpuPlan *plan = worker->plan;
  const int64_t left_out = skipped ? skipped - skipped % plan_skipped_together(plan) : 0;
  fetch_a(&strip, plan, a, worker->scratch);
  if (left_out) strip.b += left_out * strip.b_stride / plan->multiply_add->panel_columns;
  strip.columns = sums->columns - left_out;
  strip.sums = matrix_at(sums, 0, left_out), strip.sums_row_stride = sums->row_stride;
  if (plan->multiply_add->loops)
    plan->multiply_add->loops->multiply(&strip, plan->multiply_add, (int)a->rows);
  else if (plan->route == ROUTE_PACKED && strip.steps >= LEAST_PACKED_STEPS)
    multiply_packed_strips(plan->multiply_add, &strip, a->rows);
  else
    multiply_strips(plan->microkernels, &strip, a->rows);
}

// What follows the band at `row` of a's block at `k`: rows further down, or the top of the next block.
static Prefetcher look_ahead(const CpuPlan *plan, const MatrixView *a, int64_t row, int64_t k,
                             int64_t columns) {
  // Read in place, a need only be a strip ahead. More might not fit the cache sets that its stride maps to.
  row += plan->a_in_place ? plan->multiply_add->outer.most_rows : plan->band_rows;
  if (row >= a->rows) row = 0, k += plan->depth_block;
  const MatrixView next = matrix_subview(a, row, k, plan->band_rows, plan->depth_block);
  return prefetcher_for(&next, next.rows * MAXIMUM(1, columns / plan->multiply_add->panel_columns));
}

// A block of a factor as plain elements. Those of a quantised one stay in the cache until they are packed.
static MatrixView plain_block(const Worker *worker, const MatrixView *block, int role) {
  const Coding *coding = problem_coding(worker->problem, block);
  if (!coding) return *block;
  const MultiplyAdd *multiply_add = worker->plan->multiply_add;
  const ElementType type = TYPE_REAL_PART(role == ROLE_A ? multiply_add->a_type : multiply_add->b_type);
  const int64_t bytes = TYPE_BYTES(type), band = worker->plan->band_rows * worker->plan->depth_block;
  char *room = worker->expanded + (role == ROLE_B ? band * TYPE_BYTES(multiply_add->sum_type) : 0);
  MatrixView plain = matrix_of_rows(room, block->rows, block->columns, block->columns * bytes, type);
  if (!coded_view_runs_along(block)) plain.row_stride = bytes, plain.column_stride = block->rows * bytes;
  cpu_expand_matrix(&plain, block, coding);
  return plain;
}

Status tile_multiply(const Worker *worker, const CpuTile *tile) {
  const Problem *problem = worker->problem;
  const CpuPlan *plan = worker->plan;
  const Origin *origin = &tile->origin;
  const int64_t first = tile->slice * plan->slice_depth;
  const int64_t depth = MINIMUM(plan->slice_depth, problem->k - first);
  const int64_t rows = rows_needed(plan, tile), columns = tile->columns, step = plan->depth_block;
  const MatrixView a = matrix_block(&problem->a, &(Origin){origin->matrix, origin->row, first}, rows, depth);
  const MatrixView b =
      matrix_block(&problem->b, &(Origin){origin->matrix, first, origin->column}, depth, columns);
  for (int64_t k = 0; k < depth && rows > 0; k += step) {
    MatrixView block = matrix_subview(&b, k, 0, step, columns);
    if (worker->expanded) block = plain_block(worker, &block, ROLE_B);
    Prefetcher prefetcher;
    Strip strip = {.accumulate = k > 0, .prefetcher = plan->prefetches ? &prefetcher : NULL};
    fetch_b(&strip, plan, &block, a.type, worker->scratch);
    for (int64_t row = 0; row < rows; row += plan->band_rows) {
      MatrixView band = matrix_subview(&a, row, k, plan->band_rows, step);
      if (worker->expanded) band = plain_block(worker, &band, ROLE_A);
      const MatrixView sums = band_sums(worker, tile, row);
      const int64_t skipped = columns_mirrored(plan, tile, row);
      if (plan->prefetches) prefetcher = look_ahead(plan, &a, row, k, columns - skipped);
      multiply_band(worker, strip, &band, &sums, skipped);
      if (k + step >= depth && plan->slices == 1) finish_band(worker, tile, row, &sums);
      if (worker->progress) TRY(progress_report(worker, band.rows * (columns - skipped) * band.columns));
    }
  }
  return STATUS_OK;
}

INLINE void add_run(char *restrict to, const char *restrict from, int64_t count, ElementType type) {
  for (int64_t i = 0; i < count; i++)
    run_store(to, i, scalar_add(run_load(to, i, type), run_load(from, i, type), type), type);
}

static void add_rows(const MatrixView *to, const MatrixView *from) {
  const int64_t count = TYPE_IS_COMPLEX(to->type) ? 2 * to->columns : to->columns;
  for (int64_t row = 0; row < to->rows; row++) {
    char *sums = matrix_at(to, row, 0);
    const char *terms = matrix_at(from, row, 0);
    switch (TYPE_REAL_PART(to->type)) {
      case TYPE_FLOAT32: add_run(sums, terms, count, TYPE_FLOAT32); break;
      case TYPE_FLOAT64: add_run(sums, terms, count, TYPE_FLOAT64); break;
      case TYPE_INT32: add_run(sums, terms, count, TYPE_INT32); break;
      default: add_run(sums, terms, count, TYPE_INT64);
    }
  }
}

void tile_finish(const Worker *worker, const CpuTile *tile) {
  const Problem *problem = worker->problem;
  const CpuPlan *plan = worker->plan;
  if (problem->k == 0) {
    const MatrixView sums = problem->sums.data
                                ? matrix_block(&problem->sums, &tile->origin, tile->rows, tile->columns)
                                : matrix_of_rows(NULL, tile->rows, tile->columns, 0, problem->sum_type);
    hand_over(worker, &tile->origin, &sums);
    return;
  }
  for (int64_t row = 0, rows = rows_needed(plan, tile); row < rows; row += plan->band_rows) {
    const int64_t skipped = columns_mirrored(plan, tile, row);
    const MatrixView first = partial_sums(worker, tile, 0);
    const MatrixView total = matrix_subview(&first, row, skipped, plan->band_rows, tile->columns);
    for (int64_t slice = 1; slice < plan->slices; slice++) {
      const MatrixView next = partial_sums(worker, tile, slice);
      const MatrixView terms = matrix_subview(&next, row, skipped, plan->band_rows, tile->columns);
      add_rows(&total, &terms);
    }
    const MatrixView band = matrix_subview(&first, row, 0, plan->band_rows, tile->columns);
    finish_band(worker, tile, row, &band);
  }
}

Status tile_sweep(const Worker *worker, const CpuTile *sweep, bool finishing) {
  const int64_t rows = worker->plan->tile_rows, columns = worker->plan->tile_columns;
  for (int64_t row = 0; row < sweep->rows; row += rows) {
    for (int64_t column = 0; column < sweep->columns; column += columns) {
      CpuTile tile = *sweep;
      tile.origin.row += row, tile.rows = MINIMUM(rows, sweep->rows - row);
      tile.origin.column += column, tile.columns = MINIMUM(columns, sweep->columns - column);
      if (!finishing) {
        TRY(tile_multiply(worker, &tile));
        continue;
      }
      tile_finish(worker, &tile);
      if (worker->progress) TRY(progress_report(worker, tile.rows * tile.columns));
    }
  }
  return STATUS_OK;
}
