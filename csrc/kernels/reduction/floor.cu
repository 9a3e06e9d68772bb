// The floor kernel: goes ahead of a wide selection whose rows are in several parts, each of which would
// otherwise choose a whole k. A block finds a rank that its part's share of k reaches. The least of a row's
// is then a threshold that few more than k elements pass.
//
// Each thread keeps only its largest ranks. Those are distinct elements, so the part has at least as many
// above any rank as they do.
//
// Macros: a Folder's.
#include "kernels/reduction/folder.h"

KERNEL(WIDE_THREADS, 2) cgemm_floor(PARAMETERS FoldParameters parameters) {
  Folder folder;
  if (!folder_open(&folder, &parameters)) return;
  uint64_t largest[FOLD_RUN] = {0};
  ROLLED
  for (int first = thread_index() * FOLD_RUN; first < folder.length; first += WIDE_THREADS * HELD) {
    Scalar held[MOST_REDUCERS][HELD];
    const Holding holding =
        folder_hold(held, &folder, &parameters, first, WIDE_THREADS * FOLD_RUN, folder.length);
#define KEEP(i, fold, type, position, selects)                                                  \
  UNROLL (slot, HELD) {                                                                         \
    const uint64_t rank = is_held(&holding, slot) ? scalar_rank(held[i][slot], type, fold) : 0; \
    largest[slot % FOLD_RUN] = MAXIMUM(largest[slot % FOLD_RUN], rank);                         \
  }
    REDUCERS(KEEP)
  }
  UNROLL (i, FOLD_RUN) {
    const int place = i * WIDE_THREADS + thread_index();
    wide_waiting()[place] = partial_of_choice(largest[i], place);
  }
  const WideSelection *selection = folder.selections;
  const int share = DIVIDE_UP(selection->size, (int)parameters.grid.row_runs.divisor);
  const Prefix cutoff = find_cutoff(0, 0, FLOOR_CANDIDATES, share, selection->rank_bits);
  if (thread_index() == 0) parameters.floors[block_index()] = cutoff.bits.choice.rank;
}
