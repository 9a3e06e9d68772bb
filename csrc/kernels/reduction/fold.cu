// The fold kernel: runs the epilogue on a panel of sums, and folds its values into a tally.
//
// Macros: a Folder's.
#include "kernels/reduction/folder.h"

// A stride through the blocks that meets each once, and scatters those that it meets in turn. From the last
// block, sorted values then pass a threshold no more often than shuffled ones.
INLINE int scattering_stride(int blocks) {
  int stride = blocks * 5 / 8 + 1;
  ROLLED
  for (;; stride++) {
    int divisor = blocks;
    for (int rest = stride; rest > 0;) {
      const int next = divisor % rest;
      divisor = rest, rest = next;
    }
    if (divisor == 1) return stride;
  }
}

// The least that reduction/floor.cu found among the row's parts, as a Partial that loses every tie.
INLINE Partial row_floor(const FoldParameters *parameters, const Work *work) {
  const uint64_t *floors = parameters->floors + (block_index() - work->column);
  uint64_t least = ~0ull;
  UNROLL_BY_4
  for (int part = 0; part < (int)parameters->grid.row_runs.divisor; part++)
    least = MINIMUM(least, floors[part]);
  return partial_of_words(least, 0);
}

KERNEL(WIDE ? WIDE_THREADS : FOLD_THREADS, WIDE ? 1 : 4) cgemm_fold(PARAMETERS FoldParameters parameters) {
  Folder folder;
  if (!folder_open(&folder, &parameters)) return;
  Partial *threshold = &folder.selections[0].threshold;
  if (WIDE && parameters.floors)
    *threshold = partial_better(*threshold, row_floor(&parameters, &folder.work));
  const int lanes = folder_lanes(&parameters), blocks = DIVIDE_UP(folder.length, lanes * HELD);
  const int stride = SELECTS ? scattering_stride(blocks) : 1;
  ROLLED
  for (int done = 0, block = blocks - 1; done < blocks; done++) {
    folder_take(&folder, &parameters, block * lanes * HELD + run_lane(&parameters.grid) * FOLD_RUN,
                lanes * FOLD_RUN, folder.length, false);
    block += stride;
    while (block >= blocks) block -= blocks;
  }
  folder_close(&folder, &parameters);
}
