// The host's version of kernels/instructions/handover.h.
#pragma once
#include "kernels/instructions/barrier.h"

INLINE void mark_set(uint64_t *place, uint64_t mark) {
  if (*place == mark) emulator_fault("sets a mark that is there already");
  *place = mark;
}

// Blocks run in order, so one that is not set yet never will be.
INLINE void mark_await(const uint64_t *place, uint64_t mark) {
  if (*place != mark) emulator_fault("waits for a mark that no earlier block has set");
}

#define marked_load emulator_bulk_load
