// Takes a warp's accumulators through the epilogue and through boxes in shared memory, so that results leave
// in whole rows. Each warp has its own boxes, so no warp waits for another.
//
// Macros: STAGED, else results leave straight from registers; STORE_BY_TMA; MAP_RANK.
#pragma once
#include "kernels/instructions/tensor_copy.h"
#include "kernels/result_box.h"

// The copy engine reads one box while the warp fills the other.
enum { WARP_BOXES = STAGED + STORE_BY_TMA, WARP_STAGING_BYTES = WARP_BOXES * BOX_BYTES };

typedef struct {
  char *boxes;
  const TensorMap *map;
  bool streamed;
  int next;
} Staging;

// Waits until the next box is free.
INLINE char *staging_claim(Staging *staging) {
  if (STORE_BY_TMA) {
    staging->next ^= 1;
    if (thread_index() % 32 == 0) TENSOR_STORE_WAIT(1);
  }
  warp_synchronize();
  return staging->boxes + staging->next * BOX_BYTES;
}

// Sends the warp's fragments as a box to (row, column) of the result. A triangle is staged only if its
// epilogue is symmetric.
INLINE void staging_send(Staging *staging, const BoxFragment *fragment, const EpilogueParameters *epilogue,
                         const Work *work, int64_t row, int64_t column) {
  char *box = staging_claim(staging);
  box_write(box, fragment);
  const bool leader = thread_index() % 32 == 0;
  const int64_t *batch = work->out_batch.along;
  const int at[5] = {(int)column * MAXIMUM(1, OUT_BYTES / 8), (int)row, (int)batch[0], (int)batch[1],
                     (int)batch[2]};
  if (STORE_BY_TMA) shared_writes_publish();
  warp_synchronize();
  if (!STORE_BY_TMA || (TRIANGLE && column < row + BOX_ROWS)) {
    box_scatter(box, epilogue, work, row, column, false);
    if (STORE_BY_TMA && leader)
      TENSOR_STORE_WAIT(0);  // With no store issued, counting would not free the other box.
  } else if (leader) {
    tensor_store(staging->map, at, MAP_RANK, box, staging->streamed);
  }
  if (TRIANGLE) box_scatter(box, epilogue, work, column, row, true);
}

// Stores the warp's share, which starts at (row, column) of the result: if staged, its first `boxes` across.
INLINE void staged_store(Staging *staging, const MultiplyParameters *parameters, const Work *work,
                         const Accumulators *sums, int64_t row, int64_t column, int boxes) {
#if STAGED
  const MatrixView *out = &parameters->epilogue.out;
  const int rows = shortened(out->rows - row), columns = shortened(out->columns - column);
  Epilogue epilogue;
  epilogue_open(&epilogue, &parameters->epilogue, work, row + lane_row(),
                column + lane_column() / COLUMN_SPREAD);
  UNROLL (down, WARP_ROWS / BOX_ROWS)
#if LONG_PROGRAM  // Unrolled, it would be slow to compile.
    ROLLED
#else
    UNROLL_FULLY
#endif
  for (int across = 0; across < boxes; across++) {
    if (down * BOX_ROWS >= rows || across * BOX_COLUMNS >= columns) break;
    BoxFragment fragment;
    box_compute(&fragment, &epilogue, sums, down, across);
    staging_send(staging, &fragment, &parameters->epilogue, work, row + down * BOX_ROWS,
                 column + across * BOX_COLUMNS);
  }
#else
  (void)staging, (void)boxes;
  tile_store(parameters, work, sums, row, column);
#endif
}

// Shared memory must outlive the stores that read it.
INLINE void staging_drain(void) {
  if (STORE_BY_TMA && thread_index() % 32 == 0) TENSOR_STORE_WAIT(0);
}
