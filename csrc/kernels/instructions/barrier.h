// Hopper's barriers in shared memory, and its clusters of blocks.
#pragma once
#include "kernels/instructions/thread.h"

// A phase ends when all its arrivals have come and all the bytes expected have landed.
typedef uint64_t Barrier;

INLINE void barrier_initialize(Barrier *barrier, int arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(barrier)), "r"(arrivals)
               : "memory");
}

// Makes new barriers visible to the cluster and to the copy engine, once a synchronization follows.
INLINE void barrier_publish(void) {
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
}

// Waits for the end of the phase of this parity. On a new barrier, parity 1 counts as ended.
INLINE void barrier_wait(Barrier *barrier, uint32_t parity) {
  asm volatile(
      "{ .reg .pred ended; again: mbarrier.try_wait.parity.shared::cta.b64 ended, [%0], %1; @!ended bra "
      "again; }" ::"r"(shared_address(barrier)),
      "r"(parity)
      : "memory");
}

INLINE void barrier_arrive(Barrier *barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared_address(barrier)) : "memory");
}

// Arrives, and makes the phase wait for `bytes` from the copy engine as well.
INLINE void barrier_arrive_expecting(Barrier *barrier, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(barrier)),
               "r"(bytes)
               : "memory");
}

// Arrives once all the cp.async copies that this thread has begun have landed.
INLINE void barrier_arrive_after_copies(Barrier *barrier) {
  asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(shared_address(barrier))
               : "memory");
}

// Arrives at the barrier in the same place in block `rank` of the cluster, which must not have exited.
INLINE void barrier_arrive_in_block(Barrier *barrier, int rank) {
  asm volatile(
      "{ .reg .b32 far; mapa.shared::cluster.u32 far, %0, %1; mbarrier.arrive.shared::cluster.b64 _, [far]; "
      "}" ::"r"(shared_address(barrier)),
      "r"(rank)
      : "memory");
}

// Writes 4 or 8 bytes to the same place in block `rank` of the cluster, where they count towards its barrier.
INLINE void cluster_send(void *destination, const void *value, int bytes, Barrier *barrier, int rank) {
#define SEND(type, word)                                                                                 \
  asm volatile(                                                                                          \
      "{ .reg .b32 to, far; mapa.shared::cluster.u32 to, %0, %2; mapa.shared::cluster.u32 far, %1, %2; " \
      "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes." type                                 \
      " [to], %3, [far]; }" ::"r"(shared_address(destination)),                                          \
      "r"(shared_address(barrier)), "r"(rank), word                                                      \
      : "memory")
  if (bytes == 4) SEND("f32", "f"(*(const float *)value));
  if (bytes == 8) SEND("f64", "d"(*(const double *)value));
#undef SEND
}

// True for one lane of the warp. Knowing that it is alone, the compiler issues its copies without a loop.
INLINE bool warp_elect(void) {
  int elected;
  asm volatile("{ .reg .pred own; elect.sync _|own, ~0; selp.b32 %0, 1, 0, own; }" : "=r"(elected));
  return elected;
}

// A warpgroup waits for its turn, or gives another its own. Barrier 0 is the
// block's.
INLINE void turn_await(int warpgroup) {
  asm volatile("bar.sync %0, 256;" ::"r"(1 + warpgroup) : "memory");
}
INLINE void turn_give(int warpgroup) {
  asm volatile("bar.arrive %0, 256;" ::"r"(1 + warpgroup) : "memory");
}

// The barriers after those of the turns.
INLINE void warpgroup_synchronize(void) {
  asm volatile("bar.sync %0, 128;" ::"r"(4 + thread_index() / 128) : "memory");
}

// Orders nothing in memory but barriers that were published before it.
INLINE void cluster_synchronize(void) {
  asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory");
}
