#include "core/product.h"

#include <inttypes.h>

#include "core/overlap.h"

static_assert(BATCHES_MOST_MEMBERS >= (int)ROLES, "every view of a Problem is a member");

// The size of an axis counted from the last, which is 1. Missing axes have size 1.
static int64_t size_from_end(const TensorView *view, int from_end) {
  return from_end <= view->rank ? view->sizes[view->rank - from_end] : 1;
}

int product_axes(AxisPair pairs[TENSOR_MOST_AXES + 1], int a_rank, int b_rank) {
  int rank = 0;
  for (int from_end = MAXIMUM(a_rank, b_rank); from_end > 2; from_end--)
    pairs[rank++] = (AxisPair){a_rank - from_end, b_rank - from_end};
  if (a_rank > 1) pairs[rank++] = (AxisPair){a_rank - 2, -1};
  if (b_rank > 1) pairs[rank++] = (AxisPair){-1, b_rank - 1};
  pairs[rank] = (AxisPair){a_rank - 1, MAXIMUM(b_rank - 2, 0)};
  return rank;
}

Status product_shape(TensorView *result, const TensorView *a, const TensorView *b) {
  if (a->rank == 0 || b->rank == 0)
    return fail(STATUS_VALUE_ERROR, "%s has no axes; a scalar factor goes in alpha",
                a->rank == 0 ? "a" : "b");
  AxisPair pairs[TENSOR_MOST_AXES + 1];
  const int rank = result->rank = product_axes(pairs, a->rank, b->rank);
  const int64_t columns = a->sizes[pairs[rank].a], rows = b->sizes[pairs[rank].b];
  if (columns != rows)
    return fail(STATUS_VALUE_ERROR,
                "a has shape %s and b has shape %s: the inner sizes %" PRId64 " and %" PRId64 " differ",
                tensor_shape_text(a).text, tensor_shape_text(b).text, columns, rows);
  for (int axis = 0; axis < rank; axis++) {
    const AxisPair pair = pairs[axis];
    const int64_t of_a = pair.a < 0 ? 1 : a->sizes[pair.a], of_b = pair.b < 0 ? 1 : b->sizes[pair.b];
    if (of_a != of_b && of_a != 1 && of_b != 1)
      return fail(STATUS_VALUE_ERROR, "a has shape %s and b has shape %s: their batch axes do not broadcast",
                  tensor_shape_text(a).text, tensor_shape_text(b).text);
    result->sizes[axis] = of_a == 1 ? of_b : of_a;
  }
  return STATUS_OK;
}

Status product_check_addend(const TensorView *view, const char *name, const TensorView *result) {
  bool fits = view->rank <= result->rank;
  for (int from_end = 1; fits && from_end <= view->rank; from_end++)
    fits = size_from_end(view, from_end) == 1 ||
           size_from_end(view, from_end) == size_from_end(result, from_end);
  if (fits) return STATUS_OK;
  return fail(STATUS_VALUE_ERROR, "%s has shape %s, which does not broadcast to the result's %s", name,
              tensor_shape_text(view).text, tensor_shape_text(result).text);
}

Status product_check_out(const TensorView *out, const TensorView *result) {
  if (out->rank != result->rank ||
      memcmp(out->sizes, result->sizes, (size_t)out->rank * sizeof(int64_t)) != 0)
    return fail(STATUS_VALUE_ERROR, "out has shape %s, but the result has shape %s",
                tensor_shape_text(out).text, tensor_shape_text(result).text);
  if (tensor_overlaps_itself(out))
    return fail(STATUS_VALUE_ERROR, "out overlaps itself: some of its elements share memory");
  return STATUS_OK;
}

Status product_check_factor(const TensorView *view, const char *name) {
  if (view->rank == 0) return STATUS_OK;
  return fail(STATUS_VALUE_ERROR, "%s must be a number or a 0-d array, but has shape %s", name,
              tensor_shape_text(view).text);
}

static bool is_same_view(const TensorView *view, const TensorView *out) {
  if (view->data != out->data || view->type != out->type || view->flags != out->flags) return false;
  for (int from_end = 1; from_end <= out->rank; from_end++) {
    const int64_t size = size_from_end(out, from_end);
    if (size > 1 && (size_from_end(view, from_end) != size ||
                     view->strides[view->rank - from_end] != out->strides[out->rank - from_end]))
      return false;
  }
  return true;
}

bool product_clobbers(const Product *product, const TensorView *input) {
  // Each element of these is read just before the same element of out is written, and by nothing else.
  bool elementwise = input == product->c;
  for (int i = 0; i < product->argument_count; i++) elementwise |= input == product->arguments[i];
  return !(elementwise && !product->reduction && is_same_view(input, product->out)) &&
         tensors_overlap(input, product->out);
}

typedef struct {
  Problem problem;
  Coding codings[2];
  const Groups *groups;
  ProblemVisitor visit;
  void *context;
} Visit;

// Clears the rows from `start` on, in each result.
static Status visit_rest(const Visit *visit, int64_t start, Share share) {
  const Problem *whole = &visit->problem;
  const Reduction *reduction = whole->epilogue.reduction;
  for (int i = 0; i < (reduction ? reduction->result_count : 1); i++) {
    const MatrixView all = reduction ? reduction_rows(reduction, i, whole->m) : whole->out;
    const MatrixView rest = matrix_subview(&all, start, 0, all.rows, all.columns);
    const Problem zeros = problem_of_zeros(&rest);
    TRY(visit->visit(visit->context, &zeros, share));
  }
  return STATUS_OK;
}

