// The parameters of the split: float32 as two float16 halves. Host and GPU.
#pragma once
#include "kernels/emulation/forecast_parameters.h"

// What splitting learnt of one line of a float32 operand.
typedef struct ALIGNED(16) {
  float scale;      // The power of two that undoes the line's scaling.
  float threshold;  // A scaled sum below its row's plus its column's is computed again.
  float whole;      // 1 for whole numbers that float16 holds, 2 for larger ones, else 0.
  int terms;        // Its nonzeros, if it is short; else 0.
} LineSummary;

enum {
  SPLIT_THREADS = 768,  // At most: more would leave each too few registers.
  SPLIT_LEAST_DEPTH =
      128,           // Under it, the halves' own error would not fit the bound, which grows with the depth.
  SPLIT_LINES = 8,   // Lines for each block of the split kernel.
  SPLIT_RUN = 8,     // Values that one of its threads takes at a time.
  SPLIT_GROUP = 32,  // High halves that are stored together, before their low halves.
  SPLIT_LINE_PADDING = 256,  // Summaries go on to a multiple of this, so that tiles need no bounds.
};

enum {
  SCALED_EXPONENT = 14,  // Of a scaled line's largest magnitude.
  LARGEST_SHIFT = 126,   // A line that would need a larger scale is not split.
  // So far below that magnitude, the low half is subnormal, and may be off by 2^-36: by 2^-21 in a product.
  TINY_BINADES = 27,
  SHORT_TERM_COST = 160,  // In the native kernel's terms: on Hopper 80, or 300 where they are gathered.
};

// Beside a scaled sum above this, what `count` tiny values lose is under sqrt(depth) / 16 units in the last
// place.
INLINE float tiny_threshold(float count, int64_t depth) {
  return 64 * count / sqrtf((float)depth);
}

// A float32 operand. Each of its matrices has one row of summaries, and one in which every line has room for
// the places of SHORT_LINE nonzeros.
typedef struct {
  MatrixView source, summaries, places;
  const int64_t *starts;  // Of the groups, if they cut the depth. Each is then split as a matrix of its own.
} GuardedOperand;

// Where such a group's halves begin in their rows. Each has room for whole stages, and for at least one.
INLINE int64_t group_halves_start(const int64_t *starts, int64_t group, int reals) {
  return 2 * SPLIT_GROUP * (starts[group] * reals / SPLIT_GROUP + group);
}

INLINE int64_t group_halves_count(const int64_t *starts, int64_t group, int reals) {
  return 2 * ROUND_UP(MAXIMUM(starts[group + 1] - starts[group], 1) * reals, SPLIT_GROUP);
}

// Cells of the result that a split multiply left unwritten, for a native one to compute.
typedef struct {
  uint8_t *cells;  // By matrix and part, then row, then column.
  int *any;
  int64_t rows, columns;
  int row_shift, column_shift;  // A cell's size.
} Marks;

// What both of its sources are given.
typedef struct {
  GuardedOperand a, b;
  Marks marks;
} Guard;
static_assert(sizeof(Guard) <= SOURCE_WORDS * sizeof(uint64_t), "it is a source's parameters");

typedef struct {
  GuardedOperand guarded;
  MatrixView halves;
  Balance balance;
  Batch batch;  // Without the axes along which the operand is broadcast.
  Divisor matrix_blocks;
  int64_t blocks;
} SplitOperand;

typedef struct {
  SplitOperand a, b;
  Marks marks;
  int64_t cell_count;
} SplitParameters;
