// TMA: Hopper's engine that copies boxes of a tensor between global and shared memory.
//
// Coordinates start with the contiguous axis, and `rank` is the map's: 2 or 5. Loads give zeros outside the
// tensor, and stores skip the pieces of 16 bytes that are wholly outside.
#pragma once
#include "kernels/instructions/barrier.h"
#include "kernels/parameters.h"

INLINE void tensor_map_prefetch(const TensorMap *map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(map) : "memory");
}

// Loads a box, whose bytes count towards `barrier`. A `shared` box lands and is counted in
// the same places in several blocks of the cluster, whose `ranks` are one bit each.
INLINE void tensor_load(char *destination, const TensorMap *map, const int at[5], int rank, Barrier *barrier,
                        bool shared, int ranks) {
#define LOAD(dimensions, multicast, coordinates, mask)                                                      \
  asm volatile("cp.async.bulk.tensor." dimensions                                                           \
               ".shared::cluster.global.mbarrier::complete_tx::bytes" multicast " [%0], [%1, {" coordinates \
               "}], [%2]" mask ";" ::"r"(shared_address(destination)),                                      \
               "l"(map), "r"(shared_address(barrier)), "h"((uint16_t)ranks), "r"(at[0]), "r"(at[1]),        \
               "r"(at[2]), "r"(at[3]), "r"(at[4])                                                           \
               : "memory")
  if (rank == 2 && !shared) LOAD("2d", "", "%4, %5", "");
  if (rank == 2 && shared) LOAD("2d", ".multicast::cluster", "%4, %5", ", %3");
  if (rank == 5 && !shared) LOAD("5d", "", "%4, %5, %6, %7, %8", "");
  if (rank == 5 && shared) LOAD("5d", ".multicast::cluster", "%4, %5, %6, %7, %8", ", %3");
#undef LOAD
}

// The same for one block, of what nobody will read again: the L2 gives it up before anything else.
INLINE void tensor_load_streamed(char *destination, const TensorMap *map, const int at[5], int rank,
                                 Barrier *barrier) {
  uint64_t policy;
  asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(policy));
#define LOAD(dimensions, coordinates)                                                                      \
  asm volatile(                                                                                            \
      "cp.async.bulk.tensor." dimensions                                                                   \
      ".shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint [%0], [%1, {" coordinates       \
      "}], [%2], %3;" ::"r"(shared_address(destination)),                                                  \
      "l"(map), "r"(shared_address(barrier)), "l"(policy), "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3]), \
      "r"(at[4])                                                                                           \
      : "memory")
  if (rank == 2) LOAD("2d", "%4, %5");
  if (rank == 5) LOAD("5d", "%4, %5, %6, %7, %8");
#undef LOAD
}

// Starts a box on its way to the L2. It may come before the wait for the previous kernel.
INLINE void tensor_prefetch(const TensorMap *map, const int at[5], int rank) {
#define PREFETCH(dimensions, coordinates)                                                                    \
  asm volatile("cp.async.bulk.prefetch.tensor." dimensions ".L2.global [%0, {" coordinates "}];" ::"l"(map), \
               "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3]), "r"(at[4]))
  if (rank == 2) PREFETCH("2d", "%1, %2");
  if (rank == 5) PREFETCH("5d", "%1, %2, %3, %4, %5");
#undef PREFETCH
}

// Makes the writes to shared memory that this thread has made or waited for visible to the copy engine and to
// wgmma.
INLINE void shared_writes_publish(void) {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

// Starts to store a box. The L2 gives up what is `streamed` before anything else.
INLINE void tensor_store(const TensorMap *map, const int at[5], int rank, const char *source, bool streamed) {
  uint64_t policy;
  if (streamed)
    asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(policy));
  else
    asm("createpolicy.fractional.L2::evict_normal.b64 %0;" : "=l"(policy));
#define STORE(dimensions, coordinates)                                                                      \
  asm volatile(                                                                                             \
      "cp.async.bulk.tensor." dimensions ".global.shared::cta.bulk_group.L2::cache_hint [%0, {" coordinates \
      "}], [%1], %7;"                                                                                       \
      "cp.async.bulk.commit_group;" ::"l"(map),                                                             \
      "r"(shared_address(source)), "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3]), "r"(at[4]), "l"(policy)  \
      : "memory")
  if (rank == 2) STORE("2d", "%2, %3");
  if (rank == 5) STORE("5d", "%2, %3, %4, %5, %6");
#undef STORE
}

// Waits until all but the latest `stores`, a constant, of this thread's stores have read their source.
#define TENSOR_STORE_WAIT(stores) asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(stores) : "memory")
