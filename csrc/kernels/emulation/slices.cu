// Cuts an integer operand into its bytes, a plane for each of the lowest SLICES.
#include "kernels/emulation/cut.h"

KERNEL(256, 1) cgemm_slices(PARAMETERS CutParameters parameters) {
  Cut cut;
  if (!step_begin(&parameters.condition) || !cut_open(&cut, &parameters, block_index())) return;
  UNROLL (slice, SLICES) {
    uint32_t words[RUN];
    UNROLL (i, RUN)
      words[i] =
          (uint32_t)((uint64_t)run_value(cut.fetched, i, FROM_FORM, TYPE_INT64).integer >> slice / 4 * 32);
    cut_write(&cut, &parameters, words, slice % 4);
  }
}
