// Copy: matrices between layouts.
#pragma once
#include "core/matrix_view.h"
#include "cpu/elementwise.h"

// A plain matrix with contiguous rows.
INLINE MatrixView matrix_of_rows(char *data, int64_t rows, int64_t columns, int64_t row_stride,
                                 ElementType type) {
  return (MatrixView){.data = data,
                      .rows = rows,
                      .columns = columns,
                      .row_stride = row_stride,
                      .column_stride = TYPE_BYTES(type),
                      .type = type};
}

INLINE bool matrix_has_contiguous_rows(const MatrixView *view) {
  return view->columns == 1 || view->column_stride == TYPE_BYTES(view->type);
}

// The flags that change what the bits mean.
INLINE ElementFlags matrix_encoding(const MatrixView *view) {
  return view->flags & ~(ELEMENT_MISALIGNED | (TYPE_IS_COMPLEX(view->type) ? 0 : ELEMENT_CONJUGATED));
}

// Whether the stored bits can be used as they are for elements of `type`, aligned or not.
INLINE bool matrix_holds(const MatrixView *view, ElementType type) {
  return types_share_bits(view->type, type) && !matrix_encoding(view);
}

// Copies one matrix to another of its shape, converting and applying flags, on the calling thread.
void cpu_copy_matrix(const MatrixView *to, const MatrixView *from);

// Copies the bits alone. `to` and `from` have one shape and one size of element.
void copy_bits(const MatrixView *to, const MatrixView *from);
