// Stores each result, after its epilogue. A sink says what becomes of a finished tile. Each has these verbs:
//   sink_open     Before a warp's first tile, with its SINK_WARP_BYTES of shared memory.
//   sink_overlap  Does a little of what is put off, while the tensor cores work on a stage of a run.
//   sink_take     Takes the sums of the warp's share, which starts at (row, column) of the result.
//   sink_miss     In its place, for a share of which the source gives no sums.
//   sink_close    After the last tile.
#pragma once
#include "kernels/sink/backlog.h"

typedef struct {
  BoxQueue queue;
  Backlog backlog;
} SinkState;

INLINE SinkState sink_open(char *memory, const TensorMap *map, bool streamed) {
  const SinkState sink = {{memory, map, streamed, 0}, {0}};
  return sink;
}

// Stage by stage, the backlog shrinks to nothing.
INLINE void sink_overlap(SinkState *sink, const MultiplyParameters *parameters, int stage, int stages) {
  backlog_send(&sink->backlog, &sink->queue, &parameters->epilogue,
               stage < MINIMUM(BACKLOG_BOXES, stages - 1) ? BACKLOG_BOXES - 1 - stage : 0);
}

INLINE void sink_deliver(const BoxQueue *queue, char *box, const EpilogueParameters *epilogue,
                         const Work *work, int64_t row, int64_t column) {
  box_queue_send(queue, box, epilogue, work, row, column);
}

// Straight from registers. A row's inputs are all read before any store, which might alias them and would
// hold the loads up.
INLINE void store_rows(EpilogueState epilogue, const Accumulators *sums) {
  enum { AT_ONCE = MINIMUM(RESULT_COLUMNS, 8) };
  UNROLL (i, THREAD_ROWS)
    UNROLL (group, RESULT_COLUMNS / AT_ONCE) {
      const int first = group * AT_ONCE;
      Scalar values[AT_ONCE];
      UNROLL (j, AT_ONCE)
        values[j] = epilogue_apply(&epilogue, accumulators_sum(sums, i, (first + j) * COLUMN_SPREAD),
                                   SUM_TYPE, row_offset(i), result_column(first + j));
      UNROLL (run, AT_ONCE / RESULT_RUN)
        epilogue_store(&epilogue, values + run * RESULT_RUN, RESULT_RUN, row_offset(i),
                       result_column(first + run * RESULT_RUN));
    }
}

INLINE void store_runs(const EpilogueParameters *parameters, const Work *work, const Accumulators *sums,
                       int64_t row, int64_t column) {
  EpilogueState epilogue;
  epilogue_open(&epilogue, parameters, work, row, column);
#if ARITHMETIC == ARITHMETIC_DOUBLE && SHORT_DEPTH && PROGRAM_LENGTH == 0
  // Away from the edges, constant bounds spare the stores half of their instructions.
  const int rows = row_offset(THREAD_ROWS - 1) + 1, columns = result_column(RESULT_COLUMNS - 1) + 1;
  if (epilogue.rows >= rows && epilogue.columns >= columns) {
    epilogue.rows = rows, epilogue.columns = columns;
    store_rows(epilogue, sums);
    return;
  }
#endif
  store_rows(epilogue, sums);
}

INLINE void sink_take(SinkState *sink, const MultiplyParameters *parameters, const Work *work,
                      const Accumulators *sums, int64_t row, int64_t column) {
#if STAGED
  box_queue_take(&sink->queue, &parameters->epilogue, work, sums, row, column, EARLY_BOXES);
  backlog_fill(&sink->backlog, &sink->queue, &parameters->epilogue, work, sums, row, column);
#else
  (void)sink;
  row += lane_row(), column += lane_column() / COLUMN_SPREAD;
  if (SELECTIVE)
    store_singly(parameters, work, sums, row, column, -WARP_ROWS, false);
  else
    store_runs(&parameters->epilogue, work, sums, row, column);
#endif
}

#define sink_miss(parameters, work, row, column) (void)0

INLINE void sink_close(SinkState *sink, const MultiplyParameters *parameters) {
  backlog_send(&sink->backlog, &sink->queue, &parameters->epilogue, 0);
  box_queue_drain();
}
