// float64 and complex128 by the Chinese remainder theorem.
//
// Lines are scaled and rounded to whole numbers, whose products are taken exactly, modulo several small
// numbers. kernels/emulation/verdict.cu decides on the GPU whether that rounding is harmless; if not, the
// native method runs instead.
#include "core/operations.h"
#include "cuda/plan/epilogue_part.h"
#include "cuda/plan/forms.h"
#include "cuda/plan/run_steps.h"
#include "cuda/plan/schemes/moduli.h"
#include "cuda/plan/schemes/residue_guard.h"

enum {
  LEAST_DEPTH = 256,     // Under this, the guard's bound would not fit the classical one.
  REBUILD_BLOCKS = 8,    // For each multiprocessor. More would be slower to start, and to skip.
  MOST_DEPTH = 1 << 16,  // Of a panel: it keeps sums within the range of OPERATION_RESIDUE.
};

// As estimated. Blocks that only find their step skipped make it about 9% in fact.
static const double MOST_WASTE = 0.045;

// The multiplies' epilogue. Past the first panel of the depth, it also adds the residue so far.
enum { INVERSE, MODULUS, SO_FAR };
#define INTEGER(operation, ...)                      \
  {                                                  \
    OPERATION_##operation, TYPE_INT64, TYPE_INT64, { \
      __VA_ARGS__                                    \
    }                                                \
  }
#define REDUCE \
  INTEGER(SUM, 0), INTEGER(ARGUMENT, INVERSE), INTEGER(ARGUMENT, MODULUS), INTEGER(RESIDUE, 0, 1, 2)
static const Program reduction = {.length = 4, .instructions = {REDUCE}};
static const Program accumulation = {.length = 9,
                                     .instructions = {REDUCE,
                                                      INTEGER(ARGUMENT, SO_FAR),
                                                      INTEGER(ADD, 3, 4),
                                                      INTEGER(SUBTRACT, 5, 2),
                                                      {OPERATION_LESS, TYPE_BOOL, TYPE_INT64, {5, 2}},
                                                      INTEGER(WHERE, 7, 5, 6)}};

// The planes are one more batch axis.
typedef struct {
  Batch batch;
  int axis;
  MatrixView a, b, sums;
  ResidueDivisor *reducers;
  // Conjugating exchanges a modulus's two planes. So in a @ a.conj().T, the first of a's meets the second,
  // and the other product is that one's transpose.
  bool hermitian;
} ResiduePlanes;

static bool serves(const Problem *problem) {
  return TYPE_IS_DOUBLE(problem->sum_type) && problem->precision != PRECISION_NATIVE &&
         problem->k >= LEAST_DEPTH && problem->batch.sizes[BATCH_RANK - 1] == 1;
}

static MatrixView reserve_residues(Plan *plan, const ResiduePlanes *layout, MatrixView lines) {
  lines.batch_strides[layout->axis] = 1;  // Not broadcast.
  return plan_reserve_matrices(plan, TYPE_INT8, lines.rows, lines.columns, &layout->batch, &lines);
}

// Only then can both operands share their residues.
static bool is_whole_gram(const Problem *problem, const Candidate *candidate) {
  return (problem_is_gram(problem) || problem_is_hermitian(problem)) &&
         candidate->panel[AXIS_M] == problem->m && candidate->panel[AXIS_N] == problem->n;
}

static ResiduePlanes reserve(Plan *plan, const Problem *panel, bool is_gram, ResidueDivisor *reducers) {
  ResiduePlanes layout = {.batch = panel->batch,
                          .axis = BATCH_RANK - 1,
                          .reducers = reducers,
                          .hermitian = is_gram && problem_is_hermitian(panel)};
  while (layout.axis > 0 && layout.batch.sizes[layout.axis - 1] == 1) layout.axis--;
  layout.batch.sizes[layout.axis] = RESIDUE_PLANES(panel->sum_type);
  layout.a = reserve_residues(plan, &layout, panel->a);
  layout.b = is_gram ? layout.a : reserve_residues(plan, &layout, matrix_transpose(&panel->b));
  layout.sums = plan_reserve_matrices(plan, TYPE_UINT8, panel->m, panel->n, &layout.batch, NULL);
  return layout;
}

