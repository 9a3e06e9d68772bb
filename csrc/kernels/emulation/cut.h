// Cutting: a thread reads a run of a line, and writes one byte of each value to each of several planes.
//
// As in the pack kernel, neighbouring lanes take neighbouring lines where those are nearer in memory.
//
// Macros: FROM_FORM, RUN.
#pragma once
#include "kernels/emulation/scheme_parameters.h"
#include "kernels/instructions/bytes.h"
#include "kernels/run.h"
#include "kernels/schedule/runs.h"
#include "kernels/step.h"

typedef struct {
  uint32_t fetched[RUN_WORDS(RUN, FORM_TYPE(FROM_FORM))];
  BatchCoordinate batch;
  int64_t line, first;
  char *to;  // In the next plane.
} Cut;

// Fetches the thread's run in a block of the grid, and tells whether it has one.
INLINE bool cut_open(Cut *cut, const CutParameters *parameters, int64_t block) {
  Work work;
  if (!schedule_run_in(&work, &parameters->grid, block, RUN, 0, 0)) return false;
  const MatrixView to = matrix_select(&parameters->to, work.batch),
                   from = matrix_select(&parameters->from, work.batch);
  cut->batch = work.batch, cut->first = work.column;
  cut->line = work.row * run_lanes(&parameters->grid) + run_lane(&parameters->grid);
  if (cut->line >= from.rows) return false;
  cut->to = to.data + cut->line * to.row_stride + work.column;
  run_fetch_from(cut->fetched, &from, cut->line, work.column, from.columns, RUN, FROM_FORM);
  return true;
}

// Writes the next plane: one byte, the same, of each of the run's words.
INLINE void cut_write(Cut *cut, const CutParameters *parameters, const uint32_t *words, int byte) {
  const uint32_t pair = 0x40 + 0x11 * byte;
  uint32_t packed[RUN / 4];
  UNROLL (i, RUN / 4)
    packed[i] = bytes_permute(bytes_permute(words[4 * i], words[4 * i + 1], pair),
                              bytes_permute(words[4 * i + 2], words[4 * i + 3], pair), 0x5410);
  vector_store(cut->to, packed, RUN);
  cut->to += parameters->plane_stride;
}
