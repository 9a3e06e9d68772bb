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

// Makes `matrix` from the last axes of `tensor`: its columns if `has_columns`, and before them its rows if
// `has_rows`. Axes that are missing, or of size 1, broadcast to `rows` and `columns`.
typedef struct {
  int64_t rows, columns;
  bool has_rows, has_columns;
} MatrixShape;
void batches_add(Batches *batches, MatrixView *matrix, const TensorView *tensor, MatrixShape shape);

// Which of the batches that one walk makes. There are several only when more than BATCH_RANK axes remain
// after those that continue one another in every member are merged.
typedef struct {
  int64_t index, count;
} Share;

// Before each visit, the members' matrices get their `data` and `batch_strides`.
typedef Status (*BatchVisitor)(void *context, const Batch *batch, Share part);
Status batches_visit(const Batches *batches, BatchVisitor visit, void *context);
