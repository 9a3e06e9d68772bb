#include "core/groups.h"

#include <inttypes.h>

static int64_t size_at(const TensorView *sizes, int64_t index) {
  const int64_t size =
      scalar_load(sizes->data + index * sizes->strides[0], sizes->type, tensor_flags(sizes), TYPE_INT64)
          .integer;
  return size < 0 && sizes->type == TYPE_UINT64 ? INT64_MAX : size;
}

static Status check_sizes(const Groups *groups) {
  for (int64_t i = 0, left = groups->length; i < groups_count(groups); i++) {
    const int64_t size = size_at(groups->sizes, i);
    if (size < 0)
      return fail(STATUS_VALUE_ERROR, "group_sizes[%" PRId64 "] is %" PRId64 ", which is negative", i, size);
    if (size > left)
      return fail(STATUS_VALUE_ERROR, "group_sizes adds up to more than the %" PRId64 " %s of a",
                  groups->length, groups->axis == AXIS_M ? "rows" : "columns");
    left -= size;
  }
  return STATUS_OK;
}

Status groups_shape(TensorView *result, Groups *groups, const TensorView *a, const TensorView *b) {
  const TensorView *sizes = groups->sizes;
  if (sizes->rank != 1)
    return fail(STATUS_VALUE_ERROR, "group_sizes must have one axis, but has shape %s",
                tensor_shape_text(sizes).text);
  const int64_t count = groups_count(groups);
  if (count > 0 && (!TYPE_IS_INTEGER(sizes->type) || sizes->type == TYPE_BOOL))
    return fail(STATUS_TYPE_ERROR, "group_sizes is %s, but must hold integers", type_name(sizes->type));
  if (a->rank != 2 || b->rank < 2 || b->rank > 3 || a->sizes[1] != b->sizes[b->rank - 2])
    return fail(STATUS_VALUE_ERROR,
                "a has shape %s and b has shape %s, but group_sizes needs (M, K) with (G, K, N) or (K, N)",
                tensor_shape_text(a).text, tensor_shape_text(b).text);
  if (b->rank == 3 && b->sizes[0] != count)
    return fail(STATUS_VALUE_ERROR, "group_sizes has %" PRId64 " sizes, but b has shape %s", count,
                tensor_shape_text(b).text);
  groups->axis = b->rank == 3 ? AXIS_M : AXIS_K, groups->length = a->sizes[b->rank == 3 ? 0 : 1];
  groups->on_gpu &= count > 0;
  result->rank = 0;
  if (groups->axis == AXIS_K) result->sizes[result->rank++] = count;
  result->sizes[result->rank++] = a->sizes[0];
  result->sizes[result->rank++] = b->sizes[b->rank - 1];
  return groups->on_gpu ? STATUS_OK : check_sizes(groups);
}

bool groups_have_rows_of(const Groups *groups, const TensorView *addend, const TensorView *result) {
  return groups->axis == AXIS_M && addend->rank == 3 && addend->sizes[0] == groups_count(groups) &&
         addend->sizes[1] == 1 && (addend->sizes[2] == 1 || addend->sizes[2] == result->sizes[1]);
}

// The sizes have been checked, but another thread may have written them since.
bool groups_advance(Group *group, const Groups *groups) {
  group->start += group->size, group->size = 0;
  if (++group->index == groups_count(groups)) return false;
  const int64_t size = size_at(groups->sizes, group->index);
  group->size = MAXIMUM(0, MINIMUM(size, groups->length - group->start));
  return true;
}

bool group_problem(Problem *piece, const Problem *whole, const Groups *groups, const Group *group) {
  if (groups->axis == AXIS_M && group->size == 0) return false;
  int64_t origin[AXES] = {[AXIS_BATCH] = group->index}, sizes[AXES];
  memcpy(sizes, whole->extents, sizeof sizes);
  sizes[AXIS_BATCH] = 1, sizes[groups->axis] = group->size;
  if (whole->extents[groups->axis] > 0) origin[groups->axis] = group->start;  // No depth, if alpha is 0.
  *piece = *whole;
  problem_cut(piece, origin, sizes);
  FOR_EACH_ROLE (role, piece) matrix_drop_unused_strides(&piece->tensors[role], &piece->batch);
  if (piece->k == 0) problem_drop_factors(piece);
  return true;
}

Problem problem_of_zeros(const MatrixView *out) {
  Problem problem = {.m = out->rows, .n = out->columns, .batch = {{1, 1, 1}}, .sum_type = TYPE_FLOAT32};
  problem_drop_factors(&problem);
  problem_redirect_sums(&problem, out);
  matrix_drop_unused_strides(&problem.out, &problem.batch);
  return problem;
}
