// The gather kernel: folds the cells that sink/condense.h made into a tally, and the sums that it, or a
// guard's fallback, stored in their place. Each lane reads a cell at a time.
//
// Macros: a Folder's; CELL_COLUMNS; and STORES, 0 if there are never such sums.
#include "kernels/reduction/folder.h"

// A choice is known by its column of the panel.
INLINE void merge_cell(Folder *folder, const FoldParameters *parameters, int i, Partial x, int fold) {
  if (FOLD_CHOOSES(fold))
    x = partial_of_choice(x.choice.rank, folder_index(folder, parameters, (int64_t)~x.choice.priority));
  folder->running[i][0] = partial_merge(folder->running[i][0], x, fold, TYPE_FLOAT32);
}

// So many lanes take the sums of a cell together.
INLINE void take_stored(Folder *folder, const FoldParameters *parameters, int cell, int lane, int lanes) {
  const int end = MINIMUM((cell + 1) * CELL_COLUMNS, folder->length);
  ROLLED
  for (int first = cell * CELL_COLUMNS; first < end; first += lanes * HELD)
    folder_take(folder, parameters, first + lane * FOLD_RUN, lanes * FOLD_RUN, end);
}

KERNEL(FOLD_THREADS, 4) cgemm_gather(PARAMETERS FoldParameters parameters) {
  Folder folder;
  if (!folder_open(&folder, &parameters)) return;
  const int lane = run_lane(&parameters.grid), count = DIVIDE_UP(folder.length, CELL_COLUMNS);
  const Window cells =
      window_open(&parameters.cells, 0, folder.work.batch, folder.work.row, folder.begin / CELL_COLUMNS);

  // From the last, so that rising values, which fill every panel, meet a high threshold at once.
  ROLLED
  for (int last = count - 1; last >= 0; last -= folder_lanes(&parameters)) {
    bool is_stored = false;
    if (lane <= last) {
      const Partial *cell = (const Partial *)window_at(&cells, 0, last - lane);
      is_stored = STORES && cell_is_stored(cell[0]);
#define MERGE(i, fold, type, position, selects) \
  if (!(selects) && !is_stored) merge_cell(&folder, &parameters, i, cell[i], fold);
      REDUCERS(MERGE)
    }
    if (!SELECTS && is_stored) take_stored(&folder, &parameters, last - lane, 0, 1);
    ROLLED
    for (uint32_t stored = SELECTS ? warp_ballot(is_stored) : 0; stored; stored &= stored - 1)
      take_stored(&folder, &parameters, last - lowest_one(stored), lane, 32);
  }
  folder_close(&folder, &parameters);
}
