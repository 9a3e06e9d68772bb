// The fold kernel: runs the epilogue on a panel of sums, and folds its values into a tally.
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

KERNEL(FOLD_THREADS, 4) cgemm_fold(PARAMETERS FoldParameters parameters) {
  Folder folder;
  if (!folder_open(&folder, &parameters)) return;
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
