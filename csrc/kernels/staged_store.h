// Takes a warp's accumulators through the epilogue and a buffer in shared memory, which turns the tensor
// cores' scattered pairs into whole rows. Each warp has its own buffers, so no warp waits for another.
//
// Macros: STORE_BY_TMA, when a tensor map can describe the result; MAP_RANK.
#pragma once
#include "kernels/instructions/tensor_copy.h"
#include "kernels/instructions/warp_matrix.h"
#include "kernels/tile_store.h"

enum {
  BOX_COLUMNS = HOPPER_ROW_BYTES / OUT_BYTES,
  BOX_BYTES = HOPPER_STAGING_ROWS * HOPPER_ROW_BYTES,
  BOX_RESULTS = BOX_COLUMNS / 4,  // In each of a thread's two rows.
  BOX_RUNS = BOX_RESULTS / RESULT_RUN,
};

typedef struct {
  char *buffers;
  int next;
} Staging;

// The 128-byte swizzle, which spreads a column of 16-byte pieces over all the banks.
INLINE char *box_at(char *box, int row, int byte) {
  return box + row * HOPPER_ROW_BYTES + (byte ^ row % 8 * 16);
}

typedef struct {
  uint32_t runs[BOX_RUNS][2][RUN_WORDS(RESULT_RUN, OUT_TYPE)];
} BoxFragment;

INLINE void box_compute(BoxFragment *fragment, const Epilogue *epilogue, const Accumulators *sums, int box) {
  UNROLL (run, BOX_RUNS)
    UNROLL (i, 2) {
      Scalar values[RESULT_RUN];
      UNROLL (j, RESULT_RUN)
        values[j] = result_value(epilogue, sums, i, box * BOX_RESULTS + run * RESULT_RUN + j);
      run_encode(fragment->runs[run][i], values, RESULT_RUN, PROGRAM_TYPE, OUT_FORM);
    }
}

INLINE void box_write(char *box, const BoxFragment *fragment) {
  const int lane = thread_index() % 32;
  if (OUT_BYTES == 2 && RESULT_RUN == 2) {
    UNROLL (pair, BOX_RUNS / 2) {
      uint32_t words[4];
      UNROLL (i, 4) words[i] = fragment->runs[2 * pair + i / 2][i % 2][0];
      matrices_store(box_at(box, lane % 16, 32 * pair + lane / 16 * 16), words);
    }
  } else {
    UNROLL (run, BOX_RUNS)
      UNROLL (i, 2)
        UNROLL (piece, DIVIDE_UP(RESULT_RUN * OUT_BYTES, 16)) {
          enum { COUNT = MINIMUM(RESULT_RUN, 16 / OUT_BYTES) };
          const int column = lane_column() / COLUMN_SPREAD + result_column(run * RESULT_RUN) + piece;
          run_store(box_at(box, lane_row() + row_offset(i), column * OUT_BYTES), OUT_BYTES,
                    fragment->runs[run][i] + 4 * piece, COUNT, COUNT, OUT_TYPE | FORM_VECTORS);
        }
  }
}

