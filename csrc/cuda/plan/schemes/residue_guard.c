#include "cuda/plan/schemes/residue_guard.h"

#include "cuda/plan/forecast_steps.h"
#include "cuda/plan/forms.h"
#include "cuda/plan/run_steps.h"
#include "cuda/plan/schemes/moduli.h"

enum {
  LINE_PADDING = 64,  // Surveys and shifts go on to a multiple of this, which leaves no gap between matrices.
  APPEAL_BLOCKS = 12,  // For each multiprocessor. More would make the appeal's steps slow to skip.
};

double float64_instructions(const Hardware *hardware) {
  return 128 / peak_rate(hardware, ARITHMETIC_SCALAR, TYPE_FLOAT64, false);
}

static bool shares_magnitudes(const Problem *problem) {
  return problem_is_gram(problem) || problem_is_hermitian(problem);
}

static SurveyedOperand add_survey_step(Plan *plan, const Problem *problem, const MatrixView *source,
                                       Balance balance) {
  const Hardware *hardware = plan->hardware;
  const Batch own = view_own_batch(source, &problem->batch);
  const int lines = view_is_row_major(source) ? 2 : 8;
  const int64_t padded = ROUND_UP(source->rows, LINE_PADDING), blocks = padded / lines * batch_count(&own);
  SurveyedOperand operand = {.balance = balance};
  operand.surveys =
      plan_reserve_matrices(plan, TYPE_UINT8, 1, padded * (int64_t)sizeof(LineSurvey), &own, NULL);
  operand.shifts = plan_reserve_matrices(plan, TYPE_INT16, 1, padded, &own, NULL);
  const double values = ceil((double)source->columns * lines / SURVEY_THREADS);
  const double instructions =
      6 + (TYPE_IS_COMPLEX(problem->sum_type) ? 14 : 2) * float64_instructions(hardware);
  const double seconds =
      run_seconds(hardware, (double)blocks * SURVEY_THREADS, ceil(values / 16) + 1, values * instructions / 4,
                  view_bytes(source, &own) * costs.plane_factor);
  Step *step = plan_add_step(plan, "survey", seconds);
  if (!step) return operand;
  step->blocks = blocks;
  step->threads = SURVEY_THREADS;
  step->shared_bytes = SURVEY_THREADS * sizeof(SurveyTally);
  *STEP_PARAMETERS(step, SurveyParameters) =
      (SurveyParameters){*source, operand, own, divisor_of(padded / lines)};
  step_define(step, "SUM_TYPE", problem->sum_type);
  step_define_form(step, "FROM_FORM", source);
  step_define(step, "LINES", lines);
  return operand;
}

static SurveyList list_of(const SurveyedOperand *operand, const Batch *batch) {
  return (SurveyList){(LineSurvey *)operand->surveys.data, (int16_t *)operand->shifts.data,
                      (int64_t)view_bytes(&operand->shifts, batch) / (int64_t)sizeof(int16_t)};
}

static void add_verdict_step(Plan *plan, const Problem *problem, const Findings *findings, bool may_appeal) {
  const SurveyList a = list_of(&findings->a, &problem->batch), b = list_of(&findings->b, &problem->batch);
  const double rounds = 2 + (double)(a.count + b.count) / (4 * VERDICT_THREADS);
  Step *step = plan_add_step(plan, "verdict", cycles_to_seconds(plan->hardware, rounds * costs.run_latency));
  if (!step) return;
  step->blocks = 1;
  step->threads = VERDICT_THREADS;
  step->shared_bytes = VERDICT_THREADS / 32 * 4;
  VerdictParameters *parameters = STEP_PARAMETERS(step, VerdictParameters);
  *parameters = (VerdictParameters){.condition = unless_refused(&findings->a.balance),
                                    .a = a,
                                    .b = b,
                                    .may_appeal = may_appeal,
                                    .most_value = MOST_SCALED_VALUE(problem->sum_type),
                                    .verdict = findings->verdict,
                                    .reducers = findings->reducers};
  memcpy(parameters->reducer_values, moduli_for(problem->sum_type)->reducers,
         sizeof parameters->reducer_values);
}

