// The parameters of the kernels that multiply a tall matrix by a vector. Host and GPU.
#pragma once
#include "kernels/parameters.h"

enum {
  TALL_MOST_COLUMNS = 64,
  ROW_SUMS_THREADS = 256,
  COLUMN_SUMS_THREADS = 1024,  // Few blocks leave few partial sums.
  TALL_MOST_ROWS = 1 << 20,    // More than a block reads at once.
};

// The loads of the matrix that a thread has registers to keep in flight.
#define TALL_AT_ONCE(sum_type) (TYPE_BYTES(sum_type) == 4 ? 16 : 48 / TYPE_BYTES(sum_type))

typedef struct {
  Prefetch prefetches[2];
  Condition condition;
  Batch batch;
  Divisor blocks;             // For each matrix.
  MatrixView matrix, vector;  // The second is one row.
  int pass_rows;
  int64_t block_rows;
  bool makes_row;
  EpilogueParameters epilogue;
} TallParameters;
