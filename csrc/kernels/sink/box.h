// A box of results in shared memory: 16 rows that one warp fills in the tensor cores' scattered order, and
// empties in whole rows.
#pragma once
#include "kernels/instructions/warp_matrix.h"
#include "kernels/sink/results.h"

enum {
  SHARE_COLUMNS = WARP_COLUMNS / COLUMN_SPREAD,
  // As many as a row holds, unless the warp's are a smaller power of two. They need not fill its last box.
  BOX_COLUMNS = SHARE_COLUMNS & (SHARE_COLUMNS - 1) ? SWIZZLE_BYTES / OUT_BYTES
                                                    : MINIMUM(SWIZZLE_BYTES / OUT_BYTES, SHARE_COLUMNS),
  BOX_RESULTS = BOX_COLUMNS / 4,  // In each of a thread's two rows.
  BOX_RUNS = BOX_RESULTS / RESULT_RUN,
  BOX_SUMS = BOX_RESULTS * COLUMN_SPREAD,
  BOXES_ACROSS = DIVIDE_UP(RESULT_COLUMNS, BOX_RESULTS),
};

// How many columns of the box at `column` of the result belong to its warp's share.
INLINE int box_width(int64_t column) {
  if (SHARE_COLUMNS % BOX_COLUMNS == 0) return BOX_COLUMNS;
  return MINIMUM(BOX_COLUMNS, SHARE_COLUMNS - (int)((uint32_t)column % SHARE_COLUMNS));
}

// Within its row, by the 128-byte swizzle, which spreads a column of 16-byte pieces over all the banks.
INLINE int box_offset(int row, int column) {
  return column * OUT_BYTES ^ (row & 7) * 16;
}

INLINE char *box_at(char *box, int row, int column) {
  return box + row * SWIZZLE_BYTES + box_offset(row, column);
}

typedef struct {
  uint32_t runs[BOX_RUNS][2][RUN_WORDS(RESULT_RUN, OUT_TYPE)];
} BoxFragment;

// The thread's part of the box that is `down` and `across` boxes into its warp's share. Its sums are first
// moved to fixed registers, so that `across` need not be a constant.
INLINE void box_compute(BoxFragment *fragment, const EpilogueState *epilogue, const Accumulators *sums,
                        int down, int across) {
  Accumulators chosen;
  UNROLL (box, BOXES_ACROSS) {
    if (box != across) continue;
    UNROLL (plane, PLANES)
      UNROLL (i, 2)
        UNROLL (j, MINIMUM(BOX_SUMS, THREAD_COLUMNS))
          ACCUMULATOR(&chosen, plane, i, j) =
              box * BOX_SUMS + j < THREAD_COLUMNS
                  ? ACCUMULATOR(sums, plane, 2 * down + i, (box * BOX_SUMS + j) % THREAD_COLUMNS)
                  : 0;
    if (LONG_PROGRAM) (void)disguised(0);  // Keeps this a branch: selections would cost a move for every box.
  }
  UNROLL (run, BOX_RUNS)
    UNROLL (i, 2) {
      Scalar values[RESULT_RUN];
      UNROLL (j, RESULT_RUN) {
        const int result = run * RESULT_RUN + j;
        const int held = MINIMUM(result, RESULT_COLUMNS - 1);  // A box may be wider than the share.
        values[j] = epilogue_apply(epilogue, accumulators_sum(&chosen, i, held * COLUMN_SPREAD), SUM_TYPE,
                                   row_offset(2 * down + i), across * BOX_COLUMNS + result_column(result));
      }
      run_encode(fragment->runs[run][i], values, RESULT_RUN, PROGRAM_TYPE, OUT_FORM);
    }
}

