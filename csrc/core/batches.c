#include "core/batches.h"

#include <stdlib.h>

typedef struct {
  int64_t size, strides[BATCHES_MOST_MEMBERS];
} BatchAxis;

// Lists the axes of more than one element, by the first member's stride, shortest first. Returns their count.
static int sort_axes(int *order, const Batches *batches) {
  const TensorView *first = batches->members[0].tensor;
  int count = 0;
  for (int axis = batches->members[0].leading_axes - 1; axis >= 0; axis--) {
    if (first->sizes[axis] == 1) continue;
    int place = count++;
    for (; place > 0 && llabs(first->strides[order[place - 1]]) > llabs(first->strides[axis]); place--)
      order[place] = order[place - 1];
    order[place] = axis;
  }
  return count;
}

// Members may have fewer leading axes than the first, and line up with it at their last.
static BatchAxis gather_axis(const Batches *batches, int index) {
  BatchAxis axis = {.size = batches->members[0].tensor->sizes[index]};
  const int from_end = batches->members[0].leading_axes - index;
  for (int i = 0; i < batches->count; i++)
    axis.strides[i] =
        broadcast_stride(batches->members[i].tensor, batches->members[i].leading_axes - from_end);
  return axis;
}

static bool continues(const BatchAxis *outer, const BatchAxis *inner) {
  for (int i = 0; i < BATCHES_MOST_MEMBERS; i++)
    if (outer->strides[i] != (__int128)inner->size * inner->strides[i]) return false;
  return true;
}

static int merge_axes(BatchAxis *axes, const Batches *batches) {
  int order[TENSOR_MOST_AXES], merged = 0;
  const int count = sort_axes(order, batches);
  for (int i = 0; i < count; i++) {
    const BatchAxis axis = gather_axis(batches, order[i]);
    if (merged > 0 && continues(&axis, &axes[merged - 1]))
      axes[merged - 1].size *= axis.size;
    else
      axes[merged++] = axis;
  }
  return merged;
}

// Leaves the BATCH_RANK longest axes first, in their order, so that the fewest parts remain.
static void move_shortest_last(BatchAxis *axes, int count) {
  for (; count > BATCH_RANK; count--) {
    int shortest = 0;
    for (int axis = 1; axis < count; axis++)
      if (axes[axis].size <= axes[shortest].size) shortest = axis;
    const BatchAxis moved = axes[shortest];
    memmove(&axes[shortest], &axes[shortest + 1], (size_t)(count - 1 - shortest) * sizeof(BatchAxis));
    axes[count - 1] = moved;
  }
}

Status batches_visit(const Batches *batches, BatchVisitor visit, void *context) {
  if (batches->members[0].leading_axes == 0) return visit(context, &(Batch){{1, 1, 1}}, (Share){0, 1});
  BatchAxis axes[TENSOR_MOST_AXES];
  const int count = merge_axes(axes, batches);
  move_shortest_last(axes, count);

  Batch batch;
  for (int axis = 0; axis < BATCH_RANK; axis++) {
    batch.sizes[axis] = axis < count ? axes[axis].size : 1;
    for (int i = 0; i < batches->count; i++)
      batches->members[i].matrix->batch_strides[axis] = axis < count ? axes[axis].strides[i] : 0;
  }
  Share part = {0, 1};
  for (int axis = BATCH_RANK; axis < count; axis++) part.count *= axes[axis].size;
  for (; part.index < part.count; part.index++) {
    for (int i = 0; i < batches->count; i++) {
      char *data = batches->members[i].tensor->data;
      int64_t rest = part.index;
      for (int axis = BATCH_RANK; axis < count; rest /= axes[axis++].size)
        data += rest % axes[axis].size * axes[axis].strides[i];
      batches->members[i].matrix->data = data;
    }
    TRY(visit(context, &batch, part));
  }
  return STATUS_OK;
}
