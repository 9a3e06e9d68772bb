// The gather kernel: folds a panel's cells into a tally. A selection's cell has only the best of its stored
// sums, and where that could still be chosen the whole warp reads them.
//
// Macros: a Folder's.
#include "kernels/reduction/folder.h"

enum { AT_ONCE = SELECTS ? 1 : 4 };  // The cells that a lane has on their way.

// A choice is known by its column of the panel.
INLINE Partial cell_read(const Folder *folder, const FoldParameters *parameters, Partial x, int fold) {
  if (!FOLD_CHOOSES(fold) || x.choice.priority == 0) return x;
  return partial_of_choice(x.choice.rank, folder_index(folder, parameters, (int64_t)~x.choice.priority));
}

// The lanes hold the cells from `last` down.
INLINE void select_from_cells(Folder *folder, const FoldParameters *parameters, const Partial *cell,
                              int last) {
  const int lane = thread_index() % 32, width = parameters->cell_columns;
  ROLLED
  for (uint32_t left = ~0u;; left &= left - 1) {
    bool passes = false;
#define TEST(i, fold, type, position, selects) \
  if (selects) passes |= partial_beats(cell[i], folder->selections[i].threshold);
    REDUCERS(TEST)
    left &= warp_ballot(passes);
    if (!left) return;
    const int begin = (last - lowest_one(left)) * width, end = MINIMUM(begin + width, folder->length);
    ROLLED
    for (int first = begin; first < end; first += 32 * HELD)
      folder_take(folder, parameters, first + lane * FOLD_RUN, 32 * FOLD_RUN, end, true);
  }
}

KERNEL(FOLD_THREADS, 4) cgemm_gather(PARAMETERS FoldParameters parameters) {
  Folder folder;
  if (!folder_open(&folder, &parameters)) return;
  const int lane = run_lane(&parameters.grid), count = DIVIDE_UP(folder.length, parameters.cell_columns);
  const Window cells = window_open(&parameters.cells, 0, folder.work.batch, folder.work.row,
                                   folder.work.column * parameters.stretch_cells);

  // From the last, so that rising values, which fill every panel, meet a high threshold at once.
  const int lanes = folder_lanes(&parameters);
  for (int top = count - 1; top >= 0; top -= AT_ONCE * lanes) {
    Partial fetched[AT_ONCE][MOST_REDUCERS];
    UNROLL (turn, AT_ONCE) {
      const int place = top - turn * lanes - lane;
#define FETCH(i, fold, type, position, selects) \
  fetched[turn][i] = place < 0 ? partial_empty() : ((const Partial *)window_at(&cells, 0, place))[i];
      REDUCERS(FETCH)
    }
    UNROLL (turn, AT_ONCE) {
      Partial *cell = fetched[turn];
#define MERGE(i, fold, type, position, selects)             \
  cell[i] = cell_read(&folder, &parameters, cell[i], fold); \
  if (!(selects)) folder.running[i][0] = partial_merge(folder.running[i][0], cell[i], fold, TYPE_FLOAT32);
      REDUCERS(MERGE)
      if (SELECTS) select_from_cells(&folder, &parameters, cell, top - turn * lanes);
    }
  }
  folder_close(&folder, &parameters);
}
