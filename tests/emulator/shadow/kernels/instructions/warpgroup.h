// The host's version of kernels/instructions/warpgroup.h.
#pragma once
#include "kernels/instructions/thread.h"

#if TYPE_IS_INTEGER(A_TYPE)
typedef uint32_t WarpgroupSum;
#else
typedef float WarpgroupSum;
#endif

INLINE uint64_t warpgroup_descriptor(const char *operand) {
  return (shared_address(operand) >> 4 & 0x3FFF) | (uint64_t)(8192 >> 4) << 16 | (uint64_t)(1024 >> 4) << 32 |
         1ULL << 62;
}

INLINE uint64_t warpgroup_advance(uint64_t descriptor, int bytes) {
  return descriptor + (bytes >> 4);
}

INLINE void warpgroup_multiply(WarpgroupSum sums[INSTRUCTION_COLUMNS / 2], uint64_t a, uint64_t b, int keep) {
  emulator_warpgroup_multiply(&(WarpgroupMultiply){
      sums, {a, b}, {A_TYPE, B_TYPE}, {A_DEPTH_MAJOR, B_DEPTH_MAJOR}, keep != 0, INSTRUCTION_COLUMNS, NULL});
}

INLINE void warpgroup_multiply_pairs(WarpgroupSum sums[INSTRUCTION_COLUMNS / 2], const uint32_t a[4],
                                     uint64_t b, bool keep) {
  emulator_warpgroup_multiply(&(WarpgroupMultiply){
      sums, {0, b}, {A_TYPE, B_TYPE}, {true, true}, keep, INSTRUCTION_COLUMNS, (const char *)a});
}

#define warpgroup_begin emulator_warpgroup_begin
#define warpgroup_commit emulator_warpgroup_commit
#define WARPGROUP_WAIT emulator_warpgroup_wait
#define warpgroup_pin(sums) ((void)(sums))
#define WARPGROUP_RELEASE_REGISTERS(count) emulator_set_registers(count, false)
#define WARPGROUP_CLAIM_REGISTERS(count) emulator_set_registers(count, true)
