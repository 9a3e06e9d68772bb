// The multiply-add of the float64 tensor cores. float32 and complex operands stay as they are in shared
// memory, and are widened and parted as they leave it.
#pragma once
#include "kernels/accumulators.h"
#include "kernels/instructions/warp_matrix.h"
#include "kernels/shared_layout.h"

enum { STEP_DEPTH = 8, A_PLANES = 1 + TYPE_IS_COMPLEX(A_TYPE), B_PLANES = 1 + TYPE_IS_COMPLEX(B_TYPE) };

typedef struct {
  double a[A_PLANES][WARP_ROWS / 16][4], b[B_PLANES][WARP_COLUMNS / 8][2];
} Fragment;

typedef struct {
  Accumulators sums;
} MultiplyAdd;

// The lane's element of the 8 x 4 block at (line, depth).
INLINE Scalar block_element(WarpTile share, Layout layout, int line, int depth) {
  const int lane = thread_index() % 32;
  uint32_t words[4];
  const char *address = warp_tile_at(share, layout, lane / 4, lane % 4, line, depth);
  run_fetch(words, address, 0, 1, 1, layout.type | FORM_VECTORS);
  return run_value(words, 0, layout.type, SUM_TYPE);
}

INLINE void fragment_copy(Fragment *fragment, WarpTile a, WarpTile b, int depth) {
  UNROLL (i, WARP_ROWS / 16)
    UNROLL (word, 4) {
      const Scalar value = block_element(a, a_layout(), 16 * i + word % 2 * 8, depth + word / 2 * 4);
      UNROLL (plane, A_PLANES) fragment->a[plane][i][word] = scalar_plane(value, plane);
    }
  UNROLL (j, WARP_COLUMNS / 8)
    UNROLL (word, 2) {
      const Scalar value = block_element(b, b_layout(), 8 * j, depth + word * 4);
      UNROLL (plane, B_PLANES) fragment->b[plane][j][word] = scalar_plane(value, plane);
    }
}

// On the integer units: the float64 ones are those that multiply.
INLINE double negated(double x) {
  return double_from_bits(double_bits(x) ^ 1ull << 63);
}

INLINE void multiply_add(MultiplyAdd *state, const Fragment *fragment) {
  UNROLL (p, A_PLANES)
    UNROLL (q, B_PLANES)
      UNROLL (j, WARP_COLUMNS / 8) {
        const double *given = fragment->b[q][j],
                     b[2] = {p & q ? negated(given[0]) : given[0], p & q ? negated(given[1]) : given[1]};
        UNROLL (i, WARP_ROWS / 16)
          warp_multiply_doubles(ACCUMULATOR_BLOCK(&state->sums, p ^ q, i, j), fragment->a[p][i], b);
      }
}
