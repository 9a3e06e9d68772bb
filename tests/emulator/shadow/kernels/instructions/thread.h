// The host's version of kernels/instructions/thread.h.
#pragma once
#include "gpu/instructions.h"
#include "kernels/unroll.h"

#define KERNEL(threads, residents)                       \
  const int launch_bounds[2] = {(threads), (residents)}; \
  static void
#define PARAMETERS const

INLINE int thread_index(void) {
  return emulator_place->thread;
}
INLINE int block_threads(void) {
  return emulator_place->threads;
}
INLINE int block_index(void) {
  return emulator_place->block;
}
INLINE int block_count(void) {
  return emulator_place->blocks;
}

INLINE char *shared_memory(void) {
  return emulator_place->shared;
}
INLINE uint32_t shared_address(const void *pointer) {
  return emulator_shared_address(pointer, 0, 1);
}

INLINE void block_synchronize(void) {
  emulator_block_any(false);
}
INLINE bool block_any(bool vote) {
  return emulator_block_any(vote);
}

INLINE void warp_synchronize(void) {
  emulator_ballot(false);
}
INLINE uint32_t warp_ballot(bool vote) {
  return emulator_ballot(vote);
}
INLINE uint32_t warp_read(uint32_t value, int lane) {
  return emulator_shuffle(value, lane);
}
INLINE uint32_t quad_read(uint32_t value, int place) {
  return warp_read(value, (thread_index() & 28) + place);
}
INLINE uint32_t warp_exchange(uint32_t value, int lane_mask) {
  return emulator_shuffle(value, thread_index() ^ lane_mask);
}

INLINE int global_increment(int *counter) {
  return __atomic_fetch_add(counter, 1, __ATOMIC_RELAXED);
}

INLINE int shared_increment(int *counter) {
  return (*counter)++;
}

INLINE int count_ones(uint64_t bits) {
  return __builtin_popcountll(bits);
}
INLINE int lowest_one(uint64_t bits) {
  return __builtin_ffsll((long long)bits) - 1;
}
INLINE uint64_t multiply_high(uint64_t x, uint64_t y) {
  return (uint64_t)((unsigned __int128)x * y >> 64);
}

INLINE void follow_previous_kernel(void) {
#if GENERATION >= 90
  emulator_follow_previous_kernel();
#endif
}

INLINE void require_vector(const char *address, int bytes) {
  emulator_require_followed();
  if ((bytes != 4 && bytes != 8 && bytes != 16) || (uintptr_t)address % bytes)
    emulator_fault("accesses a vector of %d bytes at %p", bytes, (const void *)address);
}

INLINE void vector_load(uint32_t *words, const char *address, int bytes) {
  require_vector(address, bytes);
  memcpy(words, address, bytes);
}

INLINE void vector_store(char *address, const uint32_t *words, int bytes) {
  require_vector(address, bytes);
  memcpy(address, words, bytes);
}

// A read, so that ASan checks the address.
INLINE void prefetch_near(const void *address) {
  (void)*(const volatile char *)address;
}
INLINE void prefetch_far(const void *address) {
  prefetch_near(address);
}

INLINE void prefetch_range(const void *start, int bytes) {
  if ((uintptr_t)start % 16 || bytes % 16 || bytes <= 0)
    emulator_fault("prefetches %d bytes at %p", bytes, start);
  prefetch_near(start), prefetch_near((const char *)start + bytes - 1);
}

#define admit_next_kernel() ((void)0)
#define disguised(value) (value)
#define lesser(x, y) MINIMUM(x, y)
