// Accumulators: one thread's registers for its warp's share of a tile, and where in the tile each belongs.
//
// Macros: ARITHMETIC; SUM_TYPE, which the accumulators have; WARP_ROWS, WARP_COLUMNS and COLUMN_SPREAD.
#pragma once
#include "kernels/run.h"

#if TYPE_IS_DOUBLE(SUM_TYPE)
typedef double Real;
#elif !TYPE_IS_INTEGER(SUM_TYPE)
typedef float Real;
#elif SUM_TYPE == TYPE_INT32
typedef uint32_t Real;
#else
typedef uint64_t Real;
#endif

// A source with a COLUMN_SPREAD of 2 makes each complex column as two neighbouring real ones. Otherwise real
// and imaginary parts are kept in planes.
#define PLANES (TYPE_IS_COMPLEX(SUM_TYPE) ? 2 / COLUMN_SPREAD : 1)

// The lanes of a warp form 8 rows by 4 columns, and each holds runs of neighbours along both.
#define THREAD_ROWS (WARP_ROWS / 8)
#define THREAD_COLUMNS (WARP_COLUMNS / 4)
#if ARITHMETIC == ARITHMETIC_SCALAR
#define ROW_RUN MINIMUM(MINIMUM(16 / TYPE_BYTES(SUM_TYPE), 4), THREAD_ROWS)
#define COLUMN_RUN MINIMUM(MINIMUM(16 / TYPE_BYTES(SUM_TYPE), 4), THREAD_COLUMNS)
#else
#ifndef ROW_RUN  // A source that fills a's registers itself may give the lanes other rows.
#define ROW_RUN 1
#endif
#define COLUMN_RUN 2
#endif

// A thread's first element within its warp's share, and its other elements from there.
INLINE int lane_row(void) {
  return thread_index() % 32 / 4 * ROW_RUN;
}
INLINE int lane_column(void) {
  return thread_index() % 4 * COLUMN_RUN;
}
INLINE int row_offset(int i) {
  return i / ROW_RUN * 8 * ROW_RUN + i % ROW_RUN;
}
INLINE int column_offset(int j) {
  return j / COLUMN_RUN * 4 * COLUMN_RUN + j % COLUMN_RUN;
}

// In the tensor cores' order: rows of 16 x 8 blocks, four registers each.
typedef struct {
  Real planes[PLANES][THREAD_ROWS / 2][2 * THREAD_COLUMNS];
} Accumulators;

#define ACCUMULATOR(accumulators, plane, i, j) \
  ((accumulators)->planes[plane][(i) / 2][(j) / 2 * 4 + (i) % 2 * 2 + (j) % 2])
#define ACCUMULATOR_BLOCK(accumulators, plane, i, j) (&(accumulators)->planes[plane][i][4 * (j)])

// A sum that underflows to -0 would stay so only where no zeros pad the depth, which depends on the tile.
INLINE void accumulators_drop_negative_zeros(Accumulators *accumulators) {
  UNROLL (plane, PLANES)
    UNROLL (i, THREAD_ROWS / 2)
      UNROLL (j, 2 * THREAD_COLUMNS) accumulators->planes[plane][i][j] += 0;
}

INLINE void accumulators_clear(Accumulators *accumulators) {
  UNROLL (plane, PLANES)
    UNROLL (i, THREAD_ROWS)
      UNROLL (j, THREAD_COLUMNS) ACCUMULATOR(accumulators, plane, i, j) = 0;
}

// The sum that starts in the thread's column j, a multiple of COLUMN_SPREAD.
INLINE Scalar accumulators_sum(const Accumulators *accumulators, int i, int j) {
  const Real real = ACCUMULATOR(accumulators, 0, i, j);
  if (TYPE_IS_INTEGER(SUM_TYPE)) return scalar_integer(integer_wrap((uint64_t)real, SUM_TYPE));
  const Real imaginary =
      TYPE_IS_COMPLEX(SUM_TYPE) ? ACCUMULATOR(accumulators, PLANES - 1, i, j + COLUMN_SPREAD - 1) : 0;
  if (TYPE_IS_DOUBLE(SUM_TYPE)) return scalar_double((double)real, (double)imaginary);
  return scalar_single((float)real, (float)imaginary);
}

// The real or imaginary part of a value of SUM_TYPE.
INLINE Real scalar_plane(Scalar value, int plane) {
  if (TYPE_IS_INTEGER(SUM_TYPE)) return (Real)value.integer;
  if (TYPE_IS_DOUBLE(SUM_TYPE)) return (Real)(plane ? value.imaginary64 : value.real64);
  return (Real)(plane ? value.imaginary32 : value.real32);
}
