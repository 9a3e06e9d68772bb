// The steps of a reduction: fold, for each panel of sums, and conclude, for each band.
#pragma once
#include "core/reduction.h"
#include "cuda/plan/plan.h"

// The most that a panel of sums takes. Its product then fills many waves, and pays for packing its operands.
INLINE int64_t fold_panel_bytes(const Hardware *hardware) {
  return MINIMUM(hardware->memory_bytes / 16, 256 << 20);
}

// How many parts a band's tally needs for panels of this size to fill the GPU. Several take at most `limit`
// bytes.
int64_t fold_parts(const Hardware *hardware, const Problem *band, const int64_t panel[AXES], int64_t limit);

// Folds a piece of a band, whose sums are given or zero, into its piece of the tally.
void add_fold_step(Plan *plan, const Problem *piece, const Tally *tally);

void add_conclude_step(Plan *plan, const Problem *band, const Tally *tally);
