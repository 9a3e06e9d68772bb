// Tensor-core instructions that one warp issues: ldmatrix, stmatrix and mma.sync.
//
// Sums are a 16 x 8 block. With g = lane / 4 and t = lane % 4, a lane holds (g, 2t), (g, 2t + 1),
// (g + 8, 2t) and (g + 8, 2t + 1).
#pragma once
#include "core/element_type.h"
#include "kernels/instructions/thread.h"

// Loads four 8 x 8 matrices of 16-bit values. Lane 8i + r names row r of matrix i; every lane receives in
// words[i] the values (g, 2t) and (g, 2t + 1) of that matrix or of its transpose.
INLINE void matrices_load(uint32_t words[4], const char *row, bool transposed) {
#define LOAD(suffix)                                                                        \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" suffix ".shared.b16 {%0, %1, %2, %3}, [%4];" \
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])             \
               : "r"(shared_address(row))                                                   \
               : "memory")
  if (transposed)
    LOAD(".trans");
  else
    LOAD("");
#undef LOAD
}

// The reverse of matrices_load. Hopper and later.
INLINE void matrices_store(char *row, const uint32_t words[4], bool transposed) {
#define STORE(transposition)                                                     \
  asm volatile("stmatrix.sync.aligned.m8n8.x4" transposition                     \
               ".shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(shared_address(row)), \
               "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3])        \
               : "memory")
  if (transposed) STORE(".trans");
  if (!transposed) STORE("");
#undef STORE
}

// The two products below are 32 bytes deep. A lane's words are bytes 4t to 4t + 3 of: for a, rows g and
// g + 8 of the first 16 bytes, then those of the second; for b, column g of the first, then of the second.
#define MULTIPLY_32_BYTES(shape_and_types, constraint)                                                       \
  asm("mma.sync.aligned." shape_and_types " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : constraint(sums[0]), constraint(sums[1]), constraint(sums[2]), constraint(sums[3])                   \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))

// sums += a @ b, for float16, and from Ampere on for bfloat16 and for float32 taken as TF32.
INLINE void warp_multiply_floats(float sums[4], const uint32_t a[4], const uint32_t b[2], ElementType type) {
#if GENERATION >= 80
  if (type == TYPE_FLOAT16) MULTIPLY_32_BYTES("m16n8k16.row.col.f32.f16.f16.f32", "+f");
  if (type == TYPE_BFLOAT16) MULTIPLY_32_BYTES("m16n8k16.row.col.f32.bf16.bf16.f32", "+f");
  if (type == TYPE_FLOAT32) MULTIPLY_32_BYTES("m16n8k8.row.col.f32.tf32.tf32.f32", "+f");
#else
  UNROLL (half, 2)
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(a[2 * half]), "r"(a[2 * half + 1]), "r"(b[half]));
#endif
}

// sums += a @ b modulo 2^32, for any mix of int8 and uint8.
INLINE void warp_multiply_integers(uint32_t sums[4], const uint32_t a[4], const uint32_t b[2],
                                   ElementType a_type, ElementType b_type) {
#if GENERATION >= 80
#define MULTIPLY(types) MULTIPLY_32_BYTES("m16n8k32.row.col.s32." types ".s32", "+r")
#else
#define MULTIPLY(types)                                                                    \
  UNROLL (i, 4)                                                                            \
  asm("mma.sync.aligned.m8n8k16.row.col.s32." types ".s32 {%0, %1}, {%2}, {%3}, {%0, %1};" \
      : "+r"(sums[i % 2 * 2]), "+r"(sums[i % 2 * 2 + 1])                                   \
      : "r"(a[i]), "r"(b[i / 2]))
#endif
  if (a_type == TYPE_INT8 && b_type == TYPE_INT8) MULTIPLY("s8.s8");
  if (a_type == TYPE_INT8 && b_type != TYPE_INT8) MULTIPLY("s8.u8");
  if (a_type != TYPE_INT8 && b_type == TYPE_INT8) MULTIPLY("u8.s8");
  if (a_type != TYPE_INT8 && b_type != TYPE_INT8) MULTIPLY("u8.u8");
#undef MULTIPLY
}

// sums += a @ b, 4, 8 or 16 deep, in IEEE arithmetic. A lane holds a's (g, t), (g + 8, t) and b's (t, g),
// then the same at t + 4, and so on. Ampere and later.
INLINE void warp_multiply_doubles(double sums[4], const double *a, const double *b, int depth) {
#if GENERATION >= 90
  if (depth == 16)
    asm("mma.sync.aligned.m16n8k16.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, "
        "{%4, %5, %6, %7, %8, %9, %10, %11}, {%12, %13, %14, %15}, {%0, %1, %2, %3};"
        : "+d"(sums[0]), "+d"(sums[1]), "+d"(sums[2]), "+d"(sums[3])
        : "d"(a[0]), "d"(a[1]), "d"(a[2]), "d"(a[3]), "d"(a[4]), "d"(a[5]), "d"(a[6]), "d"(a[7]), "d"(b[0]),
          "d"(b[1]), "d"(b[2]), "d"(b[3]));
  else if (depth == 8)
    asm("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, "
        "%1, %2, %3};"
        : "+d"(sums[0]), "+d"(sums[1]), "+d"(sums[2]), "+d"(sums[3])
        : "d"(a[0]), "d"(a[1]), "d"(a[2]), "d"(a[3]), "d"(b[0]), "d"(b[1]));
  else
    asm("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+d"(sums[0]), "+d"(sums[1]), "+d"(sums[2]), "+d"(sums[3])
        : "d"(a[0]), "d"(a[1]), "d"(b[0]));
#else
  UNROLL (i, depth / 2)
    asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
        : "+d"(sums[i % 2 * 2]), "+d"(sums[i % 2 * 2 + 1])
        : "d"(a[i]), "d"(b[i / 2]));
#endif
}
