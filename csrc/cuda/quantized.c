#include "cuda/quantized.h"

#include <stdio.h>

#include "cuda/panels.h"
#include "cuda/plan/coded_steps.h"
#include "cuda/plan/planner.h"

enum { PANEL_BYTES = 64 << 20, LEAST_PANEL_BYTES = 1 << 20 };

static bool is_decoded(const Problem *problem, const char *kernel) {
  return (!kernel || strcmp(kernel, DECODE_KERNEL) == 0) && decode_step_suits(problem);
}

static bool is_planned(const Hardware *hardware, const Problem *problem, const char *kernel) {
  return !problem_is_coded(problem) || planner_reads_codes(hardware, problem, kernel);
}

// Where reading the codes finds no room, for its packs or for a long epilogue, panels still can.
static bool gives_way(Status status, const Problem *problem, const PlanOptions *options) {
  return status == STATUS_MEMORY_ERROR && problem_is_coded(problem) && !options->kernel;
}

static int64_t expanded_bytes(const Problem *panel, const void *unused) {
  (void)unused;
  Plan plan = plan_for_weighing(NULL);
  Problem expanded = *panel;
  add_factor_expansions(&plan, &expanded);
  return plan.workspace_bytes;
}

// The depth stays whole, so each panel finishes its results. Half of the limit is left to their plans.
static Status choose_panel(int64_t sizes[AXES], int64_t *bytes, const Problem *problem,
                           const PlanOptions *options, int64_t budget) {
  *bytes = panel_fit(sizes, problem, ~(1u << AXIS_K), MINIMUM(budget, options->workspace_limit / 2),
                     expanded_bytes, NULL);
  return panel_check(*bytes, options);
}

static PlanOptions options_beside(const PlanOptions *options, int64_t bytes) {
  PlanOptions own = *options;
  if (own.workspace_limit < INT64_MAX) own.workspace_limit -= bytes;
  return own;
}

// Not inlined, so that other calls need no room for its steps.
__attribute__((noinline)) static Status multiply_coded(const Device *device, CUstream stream,
                                                       const Problem *problem, const PlanOptions *options,
                                                       const Allocator *allocator, bool is_first) {
  PanelPlan panel;
  if (is_decoded(problem, options->kernel)) {
    Plan layout = plan_for_weighing(&device->hardware);
    char *starts = NULL;
    add_decode_step(&layout, problem);
    if (layout.workspace_bytes) TRY(allocator->allocate(allocator->context, layout.workspace_bytes, &starts));
    add_decode_step(panel_plan_open(&panel, &device->hardware, starts), problem);
    return panel_plan_run(&panel.plan, device, stream);
  }
  int64_t sizes[AXES], origin[AXES], bytes = 0;
  char *memory = NULL;
  for (int64_t budget = PANEL_BYTES;; budget /= 4) {
    TRY(choose_panel(sizes, &bytes, problem, options, budget));
    const Status status = allocator->allocate_panel(allocator->context, bytes, &memory);
    if (status == STATUS_OK) break;
    if (status != STATUS_MEMORY_ERROR || budget <= LEAST_PANEL_BYTES) return status;
  }
  const PlanOptions own = options_beside(options, bytes);
  for (int64_t i = 0, count = problem_piece_count(problem, sizes); i < count; i++) {
    Problem piece;
    problem_piece(&piece, origin, problem, sizes, i);
    add_factor_expansions(panel_plan_open(&panel, &device->hardware, memory), &piece);
    TRY(panel_plan_run(&panel.plan, device, stream));
    TRY((is_first && i == 0 ? gpu_multiply : gpu_multiply_panel)(device, stream, &piece, &own, allocator));
  }
  return STATUS_OK;
}

Status gpu_multiply_any(const Device *device, CUstream stream, const Problem *problem,
                        const PlanOptions *options, const Allocator *allocator, bool is_first) {
  if (is_planned(&device->hardware, problem, options->kernel)) {
    const Status status =
        (is_first ? gpu_multiply : gpu_multiply_panel)(device, stream, problem, options, allocator);
    if (!gives_way(status, problem, options)) return status;
  }
  return multiply_coded(device, stream, problem, options, allocator, is_first);
}

static void put_decode_first(Explanation *explanation) {
  const int kept = MINIMUM(explanation->candidate_count, GPU_MOST_CANDIDATES - 1);
  memmove(explanation->candidates + 1, explanation->candidates, kept * sizeof explanation->candidates[0]);
  memmove(explanation->candidate_seconds + 1, explanation->candidate_seconds, kept * sizeof(double));
  (void)snprintf(explanation->candidates[0], GPU_NAME_BYTES, DECODE_KERNEL);
  explanation->candidate_count = kept + 1;
}

Status gpu_explain_any(Explanation *explanation, const Hardware *hardware, const Problem *problem,
                       const PlanOptions *options) {
  if (is_planned(hardware, problem, options->kernel)) {
    const Status status = gpu_explain(explanation, hardware, problem, options);
    if (!gives_way(status, problem, options)) return status;
  }
  const bool decodes = is_decoded(problem, options->kernel);
  int64_t sizes[AXES], origin[AXES], bytes = 0;
  const Status fitted = choose_panel(sizes, &bytes, problem, options, PANEL_BYTES);
  if (!decodes) TRY(fitted);
  PanelPlan panel;
  if (fitted == STATUS_OK) {
    Problem piece;
    problem_piece(&piece, origin, problem, sizes, 0);
    add_factor_expansions(panel_plan_open(&panel, hardware, role_placeholder(ROLES)), &piece);
    PlanOptions own = options_beside(options, bytes);
    if (decodes) own.kernel = NULL;
    TRY(gpu_explain(explanation, hardware, &piece, &own));
    explanation->seconds *= (double)problem_piece_count(problem, sizes);
    explanation->workspace_bytes += bytes;
  }
  if (decode_step_suits(problem)) put_decode_first(explanation);
  if (decodes) {
    add_decode_step(panel_plan_open(&panel, hardware, role_placeholder(ROLES)), problem);
    (void)snprintf(explanation->kernel, GPU_NAME_BYTES, DECODE_KERNEL);
    explanation->step_count = 0, explanation->workspace_bytes = panel.plan.workspace_bytes;
  }
  return panel_plan_explain(explanation, &panel.plan);
}

Status gpu_expand(const Device *device, CUstream stream, const MatrixView *to, const MatrixView *from,
                  const Batch *batch, const Coding *coding) {
  PanelPlan panel;
  add_expand_step(panel_plan_open(&panel, &device->hardware, NULL), to, from, batch, coding);
  return panel_plan_run(&panel.plan, device, stream);
}

Status gpu_quantize(const Device *device, CUstream stream, const Coding *coding, const MatrixView *x) {
  PanelPlan panel;
  add_quantize_step(panel_plan_open(&panel, &device->hardware, NULL), coding, x);
  return panel_plan_run(&panel.plan, device, stream);
}
