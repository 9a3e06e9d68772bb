#include "cuda/reduction.h"

#include <inttypes.h>
#include <stdlib.h>

#include "cuda/launch.h"
#include "cuda/plan/fold_steps.h"

// As square as the band allows, which reads the operands the least. Rows are padded to whole cache lines.
static void choose_panel(int64_t sizes[AXES], const Problem *band, int64_t bytes) {
  const int64_t line = 128 / TYPE_BYTES(band->sum_type);
  const int64_t elements = MAXIMUM(bytes / TYPE_BYTES(band->sum_type), line);
  const int64_t height = MINIMUM(band->m, MINIMUM((int64_t)sqrt((double)elements), elements / line));
  const int64_t columns = MINIMUM(band->n, elements / height / line * line);
  problem_piece_sizes(sizes, band, elements / ROUND_UP(columns, line), columns);
}

// Parts a piece into the product that stores its sums at `memory`, and what is left to be folded. Returns the
// bytes of those sums.
static int64_t part_piece(Problem *product, Problem *piece, char *memory) {
  *product = *piece;
  if (piece->k == 0) return 0;
  Plan layout = {.workspace = memory};
  piece->sums = plan_reserve_matrices(&layout, piece->sum_type, piece->m, piece->n, &piece->batch, NULL);
  matrix_drop_unused_strides(&piece->sums, &piece->batch);
  piece->k = 0;
  problem_redirect_sums(product, &piece->sums);
  problem_fold_batch(product);
  return layout.workspace_bytes;
}

Status reduction_room(ReductionRoom *room, const Hardware *hardware, const Problem *band, int64_t limit) {
  choose_panel(room->panel, band, MINIMUM(limit / 2, fold_panel_bytes(hardware)));
  room->parts = fold_parts(hardware, band, room->panel, limit / 4);
  room->tally_bytes = ROUND_UP(tally_bytes(band, room->parts), WORKSPACE_ALIGNMENT);
  Problem product, whole = *band;
  problem_cut(&whole, (int64_t[AXES]){0}, room->panel);
  room->bytes = room->tally_bytes + part_piece(&product, &whole, role_placeholder(ROLES));
  if (room->bytes <= limit) return STATUS_OK;
  return fail(STATUS_MEMORY_ERROR,
              "memory_limit is %" PRId64 " bytes, but the partial results of this reduction take %" PRId64,
              limit, room->tally_bytes);
}

Status gpu_open_tally(Tally *tally, CUstream stream, char *memory, const Problem *band, int64_t parts) {
  *tally = tally_open(memory, band, parts);
  const size_t words = (size_t)tally_bytes(band, parts) / sizeof(uint32_t);
  return driver_check(driver.fill_words((CUdeviceptr)memory, 0, words, stream), "clearing partial results");
}

typedef void StepAdder(Plan *plan, const Problem *problem, const Tally *tally);

// These kernels have no stand-ins.
static Status run_step(StepAdder *add_step, const Device *device, CUstream stream, const Problem *problem,
                       const Tally *tally) {
  Step step;
  add_step(&(Plan){.hardware = &device->hardware, .steps = &step, .defines = true}, problem, tally);
  bool loaded = false;
  CUfunction function = NULL;
  TRY(steps_load(&function, &loaded, device, &step, 1, COMPILE_NOW));
  return steps_launch(device, stream, &step, &function, 1);
}

Status gpu_fold(const Device *device, CUstream stream, const Problem *piece, const Tally *tally) {
  return run_step(add_fold_step, device, stream, piece, tally);
}

static PlanOptions panel_options(const PlanOptions *options, const ReductionRoom *room) {
  PlanOptions own = *options;
  if (own.workspace_limit < INT64_MAX) own.workspace_limit -= room->bytes;
  return own;
}

static Status fold_panels(const Device *device, CUstream stream, const Problem *band, const Tally *tally,
                          const ReductionRoom *room, const PlanOptions *options, const Allocator *allocator) {
  const PlanOptions own = panel_options(options, room);
  for (int64_t i = 0, count = problem_piece_count(band, room->panel); i < count; i++) {
    Problem piece, product;
    int64_t origin[AXES];
    problem_piece(&piece, origin, band, room->panel, i);
    if (part_piece(&product, &piece, room->memory + room->tally_bytes))
      TRY((i == 0 ? gpu_multiply : gpu_multiply_panel)(device, stream, &product, &own, allocator));
    const Tally share = tally_of_piece(tally, band->epilogue.reduction, origin);
    TRY(gpu_fold(device, stream, &piece, &share));
  }
  return STATUS_OK;
}

Status gpu_reduce(const Device *device, CUstream stream, const Problem *band, const ReductionRoom *room,
                  const PlanOptions *options, const Allocator *allocator) {
  Tally tally;
  TRY(gpu_open_tally(&tally, stream, room->memory, band, room->parts));
  if (band->epilogue.reduction->length)
    TRY(fold_panels(device, stream, band, &tally, room, options, allocator));
  return run_step(add_conclude_step, device, stream, band, &tally);
}

Status gpu_explain_reduction(Explanation *explanation, const Hardware *hardware, const Problem *band,
                             const PlanOptions *options) {
  ReductionRoom room;
  TRY(reduction_room(&room, hardware, band, options->workspace_limit));
  Problem piece, product;
  int64_t origin[AXES];
  problem_piece(&piece, origin, band, room.panel, 0);
  const PlanOptions own = panel_options(options, &room);
  if (part_piece(&product, &piece, role_placeholder(ROLES)))
    TRY(gpu_explain(explanation, hardware, &product, &own));
  explanation->seconds *= (double)problem_piece_count(band, room.panel);
  explanation->workspace_bytes += room.bytes;

  Step *steps = aligned_alloc(_Alignof(Step), (explanation->step_count + 2) * sizeof(Step));
  if (!steps) return fail(STATUS_MEMORY_ERROR, "out of host memory while planning");
  for (int i = 0; i < explanation->step_count; i++) steps[i] = explanation->steps[i];
  free(explanation->steps);
  Plan plan = {.hardware = hardware, .steps = steps, .defines = true, .step_count = explanation->step_count};
  const Tally tally = tally_open(role_placeholder(ROLES), band, room.parts);
  add_fold_step(&plan, &piece, &tally);
  add_conclude_step(&plan, band, &tally);
  explanation->steps = steps, explanation->step_count = plan.step_count;
  return STATUS_OK;
}
