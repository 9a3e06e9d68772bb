#include "cuda/grouped.h"

#include <stdio.h>

#include "cuda/panels.h"
#include "cuda/plan/coded_steps.h"
#include "cuda/plan/group_steps.h"

enum { PANEL_BYTES = 256 << 20, LEAST_PANEL_BYTES = 1 << 20 };

typedef struct {
  const Problem *problem;
  const Groups *groups;
  int64_t first_group, first;  // Of the problem, along the batch and the axis that is cut.
  bool decodes;
  int64_t sizes[AXES], bytes;  // Of a panel. The groups' starts come first in its memory.
  char name[GPU_NAME_BYTES];
} Grouping;

static int64_t panel_bytes(const Problem *panel, const void *context) {
  const Grouping *grouping = context;
  Plan plan = plan_for_weighing(NULL);
  (void)add_starts_step(&plan, grouping->groups);
  if (grouping->decodes) return plan.workspace_bytes;
  Problem expanded = *panel;
  add_factor_expansions(&plan, &expanded);
  return plan.workspace_bytes + groups_sums_bytes(panel, grouping->groups->axis);
}

// Groups that cut the rows all stay in each panel, since any of them may own a row.
static Status choose_panel(Grouping *grouping, const PlanOptions *options, int64_t budget) {
  const Groups *groups = grouping->groups;
  const bool cuts_rows = groups->axis == AXIS_M;
  grouping->decodes = cuts_rows && decode_step_suits(grouping->problem, groups_count(groups));
  grouping->bytes =
      panel_fit(grouping->sizes, grouping->problem, 1 << AXIS_M | 1 << AXIS_N | !cuts_rows << AXIS_BATCH,
                MINIMUM(budget, options->workspace_limit), panel_bytes, grouping);
  return panel_check(grouping->bytes, options);
}

// The first panel's plan also finds the starts.
static Status plan_panel(Plan *plan, Grouping *grouping, int64_t index) {
  const Groups *groups = grouping->groups;
  const int64_t *starts = add_starts_step(plan, groups);
  if (index > 0) plan->step_count = 0;
  Problem piece;
  int64_t origin[AXES];
  problem_piece(&piece, origin, grouping->problem, grouping->sizes, index);
  const GroupCuts cuts = {starts + grouping->first_group + origin[AXIS_BATCH],
                          grouping->first + origin[groups->axis], piece.extents[groups->axis]};
  if (grouping->decodes) {
    add_decode_step(plan, &piece, &cuts);
    (void)snprintf(grouping->name, GPU_NAME_BYTES, DECODE_KERNEL);
    return STATUS_OK;
  }
  add_factor_expansions(plan, &piece);
  Candidate candidate = {0};
  if (piece.k > 0 && !groups_choose_method(&candidate.method, plan->hardware, &piece, groups->axis))
    return fail(STATUS_CUDA_ERROR, "no kernel fits this GPU's shared memory");
  add_group_steps(plan, &piece, &candidate.method, groups->axis, &cuts);
  candidate_name(grouping->name, &piece, &candidate);
  return STATUS_OK;
}

static Status check_kernel(const Grouping *grouping, const PlanOptions *options) {
  if (!options->kernel || strcmp(options->kernel, grouping->name) == 0) return STATUS_OK;
  return fail(STATUS_VALUE_ERROR,
              "kernel is '%.100s', but with group_sizes on a GPU the one candidate is '%s'", options->kernel,
              grouping->name);
}

Status gpu_multiply_groups(const Device *device, CUstream stream, const Problem *problem,
                           const Groups *groups, const int64_t origin[AXES], const PlanOptions *options,
                           const Allocator *allocator) {
  Grouping grouping = {
      .problem = problem, .groups = groups, .first_group = origin[AXIS_BATCH], .first = origin[groups->axis]};
  char *memory = NULL;
  for (int64_t budget = PANEL_BYTES;; budget /= 4) {
    TRY(choose_panel(&grouping, options, budget));
    const Status status = allocator->allocate_panel(allocator->context, grouping.bytes, &memory);
    if (status == STATUS_OK) break;
    if (status != STATUS_MEMORY_ERROR || budget <= LEAST_PANEL_BYTES) return status;
  }
  for (int64_t i = 0, count = problem_piece_count(problem, grouping.sizes); i < count; i++) {
    PanelPlan panel;
    TRY(plan_panel(panel_plan_open(&panel, &device->hardware, memory), &grouping, i));
    if (i == 0) TRY(check_kernel(&grouping, options));
    TRY(panel_plan_run(&panel.plan, device, stream));
  }
  return STATUS_OK;
}

Status gpu_explain_groups(Explanation *explanation, const Hardware *hardware, const Problem *problem,
                          const Groups *groups, const PlanOptions *options) {
  Grouping grouping = {.problem = problem, .groups = groups};
  TRY(choose_panel(&grouping, options, PANEL_BYTES));
  PanelPlan panel;
  TRY(plan_panel(panel_plan_open(&panel, hardware, role_placeholder(ROLES)), &grouping, 0));
  TRY(check_kernel(&grouping, options));
  memcpy(explanation->kernel, grouping.name, GPU_NAME_BYTES);
  memcpy(explanation->candidates[0], grouping.name, GPU_NAME_BYTES);
  explanation->seconds = panel.plan.seconds * (double)problem_piece_count(problem, grouping.sizes);
  explanation->candidate_count = 1, explanation->candidate_seconds[0] = explanation->seconds;
  explanation->workspace_bytes = grouping.bytes;
  return panel_plan_explain(explanation, &panel.plan);
}
