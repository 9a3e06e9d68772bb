// From the many axes of TensorViews to the batches of matrices that back ends take.
#pragma once
#include "core/matrix_view.h"
#include "core/tensor_view.h"

enum { BATCHES_MOST_MEMBERS = 13 };

// Views whose leading axes are walked together. Those of the first member, which is not empty and does not
// overlap itself, are the batch, and the others' broadcast to them. Start with `count` at 0.
typedef struct {
  int count;
  struct {
    MatrixView *matrix;
    const TensorView *tensor;
    int leading_axes;
  } members[BATCHES_MOST_MEMBERS];
} Batches;

INLINE int64_t broadcast_stride(const TensorView *tensor, int axis) {
  assert(axis < TENSOR_MOST_AXES);
  return axis < 0 || tensor->sizes[axis] == 1 ? 0 : tensor->strides[axis];
}

// Makes `matrix` from the last axes of `tensor`: its columns if `has_columns`, and before them its rows if
// `has_rows`. Axes that are missing, or of size 1, broadcast to `rows` and `columns`.
typedef struct {
  int64_t rows, columns;
  bool has_rows, has_columns;
} MatrixShape;

INLINE void batches_add(Batches *batches, MatrixView *matrix, const TensorView *tensor, MatrixShape shape) {
  int axis = tensor->rank;
  *matrix = (MatrixView){tensor->data, shape.rows, shape.columns, .type = tensor->type,
                         .flags = tensor_flags(tensor)};
  if (shape.has_columns) matrix->column_stride = broadcast_stride(tensor, --axis);
  if (shape.has_rows) matrix->row_stride = broadcast_stride(tensor, --axis);
  const int member = batches->count++;
  batches->members[member].matrix = matrix;
  batches->members[member].tensor = tensor;
  batches->members[member].leading_axes = MAXIMUM(axis, 0);
}

// Which of the batches that one walk makes. There are several only when more than BATCH_RANK axes remain
// after those that continue one another in every member are merged.
typedef struct {
  int64_t index, count;
} Share;

// Before each visit, the members' matrices get their `data` and `batch_strides`.
typedef Status (*BatchVisitor)(void *context, const Batch *batch, Share part);
Status batches_visit(const Batches *batches, BatchVisitor visit, void *context);
