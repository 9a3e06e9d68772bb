// The shallow kernel: reduces a float32 product of little depth on the float64 tensor cores, where the other
// main loops would spend their time on starting and ending tiles.
//
// A warp widens its rows of a once, and holds them in registers. The block then sweeps a long tile, which
// is one column of cells, and widens each stage of b once for all its warps. Sums are added in the portable
// kernel's order, and never leave the registers.
//
// Macros: TILE_ROWS, TILE_COLUMNS, WARP_ROWS, THREADS and RESIDENTS; STEPS, of the depth; A_FORM and B_FORM;
// the schedule's header, and the macros of reduction/values.h.
#define WARP_COLUMNS 32  // One chunk.
// clang-format off: each may use those before it.
#include SCHEDULE
#include "kernels/reduction/digest.h"
// clang-format on
#include "kernels/instructions/warp_matrix.h"

// A stage is one chunk: a block of 8 columns from each warp, with each step's words where lanes will want
// them.
enum { BLOCKS = CHUNK_COLUMNS / 8, PAIRS = THREAD_ROWS / 2 };
static_assert(THREADS == 32 * BLOCKS, "each warp widens one block");

typedef struct ALIGNED(16) {
  double words[2];
} Pair;

typedef struct {
  Pair blocks[BLOCKS][STEPS][32];
} WideStage;

// The lane's elements of one line, four apart, as they are stored.
typedef struct {
  uint32_t words[2 * STEPS][4];
} Line;

// The lines from `first` on, at the lane's first element. Those outside the operand are the last, and make
// sums that are never used.
typedef struct {
  Window window;
  int last, depth;
} Lines;

INLINE Lines lines_open(const MatrixView *view, Form form, const Work *work, int64_t first) {
  const int lane = thread_index() % 4;
  const Lines lines = {input_open(view, form, work->batch, first, lane), shortened(view->rows - 1 - first),
                       (int)view->columns - lane};
  return lines;
}

INLINE void line_fetch(Line *line, const Lines *lines, Form form, int number) {
  const char *start = window_at(&lines->window, lesser(number, lines->last), 0);
  UNROLL (i, 2 * STEPS)
    run_fetch(line->words[i], start + 4 * i * lines->window.column_stride, 0, 1,
              i < 2 * STEPS - 2 ? 1 : lines->depth - 4 * i, form);
}

INLINE double line_value(const Line *line, int i, Form form) {
  return run_value(line->words[i], 0, form, TYPE_FLOAT64).real64;
}

INLINE void stage_fill(WideStage *stage, const Line *column) {
  UNROLL (step, STEPS) {
    const Pair pair = {{line_value(column, 2 * step, B_FORM), line_value(column, 2 * step + 1, B_FORM)}};
    stage->blocks[thread_index() / 32][step][thread_index() % 32] = pair;
  }
}

INLINE void multiply_chunk(Accumulators *sums, const double a[PAIRS][STEPS][4], const WideStage *stage) {
  UNROLL (j, BLOCKS) {
    double products[PAIRS][4] = {{0}};
    UNROLL (step, STEPS) {
      const Pair b = stage->blocks[j][step][thread_index() % 32];
      UNROLL (i, PAIRS) warp_multiply_doubles(products[i], a[i][step], b.words, 8);
    }
    UNROLL (i, PAIRS)
      UNROLL (word, 4) ACCUMULATOR_BLOCK(sums, 0, i, j)[word] = (float)products[i][word];
  }
}

INLINE void sweep(Digests digests[PAIRS], const MultiplyParameters *parameters, const Work *work) {
  const int own_row = thread_index() / 32 * WARP_ROWS + lane_row(), own_column = thread_index() / 4;
  const int width = (int)MINIMUM(TILE_COLUMNS, parameters->b.rows - work->column);
  EpilogueState epilogue;
  epilogue_open(&epilogue, &parameters->epilogue, work, work->row + own_row, work->column + lane_column());
  const Lines rows = lines_open(&parameters->a, A_FORM, work, work->row);
  const Lines columns = lines_open(&parameters->b, B_FORM, work, work->column);
  Line first, next;
  line_fetch(&first, &columns, B_FORM, own_column);
  line_fetch(&next, &columns, B_FORM, CHUNK_COLUMNS + own_column);
  double a[PAIRS][STEPS][4];
  UNROLL (i, THREAD_ROWS) {
    Line row;
    line_fetch(&row, &rows, A_FORM, own_row + row_offset(i));
    UNROLL (j, 2 * STEPS) a[i / 2][j / 2][j % 2 * 2 + i % 2] = line_value(&row, j, A_FORM);
  }
  WideStage *stages = (WideStage *)shared_memory();
  stage_fill(&stages[0], &first), stage_fill(&stages[1], &next);
  line_fetch(&next, &columns, B_FORM, 2 * CHUNK_COLUMNS + own_column);
  block_synchronize();
  Accumulators sums;
  multiply_chunk(&sums, a, &stages[0]);

  // Each chunk is digested among the next one's multiplies. One barrier both opens a stage and frees the
  // other.
  int across = 0;
  ROLLED
  for (int stage = 1; across + CHUNK_COLUMNS < width; across += CHUNK_COLUMNS, stage ^= 1) {
    block_synchronize();
    const Accumulators done = sums;
    multiply_chunk(&sums, a, &stages[stage]);
    UNROLL (i, PAIRS) digests_take(&digests[i], epilogue, &done, 2 * i, 0, 0, across, true);
    stage_fill(&stages[stage ^ 1], &next);
    line_fetch(&next, &columns, B_FORM, across + 3 * CHUNK_COLUMNS + own_column);
  }
  UNROLL (i, PAIRS) digests_take(&digests[i], epilogue, &sums, 2 * i, 0, 0, across, false);
}

KERNEL(THREADS, RESIDENTS) cgemm_shallow(PARAMETERS MultiplyParameters parameters) {
  const CondenseParameters *own = (const CondenseParameters *)parameters.epilogue.sink;
  const Work work = schedule_work(&parameters.schedule, block_index(), TILE_ROWS, TILE_COLUMNS);
  follow_previous_kernel();
  Digests digests[PAIRS];
  UNROLL (i, PAIRS) digests_open(&digests[i]);
  sweep(digests, &parameters, &work);

  // There were no registers in which to remember where the tile is.
  const Work done = schedule_work(&parameters.schedule, disguised(block_index()), TILE_ROWS, TILE_COLUMNS);
  UNROLL (i, PAIRS)
    digests_close(&digests[i], &own->cells, done.batch, done.row + thread_index() / 32 * WARP_ROWS + 16 * i,
                  done.column / TILE_COLUMNS, done.column);
}
