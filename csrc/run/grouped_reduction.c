#include "run/grouped_reduction.h"

#include "cuda/panels.h"
#include "cuda/quantized.h"

enum { PIECE_BYTES = 256 << 20 };

// A piece as the product that stores its sums, and the ordinary problem that is left. In that, addends with a
// row for each group have one for each row.
typedef struct {
  Problem product, rest;
  int64_t bytes;
} GroupedPiece;

static GroupedPiece part_piece(const Problem *piece, const Groups *groups, char *memory) {
  GroupedPiece parts = {*piece, *piece, 0};
  Problem *rest = &parts.rest;
  if (groups->axis == AXIS_M) rest->batch.sizes[0] = 1;
  rest->cut = (Grouping){0};
  problem_drop_factors(rest);
  Plan layout = {.workspace = memory};
  rest->sums = plan_reserve_matrices(&layout, rest->sum_type, rest->m, rest->n, &rest->batch, NULL);
  FOR_EACH_ROLE (role, rest) {
    MatrixView *view = &rest->tensors[role];
    if (groups->axis == AXIS_M && view->batch_strides[0])
      *view = plan_reserve_matrices(&layout, view->type, rest->m, rest->n, &rest->batch, NULL);
    matrix_drop_unused_strides(view, &rest->batch);
  }
  problem_redirect_sums(&parts.product, &rest->sums);
  parts.bytes = layout.workspace_bytes;
  return parts;
}

static int64_t piece_bytes(const Problem *piece, const void *groups) {
  return part_piece(piece, groups, role_placeholder(ROLES)).bytes;
}

// Pieces take a quarter of the limit, and their products another.
static Status choose_pieces(int64_t sizes[AXES], int64_t *bytes, PlanOptions *options, const Problem *problem,
                            const Groups *groups) {
  if (options->workspace_limit < INT64_MAX) options->workspace_limit /= 4;
  *bytes = panel_fit(sizes, problem, 1u << (groups->axis == AXIS_M ? AXIS_M : AXIS_BATCH),
                     MINIMUM(PIECE_BYTES, options->workspace_limit), piece_bytes, groups);
  return panel_check(*bytes, options);
}

// As a problem of groups, this gives each row its group's row of `from`, and zeros past them all.
static Problem copying(const MatrixView *to, const MatrixView *from, const Problem *grouped) {
  const ElementType type = from->type;
  Problem problem = {.m = to->rows, .n = to->columns, .batch = grouped->batch, .cut = grouped->cut};
  problem.sum_type = TYPE_IS_INTEGER(type) ? TYPE_INT64 : MAXIMUM(type, TYPE_FLOAT32);
  problem_drop_factors(&problem);
  problem_redirect_sums(&problem, to);
  problem.c = *from, problem.epilogue.beta = problem.epilogue.alpha;
  return problem;
}

static Status run_groups(Job *job, const Problem *problem, const PlanOptions *options) {
  const Allocator allocator = queue_allocator(&job->queue);
  return gpu_multiply_any(job->queue.device, job->stream, problem, options, &allocator, true);
}

Status reduce_groups(Job *job, const Problem *problem, ProblemVisitor reduce, void *context) {
  const Groups *groups = job->product.groups;
  const Reduction *reduction = problem->epilogue.reduction;
  PlanOptions options = {.kernel = job->options.kernel, .workspace_limit = job->options.memory_limit};
  int64_t sizes[AXES], origin[AXES], bytes = 0;
  char *memory = NULL;
  TRY(choose_pieces(sizes, &bytes, &options, problem, groups));
  TRY(queue_borrow(&memory, &job->queue, bytes));
  for (int64_t i = 0, count = problem_piece_count(problem, sizes); i < count; i++) {
    Problem piece;
    problem_piece(&piece, origin, problem, sizes, i);
    const GroupedPiece parts = part_piece(&piece, groups, memory);
    if (reduction->length) TRY(run_groups(job, &parts.product, &options));
    options.kernel = NULL;
    for (int role = ROLE_C; reduction->length && role < problem_roles(&piece); role++) {
      if (role == ROLE_SUMS || parts.rest.tensors[role].data == piece.tensors[role].data) continue;
      const Problem spreading = copying(&parts.rest.tensors[role], &piece.tensors[role], &piece);
      TRY(run_groups(job, &spreading, &options));
    }
    TRY(problem_visit_bands(&parts.rest, options.workspace_limit / 2, reduce, context));
  }
  for (int i = 0; groups->axis == AXIS_M && i < reduction->result_count; i++) {
    const MatrixView rows = reduction_rows(reduction, i, problem->m);
    const Problem clearing = copying(&rows, &rows, problem);
    TRY(run_groups(job, &clearing, &options));
  }
  return STATUS_OK;
}

Status explain_reduced_groups(Explanation *explanation, const Hardware *hardware, const Problem *problem,
                              const PlanOptions *options) {
  const Groups *groups = problem->cut.groups;
  PlanOptions own = *options;
  int64_t sizes[AXES], origin[AXES], bytes = 0;
  TRY(choose_pieces(sizes, &bytes, &own, problem, groups));
  Problem piece;
  problem_piece(&piece, origin, problem, sizes, 0);
  const GroupedPiece parts = part_piece(&piece, groups, role_placeholder(ROLES));
  TRY(gpu_explain_any(explanation, hardware, &parts.product, &own));
  explanation->workspace_bytes += bytes;
  return STATUS_OK;
}
