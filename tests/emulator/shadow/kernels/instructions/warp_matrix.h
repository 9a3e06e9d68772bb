// The host's version of kernels/instructions/warp_matrix.h.
#pragma once
#include "kernels/instructions/thread.h"

#define matrices_load emulator_matrices_load
#define matrices_store emulator_matrices_store

INLINE void warp_multiply_floats(float sums[4], const uint32_t a[4], const uint32_t b[2], ElementType type) {
  if (GENERATION < 80 && type != TYPE_FLOAT16) emulator_fault("multiplies %s on Turing", type_name(type));
  emulator_warp_multiply(sums, a, b, type, type);
}

INLINE void warp_multiply_integers(uint32_t sums[4], const uint32_t a[4], const uint32_t b[2],
                                   ElementType a_type, ElementType b_type) {
  emulator_warp_multiply(sums, a, b, a_type, b_type);
}

INLINE void warp_multiply_doubles(double sums[4], const double *a, const double *b, int depth) {
  for (int done = 0; done < depth; done += 8) {
    double padded_a[4] = {0}, padded_b[2] = {0};
    memcpy(padded_a, a + done / 2, MINIMUM(depth, 8) / 2 * sizeof *a);
    memcpy(padded_b, b + done / 4, MINIMUM(depth, 8) / 4 * sizeof *b);
    emulator_warp_multiply(sums, padded_a, padded_b, TYPE_FLOAT64, TYPE_FLOAT64);
  }
}
