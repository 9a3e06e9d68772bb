#include "cpu/reduction.h"

#include <stdlib.h>

#include "cpu/conclude.h"
#include "cpu/finalists.h"
#include "cpu/tile.h"

enum {
  SWEEP_ROWS = 16 * BAND_ROWS,  // Enough to pay for fetching b.
  SWEEP_GRAIN = 4 * BAND_ROWS,
  SWEEPS_A_WORKER = 4,
  FIXED_SWEEPS = 64,
};

// Whether the order in which elements are folded can change a bit of the results.
static bool rounds(const Reduction *reduction) {
  for (int i = 0; i < reduction->reducer_count; i++)
    if (!FOLD_CHOOSES(reduction->reducers[i].fold) && !TYPE_IS_INTEGER(reduction->reducers[i].type))
      return true;
  return false;
}

static int room_of(const Problem *band) {
  return reduction_widest(band->epilogue.reduction) >= LEAST_FINALISTS ? FINALISTS_ROOM : 1;
}

static int64_t wanted_sweeps(const CpuPlan *plan) {
  return plan->workers > 1 ? SWEEPS_A_WORKER * plan->workers : 1;
}

// Few rows cannot keep the threads busy, so they are cut into parts. Where that changes bits, the cut follows
// the shape alone. Elsewhere it is as coarse as it can be, since each part finds its own threshold.
static int64_t part_columns(const Problem *band, const CpuPlan *plan) {
  const Reduction *reduction = band->epilogue.reduction;
  const int64_t sweeps = rounds(reduction) ? FIXED_SWEEPS : wanted_sweeps(plan);
  const int64_t wanted = DIVIDE_UP(sweeps, batch_count(&band->batch) * DIVIDE_UP(band->m, SWEEP_ROWS));
  const int64_t most =
      MINIMUM(TALLY_BYTES / tally_bytes(band, room_of(band)), band->n / MAXIMUM(reduction->line_bytes, 1024));
  return ROUND_UP(DIVIDE_UP(band->n, MAXIMUM(1, MINIMUM(wanted, most))), SWEEP_GRAIN);
}

int64_t cpu_tally_bytes(const Problem *band, const CpuPlan *plan) {
  return tally_bytes(band, DIVIDE_UP(band->n, part_columns(band, plan)) * room_of(band));
}

static Status fold_band(const Folding *folding, const CpuPlan *plan, const Monitor *monitor) {
  const Problem *band = folding->band;
  const int64_t across = batch_count(&band->batch) * folding->tally.partials.columns;
  const int64_t cuts = DIVIDE_UP(wanted_sweeps(plan), across);
  const int64_t rows = ROUND_UP(DIVIDE_UP(band->m, cuts), BAND_ROWS), columns = folding->part_columns;
  if (!plan->transposed) return schedule_and_fold(band, plan, folding, rows, columns, monitor);
  Problem transposed = *band;
  problem_transpose(&transposed);
  return schedule_and_fold(&transposed, plan, folding, columns, rows, monitor);
}

Status cpu_reduce(const Problem *band, const CpuPlan *plan, const Monitor *monitor) {
  const int64_t columns = part_columns(band, plan), parts = DIVIDE_UP(band->n, columns);
  const int room = room_of(band);
  char *memory = calloc((size_t)tally_bytes(band, parts * room), 1);
  if (!memory) return fail(STATUS_MEMORY_ERROR, "the partial results of the reduction cannot be allocated");
  Folding folding = {band, tally_open(memory, band, parts * room), columns, room};
  folding.tally.partials.columns = parts, folding.tally.partials.column_stride *= room;
  Status status = band->epilogue.reduction->length ? fold_band(&folding, plan, monitor) : STATUS_OK;
  if (status == STATUS_OK) status = cpu_conclude(band, &folding.tally, room);
  free(memory);
  return status;
}