// The planes that are multiplied: all, or the first or second of each pair.
static MatrixView multiplied_planes(const ResiduePlanes *layout, MatrixView planes, bool second) {
  if (!layout->hermitian) return planes;
  planes.data += second * planes.batch_strides[layout->axis];
  planes.batch_strides[layout->axis] *= 2;
  return planes;
}

static MatrixView plane_numbers(const ResiduePlanes *layout, const Problem *panel, uint32_t *first) {
  MatrixView view = {.data = (char *)first, .rows = panel->m, .columns = panel->n, .type = TYPE_UINT32};
  view.batch_strides[layout->axis] = sizeof(ResidueDivisor);
  return multiplied_planes(layout, view, false);
}

static Problem residue_product(const ResiduePlanes *layout, const Problem *panel, bool accumulates) {
  const MatrixView a = multiplied_planes(layout, matrix_subview(&layout->a, 0, 0, panel->m, panel->k), false),
                   b = multiplied_planes(layout, matrix_subview(&layout->b, 0, 0, panel->n, panel->k), true),
                   sums = multiplied_planes(layout, layout->sums, false);
  Batch batch = panel->batch;
  batch.sizes[layout->axis] = layout->batch.sizes[layout->axis] >> layout->hermitian;
  Problem product = product_of_planes(&a, &b, &sums, &batch);
  Epilogue *epilogue = &product.epilogue;
  epilogue->program = accumulates ? &accumulation : &reduction;
  epilogue->argument_count = 2 + accumulates;
  product.arguments[INVERSE] = plane_numbers(layout, panel, &layout->reducers->inverse);
  product.arguments[MODULUS] = plane_numbers(layout, panel, &layout->reducers->modulus);
  product.arguments[SO_FAR] = product.out;
  return product;
}

static Problem typical_product(Plan *plan, const Problem *problem, const Candidate *candidate) {
  const Problem panel = panel_first(problem, candidate).problem;
  ResidueDivisor *reducers = (ResidueDivisor *)plan_reserve(plan, MOST_PLANES * sizeof(ResidueDivisor));
  const ResiduePlanes layout = reserve(plan, &panel, is_whole_gram(problem, candidate), reducers);
  return residue_product(&layout, &panel, panel.k < problem->k);
}

// Moves on to a panel's lines and depth.
static void operand_cut(SurveyedOperand *operand, const Panel *panel, int axis) {
  BatchCoordinate first;
  memcpy(first.along, panel->origin + AXIS_BATCH, sizeof first.along);
  operand->shifts = matrix_select(&operand->shifts, first);
  operand->shifts.data += panel->origin[axis] * operand->shifts.column_stride;
  if (operand->balance.forecast) operand->balance.exponents += panel->origin[AXIS_K];
}

static void add_residues_step(Plan *plan, const Problem *panel, const ResiduePlanes *layout,
                              const MatrixView *to, const MatrixView *from, const SurveyedOperand *operand) {
  const int planes = RESIDUE_PLANES(panel->sum_type);
  const double instructions =
      (planes + 6) * (float64_instructions(plan->hardware) + (TYPE_IS_COMPLEX(panel->sum_type) ? 7 : 2));
  Step *step = add_cut_step(plan, "residues", to, from, &panel->batch, planes,
                            to->batch_strides[layout->axis], instructions);
  if (!step) return;
  ResiduesParameters *parameters = STEP_PARAMETERS(step, ResiduesParameters);
  parameters->operand = *operand;
  memcpy(parameters->moduli, moduli_for(panel->sum_type)->moduli, sizeof parameters->moduli);
  step_define(step, "SUM_TYPE", panel->sum_type);
}

