// Groups: runs of a's rows that each have their own b, or runs of the depth that each have their own result.
//
// A Problem of groups has them as its only batch axis, and is whole along the axis that they cut. A tensor
// that they share has a batch stride of 0: so has `out`, where they cut M.
#pragma once
#include "core/problem.h"
#include "core/tensor_view.h"

typedef struct Groups {
  const TensorView *sizes;
  bool on_gpu;  // Then the host never reads them.
  // After groups_shape:
  int axis;        // AXIS_M or AXIS_K,
  int64_t length;  // and its size.
} Groups;

INLINE int64_t groups_count(const Groups *groups) {
  return groups->sizes->sizes[0];
}

// Sets the result's rank and sizes, or says why there is no such product.
Status groups_shape(TensorView *result, Groups *groups, const TensorView *a, const TensorView *b);

// Whether an addend has one row for each group.
bool groups_have_rows_of(const Groups *groups, const TensorView *addend, const TensorView *result);

// One group's stretch of the axis, from sizes on the host.
typedef struct {
  int64_t index, start, size;
} Group;

#define BEFORE_GROUPS ((Group){-1, 0, 0})

// False after the last, whose end is then the start.
bool groups_advance(Group *group, const Groups *groups);

// The ordinary problem of one group. False if it has no result.
bool group_problem(Problem *piece, const Problem *whole, const Groups *groups, const Group *group);

// The problem that fills a matrix with zeros.
Problem problem_of_zeros(const MatrixView *out);
