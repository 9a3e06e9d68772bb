// Takes a warp's accumulators through the epilogue and through boxes in shared memory, so that results leave
// in whole rows. Each warp has its own boxes, so no warp waits for another, unless the tile is TURNED: its
// columns are then rows in memory, which a warpgroup fills together.
//
// Macros: STAGED, else results leave straight from registers; STORE_BY_TMA, and then TMA_BOXES and TURNED;
// MAP_RANK.
#pragma once
#include "kernels/instructions/tensor_copy.h"
#include "kernels/sink/box.h"

// Where there is room for two, the copy engine reads one box while the warp fills the other.
#if STORE_BY_TMA
#define WARP_BOXES TMA_BOXES
#else
#define WARP_BOXES STAGED
#endif
#ifndef TURNED
#define TURNED 0
#endif
enum { SINK_WARP_BYTES = WARP_BOXES * BOX_BYTES };

typedef struct {
  char *boxes;
  const TensorMap *map;  // And after it that of a narrow box.
  bool streamed;
  int next;
} BoxQueue;

// Of the warps that fill boxes together with the one at `row`.
INLINE int64_t fillers_first_row(int64_t row) {
  return TURNED ? row & -64 : row;
}

INLINE void fillers_synchronize(void) {
  if (TURNED)
    warpgroup_synchronize();
  else
    warp_synchronize();
}

// Waits until the next box is free, and fills it with the warp's fragments.
INLINE char *box_queue_fill(BoxQueue *queue, const BoxFragment *fragment) {
  if (STORE_BY_TMA) {
    queue->next ^= WARP_BOXES > 1;
    if (thread_index() % 32 == 0) TENSOR_STORE_WAIT(WARP_BOXES > 1);
  }
  fillers_synchronize();
  char *box = queue->boxes + queue->next * BOX_BYTES;
#if TURNED
  boxes_write_turned(box, SINK_WARP_BYTES, fragment);
#else
  box_write(box, fragment);
#endif
  if (STORE_BY_TMA) shared_writes_publish();
  fillers_synchronize();
  return box;
}

// The warp's box holds 16 of its warpgroup's columns, or the last 8 of them, or none.
INLINE void box_queue_send_turned(const BoxQueue *queue, char *box, int at[5]) {
  const int first = at[1] % 64, left = box_width(at[0]) - first, row = at[1] - first;
  at[1] = at[0] + first, at[0] = row;
  if (left > 0)
    tensor_store(queue->map + (left < BOX_ROWS), at, MAP_RANK, box, queue->streamed);
  else
    TENSOR_STORE_WAIT(0);  // The next fill takes the latest store to be this box's.
}

// Sends a box that has just been filled to (row, column) of the result.
INLINE void box_queue_send(const BoxQueue *queue, char *box, const EpilogueParameters *epilogue,
                           const Work *work, int64_t row, int64_t column) {
  const int64_t *batch = work->out_batch.along;
  int at[5] = {(int)column * MAXIMUM(1, OUT_BYTES / 8), (int)row, (int)batch[0], (int)batch[1],
               (int)batch[2]};
  if (CUT == CUT_ROWS) work_clip(at, work);
  if (!STORE_BY_TMA)
    box_scatter(box, epilogue, work, row, column, false, false);
  else if (thread_index() % 32 == 0 && TURNED)
    box_queue_send_turned(queue, box, at);
  else if (thread_index() % 32 == 0)
    tensor_store(queue->map + (box_width(column) * OUT_BYTES < SWIZZLE_BYTES), at, MAP_RANK, box,
                 queue->streamed);
}

// The sink defines this: what becomes of each box that box_queue_take fills.
INLINE void sink_deliver(const BoxQueue *queue, char *box, const EpilogueParameters *epilogue,
                         const Work *work, int64_t row, int64_t column);

// Takes the first `boxes` across of the warp's share, which starts at (row, column) of the result.
INLINE void box_queue_take(BoxQueue *queue, const EpilogueParameters *parameters, const Work *work,
                           const Accumulators *sums, int64_t row, int64_t column, int boxes) {
  const int rows = shortened(parameters->out.rows - fillers_first_row(row)),
            columns = shortened(parameters->out.columns - column);
  EpilogueState epilogue;
  epilogue_open(&epilogue, parameters, work, row + lane_row(), column + lane_column() / COLUMN_SPREAD);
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
    sink_deliver(queue, box_queue_fill(queue, &fragment), parameters, work, row + down * BOX_ROWS,
                 column + across * BOX_COLUMNS);
  }
}

// Shared memory must outlive the stores that read it.
INLINE void box_queue_drain(void) {
  if (STORE_BY_TMA && thread_index() % 32 == 0) TENSOR_STORE_WAIT(0);
}
