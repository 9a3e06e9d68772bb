// How a step starts, while the kernel before it may still be running.
#pragma once
#include "kernels/instructions/thread.h"
#include "kernels/parameters.h"

// This may come before step_begin: the previous kernel's writes pass through the L2 too.
INLINE void step_prefetch(const Prefetch *prefetches, int count) {
  UNROLL (i, count) {
    const int64_t first = (int64_t)block_index() * prefetches[i].share;
    if (first >= prefetches[i].bytes) continue;
    const int bytes = MINIMUM(prefetches[i].share, prefetches[i].bytes - (int)first);
    if (thread_index() == 0) prefetch_range(prefetches[i].start + first, bytes);
  }
}

// A parameter's first read waits for memory. This brings that forward, for a size, which is never negative.
#define step_touch(size) \
  if ((size) < 0) return

// Waits for the previous kernel, and tells whether this one is to run.
INLINE bool step_begin(const Condition *condition) {
  follow_previous_kernel();
  return !condition->flag || *condition->flag == condition->value;
}
