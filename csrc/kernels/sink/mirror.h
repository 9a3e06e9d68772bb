// Stores the sums on and above the diagonal, and their mirror images. It is STAGED only where the epilogue is
// symmetric too, so that a box can be mirrored after it.
//
// Macro: CONJUGATES, if the images are the sums' conjugates.
#pragma once
#include "kernels/sink/box_queue.h"

typedef BoxQueue SinkState;

INLINE SinkState sink_open(char *memory, const TensorMap *map, bool streamed) {
  const SinkState sink = {memory, map, streamed, 0};
  return sink;
}

#define sink_overlap(sink, parameters, stage, stages) (void)(sink)
#define sink_miss(parameters, work, row, column) (void)0
#define sink_close(sink, parameters) box_queue_drain()

INLINE void sink_deliver(const BoxQueue *queue, char *box, const EpilogueParameters *epilogue,
                         const Work *work, int64_t row, int64_t column) {
  if (STORE_BY_TMA && column >= row + BOX_ROWS) {
    box_queue_send(queue, box, epilogue, work, row, column);
  } else {
    box_scatter(box, epilogue, work, row, column, true, false);
    box_queue_drain();  // With no store issued, counting would not free the other box.
  }
  box_scatter(box, epilogue, work, column, row, true, true);
}

INLINE void sink_take(SinkState *sink, const MultiplyParameters *parameters, const Work *work,
                      const Accumulators *sums, int64_t row, int64_t column) {
#if STAGED
  box_queue_take(sink, &parameters->epilogue, work, sums, row, column, BOXES_ACROSS);
#else
  (void)sink;
  row += lane_row(), column += lane_column() / COLUMN_SPREAD;
  store_singly(parameters, work, sums, row, column, shortened(row - column), false);
  Accumulators images = *sums;
  if (CONJUGATES)
    UNROLL (i, THREAD_ROWS)
      UNROLL (j, RESULT_COLUMNS) {
        Real *imaginary = &ACCUMULATOR(&images, PLANES - 1, i, (j + 1) * COLUMN_SPREAD - 1);
        *imaginary = 0 - *imaginary;  // As in any sum, a zero is positive.
      }
  store_singly(parameters, work, &images, row, column, shortened(row - column) + 1, true);
#endif
}
