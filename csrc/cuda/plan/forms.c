#include "cuda/plan/forms.h"

#include <stdlib.h>

bool view_has_vectors_of(const MatrixView *view, ElementType type) {
  return view_form(view) == (type | FORM_CONTIGUOUS | FORM_VECTORS);
}

bool view_has_only_pairs(const MatrixView *view) {
  return TYPE_BYTES(view->type) == 2 && view_form(view) == (view->type | FORM_CONTIGUOUS) &&
         view_rows_are_aligned(view, 4);
}

static bool axis_fits(int64_t size, int64_t stride) {
  return size == 1 || (size <= TENSOR_MAP_LARGEST_SIZE && stride > 0 && stride < (int64_t)1 << 40);
}

bool view_fits_tensor_map(const MatrixView *view, const Batch *batch) {
  const Batch own = view_own_batch(view, batch);
  for (int axis = 0; axis < BATCH_RANK; axis++)
    if (!axis_fits(own.sizes[axis], view->batch_strides[axis])) return false;
  return view_form(view) & FORM_VECTORS && axis_fits(view->rows, view->row_stride) &&
         view->columns <= TENSOR_MAP_LARGEST_SIZE;
}

Batch view_own_batch(const MatrixView *view, const Batch *batch) {
  Batch own = *batch;
  for (int axis = 0; axis < BATCH_RANK; axis++)
    if (view->batch_strides[axis] == 0) own.sizes[axis] = 1;
  return own;
}

double view_bytes(const MatrixView *view, const Batch *batch) {
  const Batch own = view_own_batch(view, batch);
  const double rows = view->row_stride ? (double)view->rows : 1,
               columns = view->column_stride ? (double)view->columns : 1;
  return rows * columns * TYPE_BYTES(view->type) * (double)batch_count(&own);
}

bool view_rows_are_crowded(const MatrixView *view) {
  const int64_t pitch = llabs(view_by_nearest_axis(view).row_stride);
  return pitch % 32 != 0 || (pitch > 0 && pitch < 128);
}
