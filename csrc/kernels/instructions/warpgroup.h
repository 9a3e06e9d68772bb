// wgmma: the asynchronous multiply-add that the four warps of a warpgroup issue together on Hopper.
//
// One instruction multiplies 64 rows by INSTRUCTION_COLUMNS columns, 32 bytes deep, from shared memory. The
// includer defines that width, A_TYPE, B_TYPE, A_DEPTH_MAJOR and B_DEPTH_MAJOR. Warp w holds rows 16w to
// 16w + 15, as a row of the 16 x 8 blocks of warp_matrix.h.
#pragma once
#include "core/element_type.h"
#include "kernels/instructions/thread.h"
#include "kernels/instructions/warpgroup_sums.h"

#define TEXT_OF(token) #token
#define TEXT(macro) TEXT_OF(macro)

#if TYPE_IS_INTEGER(A_TYPE)
typedef uint32_t WarpgroupSum;
#define SUM "+r"
#else
typedef float WarpgroupSum;
#define SUM "+f"
#endif

// Only 16-bit operands may be transposed. The ones that precede the transposes are the operands' signs.
#define WGMMA(depth_and_types, options)                                                                \
  asm volatile("{ .reg .pred keep; setp.ne.b32 keep, %2, 0; wgmma.mma_async.sync.aligned.m64n" TEXT(   \
                   INSTRUCTION_COLUMNS) depth_and_types " {" REGISTERS "}, %0, %1, keep" options "; }" \
               : "+l"(a), "+l"(b), "+r"(keep), SUMS)
#define TRANSPOSES ", 1, 1, 1 - " TEXT(A_DEPTH_MAJOR) ", 1 - " TEXT(B_DEPTH_MAJOR)

// Describes an operand in rows of 128 swizzled bytes: 1024 bytes from one group of 8 rows to the next, and,
// unless it is depth-major, 8192 from one box of 64 lines to the next.
INLINE uint64_t warpgroup_descriptor(const char *operand) {
  return shared_address(operand) >> 4 & 0x3FFF | (uint64_t)(8192 >> 4) << 16 | (uint64_t)(1024 >> 4) << 32 |
         1ull << 62;
}

// The descriptor of what lies `bytes` further on.
INLINE uint64_t warpgroup_advance(uint64_t descriptor, int bytes) {
  return descriptor + (bytes >> 4);
}

// Starts sums = a @ b + (keep ? sums : 0). float32 operands are taken as TF32.
INLINE void warpgroup_multiply(WarpgroupSum sums[INSTRUCTION_COLUMNS / 2], uint64_t a, uint64_t b, int keep) {
#if A_TYPE == TYPE_FLOAT16
  WGMMA("k16.f32.f16.f16", TRANSPOSES);
#elif A_TYPE == TYPE_BFLOAT16
  WGMMA("k16.f32.bf16.bf16", TRANSPOSES);
#elif A_TYPE == TYPE_FLOAT32
  WGMMA("k8.f32.tf32.tf32", ", 1, 1");
#elif TYPE_IS_FLOAT8(A_TYPE)
  if (A_TYPE == TYPE_FLOAT8_E4M3 && B_TYPE == TYPE_FLOAT8_E4M3) WGMMA("k32.f32.e4m3.e4m3", ", 1, 1");
  if (A_TYPE == TYPE_FLOAT8_E4M3 && B_TYPE == TYPE_FLOAT8_E5M2) WGMMA("k32.f32.e4m3.e5m2", ", 1, 1");
  if (A_TYPE == TYPE_FLOAT8_E5M2 && B_TYPE == TYPE_FLOAT8_E4M3) WGMMA("k32.f32.e5m2.e4m3", ", 1, 1");
  if (A_TYPE == TYPE_FLOAT8_E5M2 && B_TYPE == TYPE_FLOAT8_E5M2) WGMMA("k32.f32.e5m2.e5m2", ", 1, 1");
#elif TYPE_IS_INTEGER(A_TYPE)
  if (A_TYPE == TYPE_INT8 && B_TYPE == TYPE_INT8) WGMMA("k32.s32.s8.s8", "");
  if (A_TYPE == TYPE_INT8 && B_TYPE != TYPE_INT8) WGMMA("k32.s32.s8.u8", "");
  if (A_TYPE != TYPE_INT8 && B_TYPE == TYPE_INT8) WGMMA("k32.s32.u8.s8", "");
  if (A_TYPE != TYPE_INT8 && B_TYPE != TYPE_INT8) WGMMA("k32.s32.u8.u8", "");
#endif
}

// The same for 16-bit floats, with a in registers as warp_multiply_floats takes it. They must not change
// before the wait. Two operands carry a's four registers, so that the sums keep their numbers, and `keep` is
// a constant.
INLINE void warpgroup_multiply_pairs(WarpgroupSum sums[INSTRUCTION_COLUMNS / 2], const uint32_t a[4],
                                     uint64_t b, bool keep) {
#if A_TYPE == TYPE_FLOAT16 || A_TYPE == TYPE_BFLOAT16
  uint64_t front, back;
  asm("mov.b64 %0, {%2, %3}; mov.b64 %1, {%4, %5};"
      : "=l"(front), "=l"(back)
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]));
#define PAIRS(types, keep)                                                                           \
  asm volatile(                                                                                      \
      "{ .reg .b32 a<4>; mov.b64 {a0, a1}, %0; mov.b64 {a2, a3}, %2; "                               \
      "wgmma.mma_async.sync.aligned.m64n" TEXT(INSTRUCTION_COLUMNS) "k16.f32." types " {" REGISTERS  \
                                                                    "}, {a0, a1, a2, a3}, %1, " keep \
                                                                    ", 1, 1, 0; }"                   \
      : "+l"(front), "+l"(b), "+l"(back), SUMS)
  if (A_TYPE == TYPE_FLOAT16 && keep) PAIRS("f16.f16", "1");
  if (A_TYPE == TYPE_FLOAT16 && !keep) PAIRS("f16.f16", "0");
  if (A_TYPE == TYPE_BFLOAT16 && keep) PAIRS("bf16.bf16", "1");
  if (A_TYPE == TYPE_BFLOAT16 && !keep) PAIRS("bf16.bf16", "0");
#undef PAIRS
#endif
}

// Orders this warp's own use of the sums before the multiplies that follow.
INLINE void warpgroup_begin(void) {
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

// Closes a group of multiplies.
INLINE void warpgroup_commit(void) {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

// Waits until at most `groups`, a constant, of the latest groups are unfinished.
#define WARPGROUP_WAIT(groups) asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(groups) : "memory")

// Keeps the compiler from moving a use of the sums above the wait that precedes this.
INLINE void warpgroup_pin(WarpgroupSum sums[INSTRUCTION_COLUMNS / 2]) {
  UNROLL (i, INSTRUCTION_COLUMNS / 2) asm volatile("" : SUM(sums[i])::"memory");
}

// A warpgroup gives up registers, or takes those given up, until each thread has `count`, a constant.
#define WARPGROUP_RELEASE_REGISTERS(count) asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(count))
#define WARPGROUP_CLAIM_REGISTERS(count) asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(count))
