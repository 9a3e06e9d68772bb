// The digest kernel: makes cells from stored sums, just as a multiply that reduces would have. Those are the
// few that a guard's fallback made, or all of a stand-in's. A warp takes 16 rows of cells at a time.
//
// Macros: those of reduction/values.h; ARITHMETIC, for the places of a lane's sums.
#define SUM_TYPE TYPE_FLOAT32
#define COLUMN_SPREAD 1
#define WARP_ROWS 16
#define WARP_COLUMNS 32  // One chunk.
#include "kernels/reduction/digest.h"
#include "kernels/step.h"

INLINE void digest_cells(const DigestParameters *parameters, const Work *work) {
  const int64_t top = work->row * WARP_ROWS, row = top + lane_row(),
                column = work->column * parameters->width;
  const Window first = window_open(&parameters->cells, 0, work->batch, top, work->column);
  if (parameters->condition.flag && !warp_ballot(cell_is_missed(*(const Partial *)first.origin))) return;

  EpilogueState epilogue;
  epilogue_open(&epilogue, &parameters->epilogue, work, row, column + lane_column());
  const Form form = TYPE_FLOAT32 | FORM_CONTIGUOUS;
  const Window stored =
      input_open(&parameters->sums, form, work->batch, MINIMUM(row, parameters->sums.rows - 1),
                 MINIMUM(column + lane_column(), parameters->sums.columns - 1));
  const int width = (int)MINIMUM(parameters->width, parameters->sums.columns - column);
  Digests digests;
  digests_open(&digests);
  ROLLED
  for (int across = 0; across < width; across += CHUNK_COLUMNS) {
    Accumulators sums;
    UNROLL (i, THREAD_ROWS)
      UNROLL (j, THREAD_COLUMNS)
        ACCUMULATOR(&sums, 0, i, j) =
            epilogue_read(&epilogue, &stored, form, row_offset(i), across + column_offset(j), SUM_TYPE)
                .real32;
    digests_take(&digests, epilogue, &sums, 0, 0, 0, across, false);
  }
  digests_close(&digests, &parameters->cells, work->batch, top, work->column, column);
}

KERNEL(FOLD_THREADS, 4) cgemm_digest(PARAMETERS DigestParameters parameters) {
  enum { WARPS = FOLD_THREADS / 32 };
  if (!step_begin(&parameters.condition)) return;
  const RunGrid *grid = &parameters.grid;
  for (int64_t run = (int64_t)block_index() * WARPS + thread_index() / 32; run < grid->runs;
       run += (int64_t)block_count() * WARPS) {
    Work work;
    int64_t rest = run;
    work.column = divide(&rest, &grid->row_runs), work.row = divide(&rest, &grid->rows);
    work_choose_slab(&work, rest, &grid->batch, &grid->parts, 0, 0);
    digest_cells(&parameters, &work);
  }
}
