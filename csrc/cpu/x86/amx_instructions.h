// AMX. A tile is one of eight registers of 16 rows of 64 bytes, and its number must be a literal.
//
// They are assembly because GCC's intrinsics do not tell the compiler that they touch memory.
#pragma once
#include <cpuid.h>
#include <stdbool.h>
#include <sys/syscall.h>
#include <unistd.h>

#define TILE_ZERO(tile) __asm__ volatile("tilezero %%tmm" #tile :)
#define TILE_LOAD(tile, address, stride) \
  __asm__ volatile("tileloadd (%0,%1,1), %%tmm" #tile::"r"(address), "r"((long)(stride)) : "memory")
// For what is read once, and should not push the rest out of the first-level cache.
#define TILE_STREAM(tile, address, stride) \
  __asm__ volatile("tileloaddt1 (%0,%1,1), %%tmm" #tile::"r"(address), "r"((long)(stride)) : "memory")
#define TILE_STORE(tile, address, stride) \
  __asm__ volatile("tilestored %%tmm" #tile ", (%0,%1,1)" ::"r"(address), "r"((long)(stride)) : "memory")
// sums += a @ b. The kind is bf16ps, or bssd, bsud, busd or buud by the signs of a's bytes and b's.
#define TILE_MULTIPLY_ADD(kind, sums, a, b) \
  __asm__ volatile("tdp" #kind " %%tmm" #b ", %%tmm" #a ", %%tmm" #sums :)

#define TILES_CONFIGURE(configuration) __asm__ volatile("ldtilecfg %0" ::"m"(configuration))
#define TILES_RELEASE() __asm__ volatile("tilerelease" :)

static inline bool tiles_exist(void) {
  enum { BFLOAT16_TILES_AND_BYTES = 1 << 22 | 1 << 24 | 1 << 25 };
  unsigned features, unused;
  return __get_cpuid_count(7, 0, &unused, &unused, &unused, &features) &&
         (features & BFLOAT16_TILES_AND_BYTES) == BFLOAT16_TILES_AND_BYTES;
}

// Linux must first make room for the tiles in every signal's frame.
static inline bool tiles_request(void) {
  enum { REQUEST_PERMISSION = 0x1023, TILE_DATA = 18 };
  return syscall(SYS_arch_prctl, REQUEST_PERMISSION, TILE_DATA) == 0;
}
