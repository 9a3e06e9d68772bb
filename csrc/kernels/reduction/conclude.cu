// The conclude kernel: merges the parts of each line of a tally, in a fixed order, and stores its results. It
// reads folds and types at run time, so one kernel serves every reduction.
#include "kernels/reduction/conclusion.h"
#include "kernels/reduction/lanes.h"
#include "kernels/reduction/selection.h"

// The first part takes in the others, from their best, until each has offered one in vain.
INLINE void select_from_parts(Partial *line, const Reducer *reducer, const MatrixView *partials, int room) {
  Selection selection;
  selection_open(&selection, line, reducer, room, 0);
  const Partial *first = selection.chosen;
  const int64_t others = partials->columns - 1, count = others * reducer->width;
  ROLLED
  for (int64_t start = 0, refused = 0; start < count && refused < others; start += 32) {
    const int64_t i = start + thread_index() % 32;
    const Partial x = i < count ? part_of(first, partials, 1 + i % others)[reducer->width - 1 - i / others]
                                : partial_empty();
    refused = selection_offer(&selection, x) ? 0 : refused + 32;
  }
  selection_settle(&selection);
}

INLINE Partial merge_parts(const Partial *first, const Reducer *reducer, const MatrixView *partials,
                           const RunGrid *grid) {
  Partial merged = partial_empty();
  ROLLED
  for (int64_t part = run_lane(grid); part < partials->columns; part += run_lanes(grid))
    merged = partial_merge(merged, *part_of(first, partials, part), reducer->fold, reducer->type);
  return lanes_merge(merged, reducer->fold, reducer->type, run_lanes(grid));
}

KERNEL(FOLD_THREADS, 4) cgemm_conclude(PARAMETERS ConcludeParameters parameters) {
  const RunGrid *grid = &parameters.grid;
  const MatrixView *partials = &parameters.partials;
  const TallyLine line = line_open(&parameters);
  if (!warp_ballot(line.present)) return;

  ROLLED
  for (int i = 0; i < parameters.reducer_count; i++) {
    const Reducer *reducer = &parameters.reducers[i];
    const Partial *first = line.partials + reducer->offset;
    const bool selects = reducer_selects(reducer);
    if (selects && partials->columns > 1)
      select_from_parts(line.partials, reducer, partials, parameters.waiting_room);
    // Lanes share out the chosen, but all take part in a merge.
    ROLLED
    for (int64_t slot = selects ? run_lane(grid) : 0; slot < reducer->width;
         slot += selects ? run_lanes(grid) : 1) {
      const Partial x = selects ? first[slot] : merge_parts(first + slot, reducer, partials, grid);
      if (line.present && (selects || run_lane(grid) == 0))
        store_results(&parameters, reducer, line.number, slot, x);
    }
  }
}