static void add_rebuild_step(Plan *plan, const Problem *panel, const ResiduePlanes *layout,
                             const Findings *findings) {
  const int planes = RESIDUE_PLANES(panel->sum_type), parts = TYPE_IS_COMPLEX(panel->sum_type) ? 2 : 1;
  const int64_t row_runs = DIVIDE_UP(panel->n, REBUILD_RUN);
  const double runs = (double)batch_count(&panel->batch) * (double)panel->m * (double)row_runs;
  const double instructions =
      parts * (planes * LIMBS + 40 + 8 * float64_instructions(plan->hardware)) + epilogue_instructions(panel);
  const double bytes = (runs * REBUILD_RUN * planes + epilogue_bytes(panel)) * costs.plane_factor;
  Step *step = plan_add_step(plan, "rebuild",
                             run_seconds(plan->hardware, runs, 2, REBUILD_RUN * instructions / 4, bytes));
  if (!step) return;
  RebuildParameters *parameters = STEP_PARAMETERS(step, RebuildParameters);
  parameters->condition = plan->condition;
  parameters->grid = run_grid(step, &panel->batch, panel->m, row_runs, 1, 0);
  run_limit_blocks(step, plan->hardware, REBUILD_BLOCKS);
  parameters->sums = layout->sums, parameters->plane_stride = layout->sums.batch_strides[layout->axis];
  parameters->a_shifts = findings->a.shifts, parameters->b_shifts = findings->b.shifts;
  parameters->remainders = moduli_for(panel->sum_type)->remainders;
  step_define(step, "SUM_TYPE", panel->sum_type);
  epilogue_attach(step, &parameters->epilogue, panel, false);
}

static bool add_panel(Plan *plan, const ResiduePlanes *layout, Findings findings, const Panel *panel,
                      const Problem *whole, const Candidate *candidate) {
  const Problem *problem = &panel->problem;
  const MatrixView b = matrix_transpose(&problem->b);
  operand_cut(&findings.a, panel, AXIS_M), operand_cut(&findings.b, panel, AXIS_N);
  if (panel->new_b && layout->b.data != layout->a.data)
    add_residues_step(plan, problem, layout, &layout->b, &b, &findings.b);
  if (panel->new_a) add_residues_step(plan, problem, layout, &layout->a, &problem->a, &findings.a);
  const Problem product = residue_product(layout, problem, panel->origin[AXIS_K] > 0);
  const int64_t used = plan->workspace_used;
  if (!method_add_steps(plan, &product, &candidate->method, NULL)) return false;
  plan->workspace_used = used;
  if (panel->origin[AXIS_K] + problem->k < whole->k) return true;
  if (layout->hermitian) {
    const MatrixView images = multiplied_planes(layout, layout->sums, true),
                     made = matrix_transpose(&product.out);
    add_pack_step(plan, &images, &made, &product.batch);
  }
  add_rebuild_step(plan, problem, layout, &findings);
  return true;
}

// It is expected not to run, and costs only its launches. When it does, the guard's time was wasted: where
// that would be a large part of it, this method is made to look no better than the native one.
static bool add_native_steps(Plan *plan, const Problem *problem, const Candidate *candidate,
                             double guard_seconds) {
  const double seconds = plan->seconds;
  const int steps = plan->step_count;
  const bool added = method_add_steps(plan, problem, &candidate->fallback, NULL);
  const double native_seconds = plan->seconds - seconds,
               wasted = guard_seconds + steps * costs.launch_seconds;
  plan->seconds = seconds + (plan->step_count - steps) * costs.launch_seconds;
  if (wasted > MOST_WASTE * native_seconds) plan->seconds = MAXIMUM(plan->seconds, native_seconds + wasted);
  return added;
}

static bool add_steps(Plan *plan, const Problem *problem, const Candidate *candidate) {
  Panel panel = panel_first(problem, candidate);
  // The guard has the planes' room before they need it.
  Plan planes = plan_for_weighing(plan->hardware);
  (void)typical_product(&planes, problem, candidate);
  Findings findings;
  if (!add_guard_steps(&findings, plan, problem, &candidate->method, planes.workspace_bytes)) return false;
  const ResiduePlanes layout =
      reserve(plan, &panel.problem, is_whole_gram(problem, candidate), findings.reducers);
  plan->condition = (Condition){&findings.verdict->admitted, true};
  do {
    if (!add_panel(plan, &layout, findings, &panel, problem, candidate)) return false;
  } while (panel_next(&panel, problem, candidate));
  plan->condition.value = false;
  const bool added = add_native_steps(plan, problem, candidate, findings.seconds);
  plan->condition = (Condition){0};
  return added;
}

const Scheme residue_scheme = {.name = "residues",
                               .most_panels = 48,
                               .most_depth = MOST_DEPTH,
                               .guarded = true,
                               .serves = serves,
                               .typical_product = typical_product,
                               .add_steps = add_steps};
