#include "cuda/plan/run_steps.h"

#include "cuda/plan/cost/costs.h"
#include "cuda/plan/epilogue_part.h"
#include "cuda/plan/forms.h"
#include "cuda/plan/prefetch.h"

enum { GENERAL_WARP_CYCLES = 100 };  // For an element whose type is read at run time. It is not fitted.

RunGrid run_grid(Step *step, const Batch *batch, int64_t rows, int64_t row_runs, int64_t parts,
                 int lane_shift) {
  const RunGrid grid = {.batch = *batch,
                        .runs = batch_count(batch) * parts * rows * row_runs,
                        .row_runs = divisor_of(row_runs),
                        .rows = divisor_of(rows),
                        .parts = divisor_of(parts),
                        .lane_shift = lane_shift};
  step->threads = RUN_THREADS;
  step->blocks = DIVIDE_UP(grid.runs << lane_shift, RUN_THREADS);
  return grid;
}

void run_limit_blocks(Step *step, const Hardware *hardware, int most) {
  step->blocks = MINIMUM(step->blocks, (int64_t)most * hardware->multiprocessors);
}

double run_seconds(const Hardware *hardware, double threads, double rounds, double warp_cycles,
                   double bytes) {
  const double blocks = ceil(threads / RUN_THREADS / hardware->multiprocessors), resident_blocks = 6;
  const double waiting =
      ceil(blocks / resident_blocks) * (rounds * costs.run_latency + warp_cycles * costs.run_lone_factor);
  const double busy =
      blocks * MINIMUM(ceil(threads / 32), RUN_THREADS / 32.0) * (costs.run_thread_cycles + warp_cycles);
  return overlapped(cycles_to_seconds(hardware, overlapped(waiting, busy)), memory_seconds(hardware, bytes));
}

void add_pack_step(Plan *plan, const MatrixView *to, const MatrixView *from, const Batch *batch) {
  const bool flipped = !view_is_row_major(to);
  const MatrixView target = flipped ? matrix_transpose(to) : *to,
                   source = flipped ? matrix_transpose(from) : *from;
  const int run = plan->general ? 1 : MINIMUM(16 / TYPE_BYTES(target.type), 64 / TYPE_BYTES(source.type));
  const bool transposes = !view_is_row_major(&source) && source.columns > 1;
  // Enough rows side by side to read whole sectors.
  const int lane_shift = transposes ? __builtin_ctz(MAXIMUM(32 / TYPE_BYTES(source.type), 8)) : 0;
  const int64_t rows = DIVIDE_UP(target.rows, (int64_t)1 << lane_shift),
                row_runs = DIVIDE_UP(target.columns, run);
  const double threads = (double)batch_count(batch) * (double)(rows << lane_shift) * (double)row_runs;
  const double bytes = (view_bytes(to, batch) + view_bytes(from, batch)) *
                       (transposes ? costs.transposing_factor : costs.pack_factor);
  Step *step =
      plan_add_step(plan, plan->general ? "general_pack" : "pack",
                    run_seconds(plan->hardware, threads, 1, plan->general * GENERAL_WARP_CYCLES, bytes));
  if (!step) return;
  const RunGrid grid = run_grid(step, batch, rows, row_runs, 1, lane_shift);
  *STEP_PARAMETERS(step, PackParameters) =
      (PackParameters){prefetch_of(plan, step, from, batch), plan->condition, grid, target, source};
  if (plan->general) return;
  step_define(step, "TO_FORM", view_form(&target));
  step_define(step, "FROM_FORM", view_form(&source));
  step_define(step, "RUN", run);
}

void add_finish_step(Plan *plan, const Problem *problem, const MatrixView *sums, int64_t parts,
                     int64_t part_stride) {
  enum { RUN = 4, AT_ONCE = 4 };
  const Hardware *hardware = plan->hardware;
  const Batch batch = problem_result_batch(problem);
  const int cuts = CUTS_LINES(problem->cut.axis) ? (int)problem->cut.axis : CUT_NOTHING,
            run = cuts == CUT_COLUMNS ? 1 : RUN;
  const int64_t row_runs = DIVIDE_UP(problem->n, run), runs = batch_count(&batch) * problem->m * row_runs;
  // Few results with many parts: let lanes share the parts, until the GPU is full.
  int lane_shift = 0;
  while (lane_shift < 5 && (int64_t)AT_ONCE << lane_shift < parts &&
         runs << lane_shift < 256 * (int64_t)hardware->multiprocessors)
    lane_shift++;
  const double rounds = MAXIMUM(1, ceil((double)parts / (AT_ONCE << lane_shift)));
  const double bytes =
      epilogue_bytes(problem) + (parts ? view_bytes(sums, &problem->batch) * (double)parts : 0);
  const double cycles = costs.finish_round_cycles * rounds + costs.finish_lane_cycles * lane_shift +
                        epilogue_instructions(problem);
  Step *step = plan_add_step(plan, plan->general ? "general_finish" : "finish",
                             run_seconds(hardware, (double)(runs << lane_shift), rounds,
                                         cycles + plan->general * RUN * GENERAL_WARP_CYCLES, bytes));
  if (!step) return;
  FinishParameters *parameters = STEP_PARAMETERS(step, FinishParameters);
  parameters->condition = plan->condition;
  parameters->grid = run_grid(step, &batch, problem->m, plan->general ? problem->n : row_runs, 1, lane_shift);
  parameters->sums = parts ? *sums : (MatrixView){0};
  parameters->parts = parts, parameters->part_stride = part_stride;
  parameters->cuts = cuts ? plan->cuts : (GroupCuts){0}, parameters->cuts_columns = cuts == CUT_COLUMNS;
  if (plan->general) {
    parameters->sum_type = problem->sum_type, parameters->epilogue_type = problem->epilogue.type;
    parameters->scaled = epilogue_is_scaled(problem), parameters->whole = parts == 1 && problem->k > 0;
    epilogue_attach_general(step, &parameters->epilogue, problem);
    return;
  }
  step_define(step, "RUN", run);
  step_define(step, "CUTS", cuts);
  step_define(step, "SUM_TYPE", problem->sum_type);
  step_define(step, "SUMS_FORM", parts ? view_form(sums) : problem->sum_type);
  epilogue_attach(step, &parameters->epilogue, problem, false);
}