INLINE void box_write(char *box, const BoxFragment *fragment) {
  enum { AT_ONCE = MINIMUM(RESULT_RUN, 16 / OUT_BYTES) };
  const int lane = thread_index() % 32;
  if (GENERATION >= 90 && OUT_BYTES == 2 && RESULT_RUN == 2) {
    UNROLL (pair, BOX_RUNS / 2) {
      uint32_t words[4];
      UNROLL (i, 4) words[i] = fragment->runs[2 * pair + i / 2][i % 2][0];
      matrices_store(box_at(box, lane % 16, 16 * pair + lane / 16 * 8), words, false);
    }
  } else {
    UNROLL (run, BOX_RUNS)
      UNROLL (i, 2)
        UNROLL (piece, RESULT_RUN / AT_ONCE) {
          const int column = lane_column() / COLUMN_SPREAD + result_column(run * RESULT_RUN) + piece;
          run_store(box_at(box, lane_row() + row_offset(i), column), OUT_BYTES,
                    fragment->runs[run][i] + 4 * piece, AT_ONCE, AT_ONCE, OUT_TYPE | FORM_VECTORS);
        }
  }
}

// A warpgroup's four boxes, `apart` bytes from each other, take the transpose of their 64 x 64 results of two
// bytes. So each warp writes 16 columns of every box.
INLINE void boxes_write_turned(char *own, int apart, const BoxFragment *fragment) {
  const int lane = thread_index() % 32, warp = thread_index() / 32 % 4;
  char *first = box_at(own - warp * apart, lane / 16 * 8 + lane % 8, warp * BOX_ROWS + (lane & 8));
  UNROLL (pair, BOX_RUNS / 2) {
    uint32_t words[4];
    UNROLL (i, 4) words[i] = fragment->runs[2 * pair + i / 2][i % 2][0];
    matrices_store(first + pair * apart, words, true);
  }
}

// Copies a box, or its transpose, to (row, column) with the warp's own stores, which take any strides and
// alignment. A `clipped` box gives only what lies above the diagonal, and unless transposed, on it.
INLINE void box_scatter(char *box, const EpilogueParameters *parameters, const Work *work, int64_t row,
                        int64_t column, bool clipped, bool transposed) {
  const int longest = OUT_FORM & FORM_VECTORS ? 16 / OUT_BYTES : OUT_FORM & FORM_PAIRS ? 2 : 1;
  const int run = clipped ? 1 : MINIMUM(longest, BOX_COLUMNS);
  const int rows = transposed ? BOX_COLUMNS : BOX_ROWS, columns = transposed ? BOX_ROWS : BOX_COLUMNS;
  // The lanes cover `height` rows of `width` columns, and keep several such loads in flight.
  const int width = MINIMUM(columns, 32 * run), height = 32 * run / width,
            at_once = MAXIMUM(1, MINIMUM(rows / height, 4));
  const int first_down = thread_index() % 32 * run / width, first_across = thread_index() * run % width;
  Window out =
      window_open(&parameters->out, OUT_FORM, work->out_batch, row + first_down, column + first_across);
  const int rows_inside = MINIMUM(shortened(work_end(work, CUT_ROWS, parameters->out.rows) - row), rows);
  int columns_inside = shortened(parameters->out.columns - column);
  if (SHARE_COLUMNS % BOX_COLUMNS && !transposed) columns_inside = MINIMUM(columns_inside, box_width(column));
  const int diagonal = shortened(row - column);
  ROLLED
  for (int top = first_down; top < rows_inside; top += at_once * height) {
    uint32_t words[4][DIVIDE_UP(BOX_COLUMNS, 32)][4];
    // The steps share no bit with the first place, so they change its swizzle by constants.
    char *first_row = box + (transposed ? first_across : top) * SWIZZLE_BYTES;
    const int first_offset = transposed ? box_offset(first_across, top) : box_offset(top, first_across);
    UNROLL (i, at_once)
      UNROLL (j, columns / width) {
        const int down = transposed ? j * width : i * height, across = transposed ? i * height : j * width;
        run_fetch(words[i][j], first_row + down * SWIZZLE_BYTES + (first_offset ^ box_offset(down, across)),
                  OUT_BYTES, run, run, OUT_TYPE | FORM_VECTORS);
      }
    UNROLL (i, at_once) {
      UNROLL (j, columns / width) {
        const int down = top + i * height, across = first_across + j * width;
        if (down >= rows_inside || (clipped && (across - down < diagonal) != transposed)) continue;
        run_store(window_at(&out, 0, j * width), OUT_BYTES, words[i][j], run, columns_inside - across,
                  OUT_FORM);
      }
      out.origin += height * out.row_stride;
    }
  }
}
