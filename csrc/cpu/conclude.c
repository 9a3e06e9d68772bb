#include "cpu/conclude.h"

#include "core/threads.h"
#include "cpu/heap.h"

enum { TASK_BYTES = 64 << 10 };

typedef struct {
  const Problem *band;
  MatrixView partials;
  int64_t lines, task_lines;
} Conclusion;

// Into the first, in order.
static void merge_parts(Partial *merged, const Reducer *reducer, const MatrixView *parts) {
  for (int64_t part = 1; part < parts->columns; part++) {
    const Partial *other = (const Partial *)((const char *)merged + part * parts->column_stride);
    for (int64_t slot = 0; slot < reducer->width; slot++) {
      if (reducer_selects(reducer))
        heap_offer(merged, reducer->width, other[slot]);
      else
        merged[slot] = partial_merge(merged[slot], other[slot], reducer->fold, reducer->type);
    }
  }
}

static void conclude_line(const Reduction *reduction, int64_t line, Partial *all, const MatrixView *parts) {
  for (int i = 0; i < reduction->reducer_count; i++) {
    const Reducer *reducer = &reduction->reducers[i];
    Partial *own = all + reducer->offset;
    if (reducer_selects(reducer)) heap_make(own, reducer->width);  // A GPU may leave them in any order.
    merge_parts(own, reducer, parts);
    for (int64_t slot = 0; slot < reducer->width; slot++) {
      const Partial x = reducer_selects(reducer) ? heap_take(own, reducer->width - slot) : own[slot];
      for (int j = 0; j < reduction->result_count; j++)
        if (reduction->results[j].reducer.offset == reducer->offset)
          reduced_store(&reduction->results[j], line, slot, x);
    }
  }
}

static Status conclude_lines(void *context, int64_t task, int worker) {
  (void)worker;
  const Conclusion *conclusion = context;
  const Problem *band = conclusion->band;
  const MatrixView *partials = &conclusion->partials;
  const int64_t end = MINIMUM((task + 1) * conclusion->task_lines, conclusion->lines);
  for (int64_t i = task * conclusion->task_lines; i < end; i++) {
    const BatchCoordinate matrix = batch_coordinate(&band->batch, i / partials->rows);
    const int64_t row = i % partials->rows;
    const int64_t line =
        band_first_line(band) + matrix_batch_offset(&band->out, matrix) + matrix_offset(&band->out, row, 0);
    conclude_line(band->epilogue.reduction, line,
                  (Partial *)(matrix_at(partials, row, 0) + matrix_batch_offset(partials, matrix)), partials);
  }
  return STATUS_OK;
}

Status cpu_conclude(const Problem *band, const Tally *tally) {
  const MatrixView partials = tally_by_lines(tally, band->epilogue.reduction);
  Conclusion conclusion = {band, partials, batch_count(&band->batch) * partials.rows,
                           DIVIDE_UP(TASK_BYTES, partials.columns * partials.column_stride)};
  const int64_t tasks = DIVIDE_UP(conclusion.lines, conclusion.task_lines);
  return threads_run(conclude_lines, &conclusion, tasks, (int)MINIMUM(tasks, threads_available()));
}
