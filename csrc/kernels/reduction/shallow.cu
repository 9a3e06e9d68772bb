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
#include "kernels/instructions/fence.h"
#include "kernels/instructions/warp_matrix.h"

// A stage is one chunk: a block of 8 columns from each warp, with each step's words where lanes will want
// them.
enum { BLOCKS = CHUNK_COLUMNS / 8, PAIRS = THREAD_ROWS / 2, LEGS = DIVIDE_UP(STEPS, 2) };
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

// A leg is two steps of a block, which one instruction takes, or the last of an odd number.
INLINE void leg_fetch(double b[4], const WideStage *stage, int leg) {
  UNROLL (i, 2) {
    const Pair pair = stage->blocks[leg / LEGS][MINIMUM(leg % LEGS * 2 + i, STEPS - 1)][thread_index() % 32];
    b[2 * i] = pair.words[0], b[2 * i + 1] = pair.words[1];
  }
}

// An unbroken run of float32 instructions keeps every warp from the tensor cores, and the compiler would put
// all the multiplies first. So after each block, the `earlier` chunk's values up to its 2nd, 4th and 7th
// column are due, and the sums of the block before. Other paces take up to 15% longer.
INLINE void keep_pace(const Accumulators *sums, const ChunkValues earlier[THREAD_ROWS], int block,
                      int never) {
  float due[4];
  UNROLL (i, 4) due[i] = earlier[i % THREAD_ROWS].of[0][(block + 1) * (block + 2) / 2];
  if (block > 0)
    UNROLL (i, 2) due[2 * i] = ACCUMULATOR_BLOCK(sums, 0, PAIRS - 1, block - 1)[2 + i];
  schedule_fence(due, never, 2 + 2 * block);
}

// `earlier` is NULL for a tile's first chunk.
INLINE void multiply_chunk(Accumulators *sums, const double a[PAIRS][4 * STEPS], const WideStage *stage,
                           const ChunkValues *earlier, int never) {
  double b[BLOCKS * LEGS][4];
  leg_fetch(b[0], stage, 0);
  UNROLL (j, BLOCKS) {
    double products[PAIRS][4] = {{0}};
    UNROLL (part, LEGS) {
      const int leg = j * LEGS + part;
      if (leg + 1 < BLOCKS * LEGS) leg_fetch(b[leg + 1], stage, leg + 1);
      UNROLL (i, PAIRS)
        warp_multiply_doubles(products[i], a[i] + 8 * part, b[leg], 2 * part + 1 < STEPS ? 16 : 8);
    }
    UNROLL (i, PAIRS)
      UNROLL (word, 4) ACCUMULATOR_BLOCK(sums, 0, i, j)[word] = (float)products[i][word];
    if (earlier && j + 1 < BLOCKS) keep_pace(sums, earlier, j, never);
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
  double a[PAIRS][4 * STEPS];
  UNROLL (i, THREAD_ROWS) {
    Line row;
    line_fetch(&row, &rows, A_FORM, own_row + row_offset(i));
    UNROLL (j, 2 * STEPS) a[i / 2][2 * j + i % 2] = line_value(&row, j, A_FORM);
  }
  WideStage *stages = (WideStage *)shared_memory();
  stage_fill(&stages[0], &first), stage_fill(&stages[1], &next);
  line_fetch(&next, &columns, B_FORM, 2 * CHUNK_COLUMNS + own_column);
  block_synchronize();
  Accumulators sums;
  multiply_chunk(&sums, a, &stages[0], 0, 0);

  // Each chunk is digested among the next one's multiplies. One barrier both opens a stage and frees the
  // other.
  int across = 0;
  ROLLED
  for (int stage = 1; across + CHUNK_COLUMNS < width; across += CHUNK_COLUMNS, stage ^= 1) {
    ChunkValues values[THREAD_ROWS];
    UNROLL (i, THREAD_ROWS)
      UNROLL (j, CHUNK)
        chunk_evaluate(&values[i], epilogue, accumulators_sum(&sums, i, j), i, j, across, true);
    block_synchronize();
    multiply_chunk(&sums, a, &stages[stage], values, parameters->schedule.sweep);  // Which is 0.
    UNROLL (i, THREAD_ROWS) digests_take_row(&digests[i / 2], i % 2, &values[i], across);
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
