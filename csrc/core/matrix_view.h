// A TensorView in the canonical form that kernels take: a batch of matrices. Host and GPU.
#pragma once
#include "core/element_type.h"

// Batch axes that remain after neighbours are merged: as many as a tensor map can hold.
#define BATCH_RANK 3

// BatchAxis 0 varies fastest. Unused axes come last, with size 1 and stride 0.
typedef struct {
  int64_t sizes[BATCH_RANK];
} Batch;

// Strides are bytes, of any sign; 0 broadcasts. The sizes of the batch axes belong to the problem.
typedef struct {
  char *data;
  int64_t rows, columns;
  int64_t row_stride, column_stride, batch_strides[BATCH_RANK];
  ElementType type;
  ElementFlags flags;
} MatrixView;

INLINE int64_t batch_count(const Batch *batch) {
  return batch->sizes[0] * batch->sizes[1] * batch->sizes[2];
}

typedef struct {
  int64_t along[BATCH_RANK];
} BatchCoordinate;

INLINE BatchCoordinate batch_coordinate(const Batch *batch, int64_t index) {
  BatchCoordinate coordinate = {{index, 0, 0}};
  if (index >= batch->sizes[0]) {  // Spares the usual batch, of one axis, two long divisions.
    const int64_t outer = index / batch->sizes[0];
    coordinate.along[0] = index - outer * batch->sizes[0];
    coordinate.along[2] = outer / batch->sizes[1];
    coordinate.along[1] = outer - coordinate.along[2] * batch->sizes[1];
  }
  return coordinate;
}

INLINE int64_t matrix_batch_offset(const MatrixView *view, BatchCoordinate coordinate) {
  return coordinate.along[0] * view->batch_strides[0] + coordinate.along[1] * view->batch_strides[1] +
         coordinate.along[2] * view->batch_strides[2];
}

// One matrix of the batch.
INLINE MatrixView matrix_select(const MatrixView *view, BatchCoordinate coordinate) {
  MatrixView matrix = *view;
  matrix.data += matrix_batch_offset(view, coordinate);
  return matrix;
}

INLINE int64_t matrix_offset(const MatrixView *view, int64_t row, int64_t column) {
  return row * view->row_stride + column * view->column_stride;
}

INLINE char *matrix_at(const MatrixView *view, int64_t row, int64_t column) {
  return view->data + matrix_offset(view, row, column);
}

// The part from (row, column), which must not be negative, clamped to the view.
INLINE MatrixView matrix_subview(const MatrixView *view, int64_t row, int64_t column, int64_t rows,
                                 int64_t columns) {
  MatrixView part = *view;
  part.data = matrix_at(view, row, column);
  part.rows = MAXIMUM(0, MINIMUM(rows, view->rows - row));
  part.columns = MAXIMUM(0, MINIMUM(columns, view->columns - column));
  return part;
}

INLINE MatrixView matrix_transpose(const MatrixView *view) {
  MatrixView transposed = *view;
  transposed.rows = view->columns, transposed.row_stride = view->column_stride;
  transposed.columns = view->rows, transposed.column_stride = view->row_stride;
  return transposed;
}
