// The best elements so far, as a binary heap whose root is the worst of them.
#pragma once
#include "core/partial.h"

// Puts `x` in place of the element at `hole`, or below it.
INLINE void heap_replace(Partial *heap, int64_t size, int64_t hole, Partial x) {
  for (int64_t child = 2 * hole + 1; child < size; hole = child, child = 2 * hole + 1) {
    if (child + 1 < size) child += partial_beats(heap[child], heap[child + 1]);
    if (!partial_beats(x, heap[child])) break;
    heap[hole] = heap[child];
  }
  heap[hole] = x;
}

INLINE void heap_make(Partial *heap, int64_t size) {
  for (int64_t i = size / 2 - 1; i >= 0; i--) heap_replace(heap, size, i, heap[i]);
}

INLINE void heap_offer(Partial *heap, int64_t size, Partial x) {
  if (partial_beats(x, heap[0])) heap_replace(heap, size, 0, x);
}
