// The host's version of kernels/instructions/barrier.h.
#pragma once
#include "kernels/instructions/thread.h"

typedef uint64_t Barrier;

#define barrier_initialize emulator_barrier_initialize
#define barrier_publish() ((void)0)
#define barrier_wait emulator_barrier_wait
#define barrier_arrive(barrier) emulator_barrier_arrive(barrier, -1, 0)
#define barrier_arrive_expecting(barrier, bytes) emulator_barrier_arrive(barrier, -1, bytes)
#define barrier_arrive_in_block(barrier, rank) emulator_barrier_arrive(barrier, rank, 0)
#define barrier_arrive_after_copies emulator_barrier_arrive_after_copies
#define cluster_send emulator_cluster_send
#define warp_elect() (thread_index() % 32 == 0)
#define turn_await(warpgroup) emulator_turn(warpgroup, true)
#define turn_give(warpgroup) emulator_turn(warpgroup, false)
#define warpgroup_synchronize emulator_warpgroup_synchronize
#define cluster_synchronize emulator_cluster_synchronize
