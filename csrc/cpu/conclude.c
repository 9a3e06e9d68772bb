#include "cpu/conclude.h"

#include "core/threads.h"
#include "cpu/finalists.h"
#include "cpu/heap.h"

enum { TASK_BYTES = 64 << 10 };

typedef struct {
  const Problem *band;
  MatrixView partials;
  int64_t lines, task_lines;
  int room;
} Conclusion;

// Into the first, in order.
static void merge_parts(Partial *merged, const Reducer *reducer, const MatrixView *parts) {
  if (reducer_selects(reducer)) heap_make(merged, reducer->width);  // A GPU may leave them in any order.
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

static Partial *merge_finalists(Finalists *merged, int64_t width, const MatrixView *parts) {
  for (int64_t part = 1; part < parts->columns; part++) {
    const Finalists *other = (const Finalists *)((const char *)merged + part * parts->column_stride);
    for (int64_t i = 0; i < other->count; i++) finalists_offer(merged, width, other->entries[i]);
  }
  finalists_cut(merged, width);
  return merged->entries;
}

static void conclude_line(const Conclusion *conclusion, int64_t line, Partial *all) {
  const Reduction *reduction = conclusion->band->epilogue.reduction;
  for (int i = 0; i < reduction->reducer_count; i++) {
    const Reducer *reducer = &reduction->reducers[i];
    const int64_t width = reducer->width;
    Partial *own = all + reducer->offset * conclusion->room;
    if (conclusion->room == FINALISTS_ROOM && width >= LEAST_FINALISTS)
      own = merge_finalists((Finalists *)own, width, &conclusion->partials);
    else if (conclusion->partials.columns > 1)
      merge_parts(own, reducer, &conclusion->partials);
    const bool selects = reducer_selects(reducer);
    if (selects) choices_sort(own, width);
    for (int j = 0; j < reduction->result_count; j++) {
      if (reduction->results[j].reducer.offset != reducer->offset) continue;
      const Reduced result = reduction->results[j];  // A copy, which no store can change, stays in registers.
      for (int64_t slot = 0; slot < width; slot++)
        reduced_store(&result, line, slot, own[selects ? width - 1 - slot : slot]);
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
    conclude_line(conclusion, line,
                  (Partial *)(matrix_at(partials, row, 0) + matrix_batch_offset(partials, matrix)));
  }
  return STATUS_OK;
}

Status cpu_conclude(const Problem *band, const Tally *tally, int room) {
  const MatrixView partials = tally_by_lines(tally, band->epilogue.reduction);
  Conclusion conclusion = {band, partials, batch_count(&band->batch) * partials.rows,
                           DIVIDE_UP(TASK_BYTES, partials.columns * partials.column_stride), room};
  const int64_t tasks = DIVIDE_UP(conclusion.lines, conclusion.task_lines);
  return threads_run(conclude_lines, &conclusion, tasks, (int)MINIMUM(tasks, threads_available()));
}
