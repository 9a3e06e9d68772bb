// The backlog: a tile's last boxes of results wait in spare registers, and leave one to a stage while the
// tensor cores work on the next tile.
//
// Macros: BACKLOG_ROOM, the boxes for which there are registers.
#pragma once
#include "kernels/sink/box_queue.h"

enum {
  // Results of one byte would fill only half of each register.
  BACKLOG_BOXES = STAGED && !LONG_PROGRAM && OUT_BYTES > 1 ? MINIMUM(BACKLOG_ROOM, BOXES_ACROSS - 1) : 0,
  EARLY_BOXES = BOXES_ACROSS - BACKLOG_BOXES - (BACKLOG_BOXES > 0),  // That box_queue_take is left with.
};

static_assert(!BACKLOG_BOXES || COLUMN_SPREAD == 1, "a backlog's columns are the result's");

// Coordinates fit 32 bits, as TMA's must.
typedef struct {
  BoxFragment fragments[MAXIMUM(BACKLOG_BOXES, 1)];
  int row, column, batch[BATCH_RANK], group_end;  // Of the first.
  int boxes;
} Backlog;

// Computes the remaining boxes together, so that their inputs are waited for once, and sends the first. The
// warp's share starts at (row, column) of the result.
INLINE void backlog_fill(Backlog *backlog, BoxQueue *queue, const EpilogueParameters *parameters,
                         const Work *work, const Accumulators *sums, int64_t row, int64_t column) {
  if (!BACKLOG_BOXES) return;
  EpilogueState epilogue;
  epilogue_open(&epilogue, parameters, work, row + lane_row(), column + lane_column());
  BoxFragment first;
  box_compute(&first, &epilogue, sums, 0, EARLY_BOXES);
  UNROLL (box, BACKLOG_BOXES)
    box_compute(&backlog->fragments[box], &epilogue, sums, 0, EARLY_BOXES + 1 + box);

  column += EARLY_BOXES * BOX_COLUMNS;
  const int columns =
      fillers_first_row(row) < parameters->out.rows ? shortened(parameters->out.columns - column) : 0;
  if (columns > 0) box_queue_send(queue, box_queue_fill(queue, &first), parameters, work, row, column);
  backlog->row = (int)row, backlog->column = (int)column + BOX_COLUMNS;
  UNROLL (axis, BATCH_RANK) backlog->batch[axis] = (int)work->out_batch.along[axis];
  if (CUT == CUT_ROWS) backlog->group_end = (int)work->group_end;
  backlog->boxes = MINIMUM((columns - 1) / BOX_COLUMNS, BACKLOG_BOXES);
}

// Sends boxes until no more than `kept`, at least 0, are left.
INLINE void backlog_send(Backlog *backlog, BoxQueue *queue, const EpilogueParameters *parameters, int kept) {
  ROLLED
  for (; BACKLOG_BOXES && backlog->boxes > kept; backlog->boxes--, backlog->column += BOX_COLUMNS) {
    Work work;
    UNROLL (axis, BATCH_RANK) work.out_batch.along[axis] = MAP_RANK > 2 ? backlog->batch[axis] : 0;
    if (CUT == CUT_ROWS) work.group_end = backlog->group_end;
    box_queue_send(queue, box_queue_fill(queue, &backlog->fragments[0]), parameters, &work, backlog->row,
                   backlog->column);
    UNROLL (box, BACKLOG_BOXES - 1) backlog->fragments[box] = backlog->fragments[box + 1];
  }
}
