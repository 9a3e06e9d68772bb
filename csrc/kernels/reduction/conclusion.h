// What the two kernels that conclude share: finding a line of a tally, and storing its results.
#pragma once
#include "kernels/reduction/fold_parameters.h"
#include "kernels/schedule/runs.h"

typedef struct {
  bool present;
  int64_t number;
  Partial *partials;  // Of its first part.
} TallyLine;

// Waits for the previous kernel.
INLINE TallyLine line_open(const ConcludeParameters *parameters) {
  const MatrixView *partials = &parameters->partials, *lines = &parameters->lines;
  Work work;
  TallyLine line;
  line.present = schedule_run(&work, &parameters->grid, 1, 0, 0);
  line.number =
      parameters->first_line + matrix_batch_offset(lines, work.batch) + work.row * lines->row_stride;
  line.partials = (Partial *)(matrix_at(partials, work.row, 0) + matrix_batch_offset(partials, work.batch));
  follow_previous_kernel();
  return line;
}

INLINE const Partial *part_of(const Partial *first, const MatrixView *partials, int64_t part) {
  return (const Partial *)((const char *)first + part * partials->column_stride);
}

INLINE void store_results(const ConcludeParameters *parameters, const Reducer *reducer, int64_t line,
                          int64_t slot, Partial x) {
  ROLLED
  for (int i = 0; i < parameters->result_count; i++)
    if (parameters->results[i].reducer.offset == reducer->offset)
      reduced_store(&parameters->results[i], line, slot, x);
}
