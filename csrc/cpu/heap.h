// The best elements so far, as a binary heap whose root is the worst of them.
#pragma once
#include "core/partial.h"

// Puts `x` in place of the root.
INLINE void heap_replace(Partial *heap, int64_t size, Partial x) {
  int64_t hole = 0;
  for (int64_t child = 1; child < size; hole = child, child = 2 * hole + 1) {
    if (child + 1 < size) child += partial_beats(heap[child], heap[child + 1]);
    if (!partial_beats(x, heap[child])) break;
    heap[hole] = heap[child];
  }
  heap[hole] = x;
}

INLINE void heap_offer(Partial *heap, int64_t size, Partial x) {
  if (partial_beats(x, heap[0])) heap_replace(heap, size, x);
}

// Takes out the worst, which leaves a heap of one less.
INLINE Partial heap_take(Partial *heap, int64_t size) {
  const Partial worst = heap[0];
  heap_replace(heap, size - 1, heap[size - 1]);
  return worst;
}
