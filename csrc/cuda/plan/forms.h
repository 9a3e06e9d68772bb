// What the planner reads off a view: its orientation, its alignment and its size.
#pragma once
#include <stdlib.h>

#include "core/matrix_view.h"
#include "cuda/plan/tensor_map_shape.h"
#include "kernels/parameters.h"

// Whether neighbours in a row are nearer than neighbours in a column.
INLINE bool view_is_row_major(const MatrixView *view) {
  if (view->rows == 1 || view->row_stride == 0) return true;
  return view->columns > 1 && view->column_stride != 0 &&
         llabs(view->column_stride) <= llabs(view->row_stride);
}

// The view or its transpose, whichever is row-major.
INLINE MatrixView view_by_nearest_axis(const MatrixView *view) {
  return view_is_row_major(view) ? *view : matrix_transpose(view);
}

// Whether every row starts on a multiple of `bytes`, and can be moved as it is.
INLINE bool view_rows_are_aligned(const MatrixView *view, int bytes) {
  uint64_t offsets = (uintptr_t)view->data | view->row_stride;
  for (int axis = 0; axis < BATCH_RANK; axis++) offsets |= view->batch_strides[axis];
  return offsets % bytes == 0 && !(view->flags & (ELEMENT_BYTE_SWAPPED | ELEMENT_MISALIGNED));
}

// Its type and flags, and whether its rows are contiguous and take vectors.
INLINE Form view_form(const MatrixView *view) {
  const Form form = FORM_OF(view->type, view->flags);
  if (view->columns > 1 && view->column_stride != TYPE_BYTES(view->type)) return form;
  return form | FORM_CONTIGUOUS | (view_rows_are_aligned(view, 16) ? FORM_VECTORS : 0);
}

// Whether its rows hold plain elements of `type` in aligned vectors.
bool view_has_vectors_of(const MatrixView *view, ElementType type);

// Whether its rows hold 16-bit elements that can move in pairs, but not in vectors.
bool view_has_only_pairs(const MatrixView *view);

// Whether TMA can take its rows, and reach them all with 32-bit coordinates.
bool view_fits_tensor_map(const MatrixView *view, const Batch *batch);

// The batch without the axes along which the view is broadcast.
Batch view_own_batch(const MatrixView *view, const Batch *batch);

// The bytes of its distinct elements.
double view_bytes(const MatrixView *view, const Batch *batch);

// Whether its rows are so short, or so placed, that loads of them should meet in the L1 and not in the L2.
bool view_rows_are_crowded(const MatrixView *view);
