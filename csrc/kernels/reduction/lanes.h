// Merging the Partials that the lanes of a warp hold.
#pragma once
#include "core/partial.h"
#include "kernels/instructions/thread.h"

INLINE uint64_t word_exchange(uint64_t word, int lane_mask) {
  return warp_exchange((uint32_t)word, lane_mask) | (uint64_t)warp_exchange((uint32_t)(word >> 32), lane_mask)
                                                        << 32;
}

// The first of each aligned group of `lanes` lanes gets the merge of all, in a fixed order. The whole warp
// must call it.
INLINE Partial lanes_merge(Partial x, int fold, ElementType type, int lanes) {
  ROLLED
  for (int mask = 1; mask < lanes; mask *= 2) {
    const uint64_t first = word_exchange(x.words[0], mask), second = word_exchange(x.words[1], mask);
    x = partial_merge(x, partial_of_words(first, second), fold, type);
  }
  return x;
}
