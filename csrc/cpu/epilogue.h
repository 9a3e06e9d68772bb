// The epilogue: from a block of finished sums, while they are in cache, to `out`.
#pragma once
#include "core/problem.h"

// Where a block lies in the result.
typedef struct {
  BatchCoordinate matrix;
  int64_t row, column;
} Origin;

INLINE MatrixView matrix_block(const MatrixView *view, const Origin *origin, int64_t rows, int64_t columns) {
  MatrixView block = *view;
  block.data = matrix_at(view, origin->row, origin->column) + matrix_batch_offset(view, origin->matrix);
  block.rows = rows, block.columns = columns;
  return block;
}

// Whether the epilogue does no more than convert sums of this type to the result's.
bool epilogue_only_converts(const Problem *problem, ElementType sum_type);

// `sums` may be the block of `out` itself. With no data, it stands for an empty product.
void epilogue_finish(const Problem *problem, const Origin *origin, const MatrixView *sums);
