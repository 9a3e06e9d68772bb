// Instructions of every generation: where a thread is, how threads meet, and vector accesses.
#pragma once
#include "core/platform.h"
#include "kernels/unroll.h"

#define KERNEL(threads, residents) extern "C" __global__ void __launch_bounds__(threads, residents)
#define PARAMETERS const __grid_constant__

INLINE int thread_index(void) {
  return (int)threadIdx.x;
}
INLINE int block_threads(void) {
  return (int)blockDim.x;
}
INLINE int block_index(void) {
  return (int)blockIdx.x;
}
INLINE int block_count(void) {
  return (int)gridDim.x;
}

// The block's dynamic shared memory, aligned for the 128-byte swizzle.
INLINE char *shared_memory(void) {
  extern __shared__ __align__(1024) char memory[];
  return memory;
}

// A pointer into shared memory as the offset that instructions take.
INLINE uint32_t shared_address(const void *pointer) {
  return (uint32_t)__cvta_generic_to_shared(pointer);
}

INLINE void block_synchronize(void) {
  __syncthreads();
}

// Synchronizes the block, and tells whether any thread said true.
INLINE bool block_any(bool vote) {
  return __syncthreads_or(vote);
}

// Every lane of the warp must reach these.
INLINE void warp_synchronize(void) {
  __syncwarp();
}
INLINE uint32_t warp_ballot(bool vote) {
  return __ballot_sync(~0u, vote);
}
INLINE uint32_t warp_read(uint32_t value, int lane) {
  return __shfl_sync(~0u, value, lane);
}
INLINE uint32_t quad_read(uint32_t value, int place) {  // From one of the four lanes that this is among.
  return __shfl_sync(~0u, value, place, 4);
}
INLINE uint32_t warp_exchange(uint32_t value, int lane_mask) {
  return __shfl_xor_sync(~0u, value, lane_mask);
}

// Adds 1 to a counter in shared memory, and gives what it was.
INLINE int shared_increment(int *counter) {
  return atomicAdd(counter, 1);
}

// The same in global memory.
INLINE int global_increment(int *counter) {
  return atomicAdd(counter, 1);
}

INLINE int count_ones(uint64_t bits) {
  return __popcll(bits);
}
INLINE int lowest_one(uint64_t bits) {
  return __ffsll((long long)bits) - 1;
}
INLINE uint64_t multiply_high(uint64_t x, uint64_t y) {
  return __umul64hi(x, y);
}

// One instruction, which the compiler cannot turn into a choice between two 64-bit addresses.
INLINE uint32_t lesser(uint32_t x, uint32_t y) {
  asm("min.u32 %0, %0, %1;" : "+r"(x) : "r"(y));
  return x;
}

// The same value, which the compiler cannot tell is the same: what follows from it is computed afresh.
INLINE int64_t disguised(int64_t value) {
  asm volatile("" : "+l"(value));
  return value;
}

// Lets the next kernel start its prologue once the previous one has ended. Comes before any access to
// global memory and any exit.
INLINE void follow_previous_kernel(void) {
#if GENERATION >= 90
  asm volatile("griddepcontrol.wait;" ::: "memory");
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// Lets it start sooner still, behind a kernel that takes less time than a launch does. Its own wait then
// covers both, since this kernel cannot end before the previous one.
INLINE void admit_next_kernel(void) {
#if GENERATION >= 90
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// One access of 4, 8 or 16 bytes, aligned to its size.
INLINE void vector_load(uint32_t *words, const char *address, int bytes) {
  if (bytes == 4) words[0] = *(const uint32_t *)address;
  if (bytes == 8) {
    const uint64_t pair =
        *(const uint64_t *)address;  // A uint2 is taken apart where each word has its own use.
    words[0] = (uint32_t)pair, words[1] = (uint32_t)(pair >> 32);
  }
  if (bytes == 16) {
    const uint4 vector = *(const uint4 *)address;
    words[0] = vector.x, words[1] = vector.y, words[2] = vector.z, words[3] = vector.w;
  }
}

INLINE void vector_store(char *address, const uint32_t *words, int bytes) {
  if (bytes == 4) *(uint32_t *)address = words[0];
  if (bytes == 8) *(uint2 *)address = make_uint2(words[0], words[1]);
  if (bytes == 16) *(uint4 *)address = make_uint4(words[0], words[1], words[2], words[3]);
}

// Starts the sector at a valid global address on its way to this multiprocessor, or only to the L2.
INLINE void prefetch_near(const void *address) {
  asm volatile("prefetch.global.L1 [%0];" ::"l"(address));
}
INLINE void prefetch_far(const void *address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

// Starts valid bytes, in aligned pieces of 16, on their way to the L2. Before Hopper it does nothing.
INLINE void prefetch_range(const void *start, int bytes) {
#if GENERATION >= 90
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(start), "r"(bytes));
#endif
}