// Copies a box, or its transpose, to (row, column) with the warp's own stores, which take any strides and
// alignment. A triangle's box gives only what lies above the diagonal, and unless mirrored, on it.
INLINE void box_scatter(char *box, const EpilogueParameters *parameters, const Work *work, int64_t row,
                        int64_t column, bool mirrored) {
  enum { AT_ONCE = 4 };
  const int rows = mirrored ? BOX_COLUMNS : HOPPER_STAGING_ROWS,
            columns = mirrored ? HOPPER_STAGING_ROWS : BOX_COLUMNS;
  const int width = MINIMUM(columns, 32), height = 32 / width;
  const int first_down = thread_index() % 32 / width, first_across = thread_index() % width;
  Window out =
      window_open(&parameters->out, OUT_FORM, work->out_batch, row + first_down, column + first_across);
  const int rows_inside = run_length(parameters->out.rows - row, rows),
            columns_inside = run_length(parameters->out.columns - column, columns);
  const int diagonal = diagonal_offset(row, column);
  ROLLED
  for (int top = first_down; top < rows_inside; top += AT_ONCE * height) {
    Bits elements[AT_ONCE][DIVIDE_UP(BOX_COLUMNS, 32)];
    UNROLL (i, AT_ONCE)
      UNROLL (j, columns / width) {
        const int down = top + i * height, across = first_across + j * width;
        elements[i][j] = bits_load(
            mirrored ? box_at(box, across, down * OUT_BYTES) : box_at(box, down, across * OUT_BYTES),
            OUT_TYPE, 0);
      }
    UNROLL (i, AT_ONCE) {
      UNROLL (j, columns / width) {
        const int down = top + i * height, across = first_across + j * width;
        const bool wanted = !TRIANGLE || (across - down < diagonal) == mirrored;
        if (wanted && down < rows_inside && across < columns_inside)
          bits_store(window_at(&out, 0, j * width), elements[i][j], OUT_TYPE, FORM_FLAGS(OUT_FORM));
      }
      out.origin += height * out.row_stride;
    }
  }
}

// Sends a full box to (row, column) of the result. The planner stages a triangle only if its epilogue is
// symmetric.
INLINE void box_send(char *box, const HopperParameters *parameters, const Work *work, int64_t row,
                     int64_t column) {
  const EpilogueParameters *epilogue = &parameters->multiply.epilogue;
  const int64_t *batch = work->out_batch.along;
  const int at[5] = {(int)column * MAXIMUM(1, OUT_BYTES / 8), (int)row, (int)batch[0], (int)batch[1],
                     (int)batch[2]};
  if (!STORE_BY_TMA || (TRIANGLE && column < row + HOPPER_STAGING_ROWS)) {
    box_scatter(box, epilogue, work, row, column, false);
    if (STORE_BY_TMA && thread_index() % 32 == 0)
      TENSOR_STORE_WAIT(0);  // No store was issued, so counting them would not free the next buffer.
  } else if (thread_index() % 32 == 0) {
    tensor_store(&parameters->out, at, MAP_RANK, box);
  }
  if (TRIANGLE) box_scatter(box, epilogue, work, column, row, true);
}

// The warp's share starts at (row, column) of the result.
INLINE void staged_store(Staging *staging, const HopperParameters *parameters, const Work *work,
                         const Accumulators *sums, int64_t row, int64_t column) {
  const MatrixView *out = &parameters->multiply.epilogue.out;
  const int columns = row < out->rows ? run_length(out->columns - column, WARP_COLUMNS) : 0;
  Epilogue epilogue;
  epilogue_open(&epilogue, &parameters->multiply.epilogue, work, row + lane_row(),
                column + lane_column() / COLUMN_SPREAD);
  UNROLL (index, RESULT_COLUMNS / BOX_RESULTS) {
    if (index * BOX_COLUMNS >= columns) break;
    BoxFragment fragment;
    box_compute(&fragment, &epilogue, sums, index);
    char *box = staging->buffers + staging->next * BOX_BYTES;
    staging->next = (staging->next + 1) % HOPPER_STAGING_BUFFERS;
    if (STORE_BY_TMA) {
      if (thread_index() % 32 == 0) TENSOR_STORE_WAIT(HOPPER_STAGING_BUFFERS - 1);
      warp_synchronize();
    }
    box_write(box, &fragment);
    if (STORE_BY_TMA) tensor_store_fence();
    warp_synchronize();
    box_send(box, parameters, work, row, column + index * BOX_COLUMNS);
  }
}

// Shared memory must outlive the stores that read it.
INLINE void staged_store_drain(void) {
  if (STORE_BY_TMA && thread_index() % 32 == 0) TENSOR_STORE_WAIT(0);
}
