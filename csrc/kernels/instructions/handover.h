// How a block hands data to another of the same launch: it stores them, and then sets a mark.
#pragma once
#include "kernels/instructions/barrier.h"

// Whoever sees the mark sees what this thread, and those it has synchronized with, stored before.
INLINE void mark_set(uint64_t *place, uint64_t mark) {
  asm volatile("st.release.gpu.global.b64 [%0], %1;" ::"l"(place), "l"(mark) : "memory");
}

// The copy engine then sees them too.
INLINE void mark_await(const uint64_t *place, uint64_t mark) {
  asm volatile(
      "{ .reg .pred unset; .reg .b64 seen; again: ld.acquire.gpu.global.b64 seen, [%0]; "
      "setp.ne.b64 unset, seen, %1; @unset bra again; fence.proxy.async.global; }" ::"l"(place),
      "l"(mark)
      : "memory");
}

// Has the copy engine load `bytes`, in aligned pieces of 16, which count towards `barrier`.
INLINE void marked_load(char *destination, const char *source, int bytes, Barrier *barrier) {
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(
          shared_address(destination)),
      "l"(source), "r"(bytes), "r"(shared_address(barrier))
      : "memory");
}