static Status visit_groups(const Visit *visit) {
  const Groups *groups = visit->groups;
  const Problem *whole = &visit->problem;
  Group group = BEFORE_GROUPS, largest = group;
  Share share = {0, 0};
  for (; groups_advance(&group, groups); share.count += group.size > 0 || groups->axis == AXIS_K)
    if (group.size > largest.size || largest.index < 0) largest = group;
  const bool has_rest = groups->axis == AXIS_M && group.start < whole->m;
  share.count += has_rest;

  Problem piece;
  if (group_problem(&piece, whole, groups, &largest)) {
    TRY(visit->visit(visit->context, &piece, share));
    share.index++;
  }
  for (group = BEFORE_GROUPS; groups_advance(&group, groups);) {
    if (group.index == largest.index || !group_problem(&piece, whole, groups, &group)) continue;
    TRY(visit->visit(visit->context, &piece, share));
    share.index++;
  }
  return has_rest && group.start < whole->m ? visit_rest(visit, group.start, share) : STATUS_OK;
}

static Status visit_batch(void *context, const Batch *batch, Share part) {
  Visit *visit = context;
  visit->problem.batch = *batch;
  if (visit->groups && !visit->groups->on_gpu) return visit_groups(visit);
  if (batch_count(batch) == 1 || visit->problem.epilogue.reduction || visit->groups)
    return visit->visit(visit->context, &visit->problem, part);
  Problem folded = visit->problem;
  problem_fold_batch(&folded);
  return visit->visit(visit->context, &folded, part);
}

INLINE void add_role(Batches *batches, Problem *problem, int role, const TensorView *tensor,
                     const bool *has_axis) {
  const RoleAxes axes = role_axes(role);
  const MatrixShape shape = {problem->extents[axes.rows], problem->extents[axes.columns], has_axis[axes.rows],
                             has_axis[axes.columns]};
  if (tensor && shape.rows && shape.columns)
    batches_add(batches, &problem->tensors[role], tensor, shape);
  else
    problem->tensors[role] = (MatrixView){NULL, shape.rows, shape.columns, .type = tensor ? tensor->type : 0};
}

Status product_visit(const Product *product, ProblemVisitor visit, void *context) {
  const TensorView *a = product->a, *b = product->b, *out = product->out;
  if (tensor_is_empty(out)) return STATUS_OK;
  const bool has_rows = product->sums || a->rank > 1, has_columns = product->sums || b->rank > 1;
  Visit state;
  state.visit = visit, state.context = context, state.groups = product->groups;
  Problem *problem = &state.problem;
  problem->codings = state.codings;
  for (int i = 0; i < COUNT_OF(state.codings); i++)
    if (product->coded[i]) state.codings[i] = coding_of(product->coded[i]);
  problem->cut = (Grouping){0};
  if (product->groups && product->groups->on_gpu)
    problem->cut = (Grouping){product->groups->axis == AXIS_M ? CUT_ROWS : CUT_DEPTH, product->groups, 0, 0};
  TensorView shared;  // The result once for each group.
  if (product->groups && product->groups->axis == AXIS_M) {
    shared = (TensorView){out->data,
                          out->type,
                          out->flags,
                          3,
                          {MAXIMUM(groups_count(product->groups), 1), out->sizes[0], out->sizes[1]},
                          {0, out->strides[0], out->strides[1]}};
    out = &shared;
  }
  problem->m = has_rows ? size_from_end(out, 1 + has_columns) : 1;
  problem->n = has_columns ? size_from_end(out, 1) : 1;
  problem->k = product_depth(product);
  problem->sum_type = product->types.sum, problem->precision = product->precision;
  problem->epilogue = (Epilogue){product->types.epilogue, product->argument_count, product->alpha,
                                 product->beta,           product->program,        product->reduction};

  const bool has_axis[] = {[AXIS_K] = true, [AXIS_N] = has_columns, [AXIS_M] = has_rows};
  Batches batches;
  batches.count = 0;
#pragma GCC unroll ROLE_ARGUMENTS  // Their axes are then constants, which a small call feels.
  for (int role = 0; role < ROLE_ARGUMENTS; role++)
    add_role(&batches, problem, role, role == ROLE_OUT ? out : product->tensors[role], has_axis);
  for (int role = ROLE_ARGUMENTS; role < problem_roles(problem); role++)
    add_role(&batches, problem, role, product->tensors[role], has_axis);
  return batches_visit(&batches, visit_batch, &state);
}

typedef struct {
  ProblemVisitor visit;
  void *context;
  int64_t limit;
} BandVisit;

static Status visit_bands(void *context, const Problem *problem, Share share) {
  const BandVisit *bands = context;
  if (!problem->epilogue.reduction)
    return bands->visit(bands->context, problem, share);  // Rows past the groups.
  Problem arranged = *problem, band;
  if (problem->epilogue.reduction->transposed) problem_transpose(&arranged);
  problem_fold_batch(&arranged);
  int64_t sizes[AXES], origin[AXES];
  reduction_band_sizes(sizes, &arranged, bands->limit);
  const int64_t count = problem_piece_count(&arranged, sizes);
  for (int64_t i = 0; i < count; i++) {
    problem_piece(&band, origin, &arranged, sizes, i);
    TRY(bands->visit(bands->context, &band, (Share){share.index * count + i, share.count * count}));
  }
  return STATUS_OK;
}

Status problem_visit_bands(const Problem *problem, int64_t limit, ProblemVisitor visit, void *context) {
  return visit_bands(&(BandVisit){visit, context, limit}, problem, (Share){0, 1});
}

Status product_visit_bands(const Product *product, int64_t limit, ProblemVisitor visit, void *context) {
  Product of_lines = *product;
  product->reduction->results[0].data = product->out->data;
  of_lines.out = &product->reduction->lines;
  if (product->groups && product->groups->on_gpu) return product_visit(&of_lines, visit, context);
  return product_visit(&of_lines, visit_bands, &(BandVisit){visit, context, limit});
}
