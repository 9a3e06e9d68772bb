// Groups whose sizes are on the GPU: the step that reads those, and the two schedules. Nothing here depends
// on the sizes, so the host does not wait, and a graph follows new ones.
#include "core/groups.h"

#include "cuda/plan/arithmetic.h"
#include "cuda/plan/forms.h"
#include "cuda/plan/parts/parts.h"
#include "kernels/emulation/split_parameters.h"
#include "kernels/groups/starts_parameters.h"

static int64_t cut_extent(const Problem *problem) {
  return problem->extents[cut_axis(problem->cut.axis)];
}

// The lines of a unit that lie across the groups, and those that lie along them.
static int unit_lines(const Multiply *multiply, bool of_rows) {
  const Tile *tile = multiply->tile;
  return of_rows ? tile->rows * tile_blocks_down(tile)
                 : tile->columns * tile_blocks_across(tile) / multiply->column_spread;
}

static void describe_clearing(StartsParameters *parameters, const Problem *problem) {
  MatrixView *lines = &parameters->lines;
  *lines = problem->cut.axis == CUT_ROWS ? problem->out : matrix_transpose(&problem->out);
  const int bytes = parameters->element_bytes = TYPE_BYTES(lines->type);
  if (view_form(lines) & FORM_VECTORS && lines->columns * bytes % 16 == 0)
    lines->columns = lines->columns * bytes / 16, lines->column_stride = 16, parameters->element_bytes = 0;
  parameters->line_runs = divisor_of(lines->columns);
}

void groups_add_starts_step(Plan *plan, const Problem *problem, const Multiply *multiply) {
  enum { BLOCK_RUNS = 32 * STARTS_THREADS };  // That are worth another block, should all need clearing.
  const Grouping *cut = &problem->cut;
  GroupCuts *cuts = &plan->cuts;
  *cuts = (GroupCuts){.count = problem->batch.sizes[0]};
  cuts->starts = (int64_t *)plan_reserve(plan, (cuts->count + 2) * (int64_t)sizeof(int64_t));
  cuts->claimed = (int *)plan_reserve(plan, sizeof(int));
  if (multiply && CUTS_LINES(cut->axis)) {
    cuts->strip_lines = unit_lines(multiply, cut->axis == CUT_ROWS);
    cuts->strips = (GroupStrip *)plan_reserve(
        plan, (cut_extent(problem) / cuts->strip_lines + cuts->count) * (int64_t)sizeof(GroupStrip));
  }
  Step *step = plan_add_step(plan, "starts", 0);
  if (!step) return;
  step->blocks = 1, step->threads = STARTS_THREADS,
  step->shared_bytes = STARTS_THREADS / 32 * sizeof(int64_t);
  if (!cut->groups) return;  // An outline has no parameters.
  const TensorView *sizes = cut->groups->sizes;
  StartsParameters *parameters = STEP_PARAMETERS(step, StartsParameters);
  *parameters = (StartsParameters){.sizes = {sizes->data, 1, sizes->sizes[0], 0, sizes->strides[0],
                                             .type = sizes->type, .flags = tensor_flags(sizes)},
                                   .length = cut->groups->length,
                                   .first_group = cut->first_group,
                                   .first = cut->first,
                                   .extent = cut_extent(problem),
                                   .cuts = *cuts};
  if (cuts->strips) parameters->band_height = multiply_band_rows(plan->hardware, multiply, 1);
  if (CUTS_LINES(cut->axis) && cut->first_group + cuts->count == sizes->sizes[0])
    describe_clearing(parameters, problem);
  const int64_t runs = parameters->lines.rows * parameters->lines.columns;
  step->blocks = MINIMUM(runs / BLOCK_RUNS + 1, plan->hardware->multiprocessors);
}

static bool ragged_offers(const Problem *problem, const Method *method) {
  return CUTS_LINES(problem->cut.axis) && method->tile->layers == 1;
}

// The strips that are expected: each group that is not empty leaves half a strip unused, or most of its only
// one.
static UnitGrid ragged_grid(const Problem *problem, int unit_rows, int unit_columns) {
  const bool of_rows = problem->cut.axis == CUT_ROWS;
  const double present = (double)multiply_read_batch(problem).sizes[0],
               full = (double)cut_extent(problem) / (of_rows ? unit_rows : unit_columns);
  const int64_t strips = (int64_t)ceil(MAXIMUM(present, full + present / 2)),
                across = of_rows ? DIVIDE_UP(problem->n, unit_columns) : DIVIDE_UP(problem->m, unit_rows);
  return (UnitGrid){strips, across, strips * across, of_rows ? unit_rows : unit_columns};
}

static void ragged_attach(ScheduleParameters *schedule, const Multiply *multiply) {
  const int lines = unit_lines(multiply, multiply->problem->cut.axis == CUT_ROWS);
  const int64_t layers = DIVIDE_UP(schedule->cuts.strip_lines, lines);
  schedule->band_rows = divisor_of(layers), schedule->places = divisor_of(schedule->columns);
  schedule->band_places = divisor_of(layers * schedule->columns * multiply->parts);
}

// The copy engine begins a box only on 16 bytes, so the depth must not be the contiguous axis of a stage.
static bool segments_offers(const Problem *problem, const Method *method) {
  if (problem->cut.axis != CUT_DEPTH || method->tile->layers > 1) return false;
  // The split leaves short groups to its fallback, and would not keep a @ a.T symmetric.
  if (method->source == &split_source)
    return problem->k / problem->batch.sizes[0] >= 2 * SPLIT_LEAST_DEPTH &&
           problem->a.data != problem->b.data;
  return method->source == &dense_source &&
         (method->family != &hopper_family || method->arithmetic == ARITHMETIC_HALF);
}

static UnitGrid segments_grid(const Problem *problem, int unit_rows, int unit_columns) {
  return grid_schedule.grid(problem, unit_rows, unit_columns);
}

const Schedule ragged_schedule = {.header = "kernels/schedule/ragged.h",
                                  .suffix = "_ragged",
                                  .sink = &store_sink,
                                  .offers = ragged_offers,
                                  .grid = ragged_grid,
                                  .attach = ragged_attach};
const Schedule segments_schedule = {.header = "kernels/schedule/segments.h",
                                    .suffix = "_segments",
                                    .sink = &store_sink,
                                    .offers = segments_offers,
                                    .grid = segments_grid};