// The product of the operands' magnitudes, in bytes.
static Problem reserve_magnitudes(Plan *plan, const Problem *problem) {
  const Batch *batch = &problem->batch;
  const MatrixView a = plan_reserve_matrices(plan, TYPE_INT8, problem->m, problem->k, batch, &problem->a),
                   b = shares_magnitudes(problem) ? a
                                                  : plan_reserve_matrices(plan, TYPE_INT8, problem->n,
                                                                          problem->k, batch, &problem->b),
                   sums = plan_reserve_matrices(plan, TYPE_INT32, problem->m, problem->n, batch, NULL);
  return product_of_planes(&a, &b, &sums, batch);
}

// The answer decides bits, so it leaves out what only a stand-in needs.
static bool appeal_fits(const Hardware *hardware, const Problem *problem, const Method *method,
                        int64_t room) {
  Plan plan = plan_for_weighing(hardware);
  const Problem product = reserve_magnitudes(&plan, problem);
  const double parts = ceil((double)problem->k / (double)method->part_depth);
  return (double)plan.workspace_bytes + (parts > 1) * parts * view_bytes(&product.out, &problem->batch) <=
         (double)room;
}

static void add_magnitudes_step(Plan *plan, const Problem *problem, const MatrixView *to,
                                const MatrixView *from, const SurveyedOperand *operand) {
  Step *step = add_cut_step(plan, "magnitudes", to, from, &problem->batch, 1, 0, 0);
  if (!step) return;
  run_limit_blocks(step, plan->hardware, APPEAL_BLOCKS);
  STEP_PARAMETERS(step, MagnitudesParameters)->operand = *operand;
  step_define(step, "SUM_TYPE", problem->sum_type);
}

static bool add_appeal_steps(Plan *plan, const Problem *problem, const Findings *findings,
                             const Method *method) {
  const Problem product = reserve_magnitudes(plan, problem);
  const MatrixView b = matrix_transpose(&problem->b), b_bytes = matrix_transpose(&product.b);
  if (!shares_magnitudes(problem)) add_magnitudes_step(plan, problem, &b_bytes, &b, &findings->b);
  add_magnitudes_step(plan, problem, &product.a, &problem->a, &findings->a);
  if (!method_add_steps(plan, &product, method, NULL)) return false;
  Step *step = plan_add_step(plan, "appeal", 0);
  if (!step) return true;
  *STEP_PARAMETERS(step, AppealParameters) =
      (AppealParameters){.condition = plan->condition,
                         .grid = run_grid(step, &problem->batch, DIVIDE_UP(problem->m, APPEAL_ROWS),
                                          DIVIDE_UP(problem->n, APPEAL_RUN), 1, 0),
                         .sums = product.out,
                         .a_surveys = findings->a.surveys,
                         .b_surveys = findings->b.surveys,
                         .most_ratio = (float)problem->k / 4,
                         .admitted = &findings->verdict->admitted};
  run_limit_blocks(step, plan->hardware, APPEAL_BLOCKS);
  return true;
}

bool add_guard_steps(Findings *findings, Plan *plan, const Problem *problem, const Method *method,
                     int64_t room) {
  const MatrixView b = matrix_transpose(&problem->b);
  findings->verdict = (Ruling *)plan_reserve(plan, sizeof(Ruling));
  findings->reducers = (ResidueDivisor *)plan_reserve(plan, MOST_PLANES * sizeof(ResidueDivisor));
  const Balance balance = add_forecast_steps(plan, problem, 0);
  findings->a = add_survey_step(plan, problem, &problem->a, balance);
  findings->b = shares_magnitudes(problem) ? findings->a
                                           : add_survey_step(plan, problem, &b, balance_opposite(balance));
  const bool may_appeal = appeal_fits(plan->hardware, problem, method, room);
  add_verdict_step(plan, problem, findings, may_appeal);
  findings->seconds = plan->seconds;
  if (!may_appeal) return true;

  // The appeal is expected not to run, and costs only its launches.
  const int64_t used = plan->workspace_used;
  const int steps = plan->step_count;
  plan->condition = (Condition){&findings->verdict->appealed, true};
  const bool added = add_appeal_steps(plan, problem, findings, method);
  plan->condition = (Condition){0};
  plan->workspace_used = used;
  plan->seconds = findings->seconds + (plan->step_count - steps) * costs.launch_seconds;
  return added;
}
