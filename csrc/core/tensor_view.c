#include "core/tensor_view.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

Status tensor_check(const TensorView *view, const char *name) {
  const bool empty = tensor_is_empty(view);
  int64_t bytes = TYPE_BYTES(view->type), begin = (int64_t)(intptr_t)view->data, end = 0;
  bool overflow = __builtin_add_overflow(begin, bytes, &end);
  for (int axis = 0; axis < view->rank; axis++) {
    const int64_t size = view->sizes[axis];
    if (size < 0)
      return fail(STATUS_VALUE_ERROR, "%s has a negative size: %s", name, tensor_shape_text(view).text);
    if (size <= 1) continue;
    overflow |= __builtin_mul_overflow(bytes, size, &bytes);
    if (empty) continue;
    int64_t reach = 0;
    overflow |= __builtin_mul_overflow(size - 1, view->strides[axis], &reach);
    int64_t *edge = reach < 0 ? &begin : &end;
    overflow |= __builtin_add_overflow(*edge, reach, edge);
  }
  if (overflow || (!empty && begin < 0))
    return fail(STATUS_VALUE_ERROR, "%s has a shape %s and strides that overflow 64-bit addresses", name,
                tensor_shape_text(view).text);
  if (!empty && !view->data) return fail(STATUS_VALUE_ERROR, "%s has elements but a null pointer", name);
  return STATUS_OK;
}

void tensor_assign(TensorView *view, const TensorView *from) {
  memcpy(view, from, offsetof(TensorView, sizes));
  for (int axis = 0; axis < from->rank; axis++)
    view->sizes[axis] = from->sizes[axis], view->strides[axis] = from->strides[axis];
}

Span tensor_span(const TensorView *view) {
  Span span = {view->data, view->data + TYPE_BYTES(view->type)};
  for (int axis = 0; axis < view->rank; axis++) {
    const int64_t reach = (view->sizes[axis] - 1) * view->strides[axis];
    *(reach < 0 ? &span.begin : &span.end) += reach;
  }
  return span;
}

bool tensor_contains(const TensorView *view, const int64_t *coordinate) {
  for (int axis = 0; axis < view->rank; axis++)
    if (coordinate[axis] < 0 || coordinate[axis] >= view->sizes[axis]) return false;
  return true;
}

int64_t tensor_offset(const TensorView *view, const int64_t *coordinate) {
  int64_t offset = 0;
  for (int axis = 0; axis < view->rank; axis++) offset += coordinate[axis] * view->strides[axis];
  return offset;
}

void tensor_subview(TensorView *view, const int64_t *origin, const int64_t *sizes) {
  view->data += tensor_offset(view, origin);
  for (int axis = 0; axis < view->rank; axis++)
    view->sizes[axis] = MINIMUM(sizes[axis], view->sizes[axis] - origin[axis]);
}

void tensor_swap_axes(TensorView *view, int first, int second) {
  const int64_t size = view->sizes[first], stride = view->strides[first];
  view->sizes[first] = view->sizes[second], view->strides[first] = view->strides[second];
  view->sizes[second] = size, view->strides[second] = stride;
}

bool tensor_make_compact(TensorView *view, int64_t *bytes) {
  int64_t stride = TYPE_BYTES(view->type);
  for (int axis = view->rank - 1; axis >= 0; axis--) {
    view->strides[axis] = stride;
    if (__builtin_mul_overflow(stride, MAXIMUM(view->sizes[axis], 1), &stride)) return false;
  }
  *bytes = tensor_is_empty(view) ? 0 : stride;
  return true;
}

// An axis that does not move through memory counts as the slowest.
static int64_t step_of(const TensorView *view, int axis) {
  return view->sizes[axis] <= 1 || view->strides[axis] == 0 ? INT64_MAX : llabs(view->strides[axis]);
}

static bool is_faster(const TensorView *view, int axis, int than) {
  return step_of(view, axis) == step_of(view, than) ? axis > than : step_of(view, axis) < step_of(view, than);
}

bool tensor_make_compact_in_order(TensorView *view, int64_t *bytes) {
  const TensorView before = *view;
  if (!tensor_make_compact(view, bytes)) return false;
  for (int axis = 0; *bytes > 0 && axis < view->rank; axis++) {
    view->strides[axis] = TYPE_BYTES(view->type);
    for (int other = 0; other < view->rank; other++)
      if (is_faster(&before, other, axis)) view->strides[axis] *= view->sizes[other];
  }
  return true;
}

ShapeText tensor_shape_text(const TensorView *view) {
  enum { LONGEST_SIZE = 32 };
  ShapeText shape = {"("};
  int axis = 0, length = 1;
  for (; axis < view->rank && length < (int)sizeof shape.text - LONGEST_SIZE; axis++)
    length += snprintf(shape.text + length, LONGEST_SIZE, "%s%" PRId64, axis ? ", " : "", view->sizes[axis]);
  (void)snprintf(shape.text + length, sizeof shape.text - length, "%s)",
                 axis < view->rank ? ", ..." : (view->rank == 1 ? "," : ""));
  return shape;
}
