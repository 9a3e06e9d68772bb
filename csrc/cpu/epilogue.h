// The epilogue: from a block of finished sums, while they are in cache, to `out` or to a tally.
#pragma once
#include "core/reduction.h"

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

// A reduction under way. Each part of the tally is for a stretch of `part_columns`.
typedef struct {
  const Problem *band;
  Tally tally;
  int64_t part_columns;
  int room;  // The tally has so many Partials for each of a reducer's: 1, or FINALISTS_ROOM.
} Folding;

// The same for a band, whose block must lie within one part.
void epilogue_fold(const Folding *folding, const Origin *origin, const MatrixView *sums);
