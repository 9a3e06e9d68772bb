// TensorView: a pointer, a type, and the sizes and strides of any number of axes.
#pragma once
#include "core/element_type.h"
#include "core/status.h"

enum { TENSOR_MOST_AXES = 64 };  // As many as NumPy allows.

// Strides are bytes, of any sign. Only the first `rank` sizes and strides mean anything.
typedef struct {
  char *data;
  ElementType type;
  ElementFlags flags;  // Never ELEMENT_MISALIGNED, which tensor_flags derives.
  int rank;
  int64_t sizes[TENSOR_MOST_AXES], strides[TENSOR_MOST_AXES];
} TensorView;

// Refuses negative sizes, and a count of bytes or an address past 63 bits, as a STATUS_VALUE_ERROR that
// begins with `name`. The other functions count on it.
Status tensor_check(const TensorView *view, const char *name);

// Copies only the axes that it has.
void tensor_assign(TensorView *view, const TensorView *from);

INLINE bool tensor_is_empty(const TensorView *view) {
  for (int axis = 0; axis < view->rank; axis++)
    if (view->sizes[axis] == 0) return true;
  return false;
}

// The view's flags, with ELEMENT_MISALIGNED where that applies.
INLINE ElementFlags tensor_flags(const TensorView *view) {
  uint64_t bits = (uintptr_t)view->data;
  for (int axis = 0; axis < view->rank; axis++)
    if (view->sizes[axis] > 1) bits |= (uint64_t)view->strides[axis];
  return view->flags | (bits & (TYPE_BYTES(view->type) - 1) ? ELEMENT_MISALIGNED : 0);
}

// The bytes [begin, end) between which all elements of a view that is not empty lie.
typedef struct {
  const char *begin, *end;
} Span;
Span tensor_span(const TensorView *view);

bool tensor_contains(const TensorView *view, const int64_t *coordinate);
int64_t tensor_offset(const TensorView *view, const int64_t *coordinate);

// Narrows the view to `sizes`, clamped, from `origin`, which it must contain.
void tensor_subview(TensorView *view, const int64_t *origin, const int64_t *sizes);

void tensor_swap_axes(TensorView *view, int first, int second);

// Sets the strides of C order. False when the bytes, which it also gives, are past 63 bits.
bool tensor_make_compact(TensorView *view, int64_t *bytes);

// The same, with the axes in the order that the present strides have, so that copies run along memory.
bool tensor_make_compact_in_order(TensorView *view, int64_t *bytes);

// The shape as Python prints it, for messages.
typedef struct {
  char text[192];
} ShapeText;
ShapeText tensor_shape_text(const TensorView *view);
