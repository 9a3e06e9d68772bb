// A bitonic sort of Partials, worst first, by a warp or by the whole block.
#pragma once
#include "core/partial.h"
#include "kernels/instructions/thread.h"

// Where ranks and indices fit 32 bits, a Partial can be `packed` into one word, which sorts twice as fast.
INLINE uint64_t choice_pack(Partial x) {
  return x.choice.rank << 32 | (uint32_t)x.choice.priority;
}
INLINE Partial choice_unpack(uint64_t word) {
  return partial_of_choice(word >> 32, (uint32_t)~word);
}

INLINE void put_in_order(void *list, int low, int high, bool packed) {
  if (packed) {
    uint64_t *words = (uint64_t *)list, x = words[low], y = words[high];
    if (x > y) words[low] = y, words[high] = x;
  } else {
    Partial *partials = (Partial *)list, x = partials[low], y = partials[high];
    if (partial_beats(x, y)) partials[low] = y, partials[high] = x;
  }
}

// Every exchange goes the same way, so places past the end need not exist.
INLINE void partials_sort(void *list, int count, int lanes, bool packed) {
  ROLLED
  for (int half = 1; half < count; half *= 2) ROLLED
  for (int gap = half; gap > 0; gap /= 2) {
    ROLLED
    for (int pair = thread_index() % lanes, low; (low = 2 * pair - (pair & (gap - 1))) < count;
         pair += lanes) {
      const int high = low ^ (gap == half ? 2 * gap - 1 : gap);
      if (high < count) put_in_order(list, low, high, packed);
    }
    if (lanes > 32)
      block_synchronize();
    else
      warp_synchronize();
  }
}
