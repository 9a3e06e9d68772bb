// Multiply-add: what the loops know about a set of microkernels.
#pragma once
#include "cpu/prefetch.h"

enum { STRIP_ROWS = 6 };  // Real rows in a fragment of sums. A complex row counts twice.
enum { MOST_THIN = 4, MOST_THIN_DEPTH = 8 };
#define THIN_DEPTH(lanes) MAXIMUM(MOST_THIN, MINIMUM((lanes) - 1, MOST_THIN_DEPTH))

// sums = a @ b, or sums += a @ b, for a few rows. Strides are bytes, and nothing need be aligned.
// Packed and unpacked operands differ only in their strides, so the same microkernels serve both.
typedef struct {
  const char *a, *b;
  char *sums;  // Its rows are contiguous.
  int64_t columns, steps;
  int64_t a_row_stride, sums_row_stride;
  int64_t a_step, b_step;  // Along k.
  int64_t b_stride;        // From panel to panel; for dot products, from column to column.
  int64_t b_ahead;         // 0, or how far ahead of itself an unpacked b is prefetched.
  Prefetcher *prefetcher;  // NULL, or what comes next of a. It gets a turn for each row of each panel.
  bool accumulate;
} Strip;

// Of a fragment of sums. At the edge, a lone vector has fewer bytes, and the last of several overlaps its
// neighbour. Only those two numbers are not known to the compiler.
typedef struct {
  int rows, vectors, bytes, overlap;
} Shape;

typedef void Microkernel(const Strip *strip);

// Entry i of `by_rows` takes i + 1 rows.
typedef struct {
  int most_rows;
  Microkernel *by_rows[STRIP_ROWS];
} Microkernels;

// Moves `strip` down `rows` rows, multiplying as it goes. The last two strips share their rows evenly, since
// a low one has too few sums to hide an addition's latency.
INLINE void multiply_strips(const Microkernels *kernels, Strip *strip, int64_t rows) {
  const int most = kernels->most_rows;
  while (rows > most) {
    const int64_t height = MINIMUM(most, (rows + 1) >> 1);
    kernels->by_rows[height - 1](strip);
    strip->a += height * strip->a_row_stride, strip->sums += height * strip->sums_row_stride;
    rows -= height;
  }
  kernels->by_rows[rows - 1](strip);
}

typedef struct MultiplyAdd MultiplyAdd;

// A unit such as AMX has no microkernels. It makes the sums of a block, for up to so many rows of a strip
// with one panel, and has loops of its own around that.
enum { BLOCK_SIDE = 32 };
typedef uint32_t BlockSums[BLOCK_SIDE][BLOCK_SIDE];
typedef void BlockKernel(BlockSums block, const Strip *strip, int rows);

typedef struct {
  void (*fetch_a)(Strip *strip, const MultiplyAdd *multiply_add, const MatrixView *band, char *scratch);
  void (*fetch_b)(Strip *strip, const MultiplyAdd *multiply_add, const MatrixView *block, char *scratch);
  void (*multiply)(const Strip *strip, const MultiplyAdd *multiply_add, int rows);
} BlockLoops;

struct MultiplyAdd {
  ElementType a_type, b_type, sum_type;
  int group;  // The values of k in one step: 1, or as many as fill a 32-bit lane.
  int vector_columns, panel_columns;
  double cycles;        // For one step of one vector of sums.
  Microkernels outer;   // Sums of outer products: b's rows are contiguous within a panel.
  Microkernel *packed;  // The same, only for the most rows of a contiguous a, and whole packed panels of b.
  Microkernels dot;     // Dot products: a and b are contiguous along k. Only where `group` is 1.
  // The same, for a result of one row and of one element. They add in another order, so they cannot serve the
  // edges of a larger result, which may have to be symmetric.
  Microkernels sweep, lone_dot;
  // For one row by a dense b of few columns, and of few rows. Only for real floats.
  Microkernels thin_sweep, thin_dot;
  const BlockLoops *loops;  // With the next, a unit's; else NULL.
  BlockKernel *block;
};

// A unit takes a wide integer byte by byte.
INLINE int unit_slices(const MultiplyAdd *multiply_add) {
  return TYPE_IS_INTEGER(multiply_add->a_type) ? TYPE_BYTES(multiply_add->a_type) : 1;
}

// Groups of four bytes multiply unsigned by signed, so an operand may have to be shifted by 128 into the
// other range. Each of their panels begins with one more step: the sums to start from, which undo that shift.
enum { BYTE_GROUP = 4 };

// One instruction set's multiply-adds. Those for groups are NULL where it has no such instruction.
typedef struct {
  const MultiplyAdd *float32, *float64, *complex64, *complex128, *int32, *int64, *int16_pairs;
} MultiplyAdds;

typedef struct {
  const MultiplyAdd *int16_pairs, *uint8_by_int8, *int8_by_uint8;
} VnniMultiplyAdds;

typedef struct {
  bool (*request)(void);  // Asks the system's permission, where that is needed.
  const MultiplyAdd *bfloat16, *bytes[2][2], *int32, *int64;  // Bytes go by whether a's and b's are signed.
} BlockUnit;

extern const BlockUnit amx_unit, avx512_bf16_unit;
extern const MultiplyAdds portable_multiply_adds, avx2_multiply_adds, avx512_multiply_adds;
extern const VnniMultiplyAdds avx2_vnni, avx512_vnni;
