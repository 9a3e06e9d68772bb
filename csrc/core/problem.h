// A Problem: one checked, broadcast, canonical product, as every back end takes it.
#pragma once
#include "core/coding.h"
#include "core/coefficient.h"
#include "core/cut.h"
#include "core/program.h"

typedef enum { PRECISION_DEFAULT, PRECISION_NATIVE, PRECISION_TF32 } Precision;

// The loops of a product, innermost first.
enum { AXIS_K, AXIS_N, AXIS_M, AXIS_BATCH, AXES = AXIS_BATCH + BATCH_RANK };

// What a tensor is to a product.
enum {
  ROLE_OUT,
  ROLE_A,
  ROLE_B,
  ROLE_C,
  ROLE_SUMS,
  ROLE_ARGUMENTS,
  ROLES = ROLE_ARGUMENTS + PROGRAM_MOST_ARGUMENTS
};

// The axes that a tensor's rows and columns lie along, and its role in the transposed product. Every tensor
// also lies along the batch.
typedef struct {
  int rows, columns, transposed;
} RoleAxes;

INLINE RoleAxes role_axes(int role) {
  switch (role) {
    case ROLE_A: return (RoleAxes){AXIS_M, AXIS_K, ROLE_B};
    case ROLE_B: return (RoleAxes){AXIS_K, AXIS_N, ROLE_A};
    default: return (RoleAxes){AXIS_M, AXIS_N, role};
  }
}

INLINE bool role_lies_along(int role, int axis) {
  return axis >= AXIS_BATCH || axis == role_axes(role).rows || axis == role_axes(role).columns;
}

// out = program(alpha * sum + beta * c, arguments), converted once to out's type.
typedef struct {
  // What the sum and c are converted to, and the linear scaling is computed in: int64, uint64, float32,
  // float64, complex64 or complex128.
  ElementType type;
  int argument_count;
  Coefficient alpha, beta;
  const Program *program;             // NULL for none.
  const struct Reduction *reduction;  // The same. It takes the program's values in place of `out`.
} Epilogue;

// Groups whose sizes are on the GPU (core/groups.h), and where the problem begins among them.
typedef struct {
  int64_t axis;  // A CUT_ constant.
  const struct Groups *groups;
  int64_t first_group, first;
} Grouping;

INLINE int cut_axis(int64_t cut) {
  return cut == CUT_ROWS ? AXIS_M : cut == CUT_COLUMNS ? AXIS_N : AXIS_K;
}

// m, n and the batch are never empty. k is 0 when nothing is to be multiplied (also for a host alpha of 0):
// then the sum is `sums` where that has data, and otherwise zero, whatever alpha is. An axis of size 1 has
// stride 0. `out` overlaps no input, except that c or an argument may be the very same view.
//
// It has no padding, so that it can be compared as bytes.
typedef struct {
  union {
    int64_t extents[AXES];
    struct {
      int64_t k, n, m;
      Batch batch;
    };
  };
  // int64 or uint64 when the operands are summed as integers; else float32, float64, complex64 or complex128.
  ElementType sum_type;
  Precision precision;
  Epilogue epilogue;
  const Coding *codings;  // Of the factors that are flagged as quantised. They last for the visit.
  Grouping cut;
  // Zero strides broadcast, and a tensor that is absent has no data: a and b when k is 0, and c when beta is
  // a host 0. `sums` are finished ones of `sum_type`, made earlier from parts of k.
  union {
    MatrixView tensors[ROLES];
    struct {
      MatrixView out, a, b, c, sums, arguments[PROGRAM_MOST_ARGUMENTS];
    };
  };
} Problem;

INLINE int problem_roles(const Problem *problem) {
  return ROLE_ARGUMENTS + problem->epilogue.argument_count;
}

// Groups of lines share one result.
INLINE Batch problem_result_batch(const Problem *problem) {
  return CUTS_LINES(problem->cut.axis) ? (Batch){{1, 1, 1}} : problem->batch;
}

INLINE bool matrix_is_coded(const MatrixView *view) {
  return view->flags & (ELEMENT_CODED_FIRST | ELEMENT_CODED_SECOND);
}

INLINE bool problem_is_coded(const Problem *problem) {
  return matrix_is_coded(&problem->a) || matrix_is_coded(&problem->b);
}

// NULL for a view of plain elements.
INLINE const Coding *problem_coding(const Problem *problem, const MatrixView *view) {
  return matrix_is_coded(view) ? &problem->codings[view->flags & ELEMENT_CODED_SECOND ? 1 : 0] : NULL;
}

// The first role from `role` on that the problem has a tensor for.
INLINE int problem_next_role(const Problem *problem, int role) {
  while (role < problem_roles(problem) && !problem->tensors[role].data) role++;
  return role;
}

#define FOR_EACH_ROLE(role, problem)                                              \
  for (int role = problem_next_role(problem, 0); (role) < problem_roles(problem); \
       (role) = problem_next_role(problem, (role) + 1))

// 0 along an axis that leaves the tensor unchanged.
int64_t problem_stride(const Problem *problem, int role, int axis);

// Whether b is a's transpose, which makes the sums symmetric. Reductions and groups have no use for that.
bool problem_is_gram(const Problem *problem);
// The same for a complex a's conjugate transpose.
bool problem_is_hermitian(const Problem *problem);

// How many of an integer sum's low bytes can reach the result.
int problem_wanted_sum_bytes(const Problem *problem);

// Whether integer sums may be kept in 32 bits: they fit an int32, or only their low 32 bits reach the result.
bool problem_sums_fit_32_bits(const Problem *problem);

// The same product as out.T = b.T @ a.T.
void problem_transpose(Problem *problem);

// Turns batch axes along which one operand is broadcast into more rows or columns, where strides allow. A
// reduction's columns stay as they are.
void problem_fold_batch(Problem *problem);

// Narrows the problem to the part from `origin`, of at most `sizes`.
void problem_cut(Problem *problem, const int64_t origin[AXES], const int64_t sizes[AXES]);

// The sizes of pieces of `columns` columns that have at most `rows` rows, over all their matrices.
void problem_piece_sizes(int64_t sizes[AXES], const Problem *problem, int64_t rows, int64_t columns);

// Pieces of at most `sizes` that differ little, so that none is too thin for the others' kernel. The first is
// the largest.
int64_t problem_piece_count(const Problem *problem, const int64_t sizes[AXES]);
void problem_piece(Problem *piece, int64_t origin[AXES], const Problem *problem, const int64_t sizes[AXES],
                   int64_t index);

// Gives the axes of size 1 the stride of 0 that a Problem's have.
void matrix_drop_unused_strides(MatrixView *view, const Batch *batch);

// A made-up address for a role's tensor, aligned as an allocation is. Planners read nothing through it.
INLINE char *role_placeholder(int role) {
  return (char *)(uintptr_t)(256 * (role + 1));
}

// All that a planner may know of a problem, and so the key of its plan: of addresses only their alignment and
// which are equal, and of alpha and beta only whether they are 1. Returns the bytes that matter.
size_t problem_outline(Problem *outline, const Problem *problem);

// The same of a quantised factor's arrays.
void coding_outline(Coding *outline, const Coding *coding);

// Replaces the epilogue by one that stores the plain sums in `sums`, an m x n view.
void problem_redirect_sums(Problem *problem, const MatrixView *sums);

// Leaves nothing to multiply.
void problem_drop_factors(Problem *problem);
