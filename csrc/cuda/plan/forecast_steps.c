#include "cuda/plan/forecast_steps.h"

#include "cuda/plan/cost/costs.h"

// On the GPU's ordinary multiply-adds. From here on, a forecast takes about a hundredth of a fast method's
// time.
static const double LEAST_SECONDS = 1.2e-3;

static bool forecast_pays(const Hardware *hardware, const Problem *problem) {
  const double cycles = (double)problem->m * (double)problem->n * (double)problem->k /
                        peak_rate(hardware, ARITHMETIC_SCALAR, problem->sum_type, false) /
                        hardware->multiprocessors;
  return batch_count(&problem->batch) == 1 && !problem->cut.axis &&
         cycles_to_seconds(hardware, cycles) >= LEAST_SECONDS;
}

Balance add_forecast_steps(Plan *plan, const Problem *problem, int quick_terms) {
  const Hardware *hardware = plan->hardware;
  if (plan->reduces || !forecast_pays(hardware, problem)) return (Balance){0};
  const int64_t stretches = DIVIDE_UP(problem->k, SAMPLE_DEPTH), count = MINIMUM(stretches, MOST_SAMPLES);
  Forecast *forecast = (Forecast *)plan_reserve(plan, sizeof(Forecast));
  int8_t *exponents = (int8_t *)plan_reserve(plan, stretches * SAMPLE_DEPTH);
  Samples *samples = (Samples *)plan_reserve(plan, sizeof(Samples));
  const double round_seconds = cycles_to_seconds(hardware, 10 * costs.run_latency);

  Step *step = plan_add_step(plan, "sample", ceil((double)stretches / (double)count) * round_seconds);
  if (step) {
    const MatrixView b = matrix_transpose(&problem->b);
    step->blocks = count, step->threads = SAMPLED_PAIRS, step->shared_bytes = sizeof(SampleMemory);
    *STEP_PARAMETERS(step, SampleParameters) = (SampleParameters){problem->a, b, exponents, samples};
    step_define(step, "SUM_TYPE", problem->sum_type);
    // An operand that is both factors, conjugated or not, gives equal samples, and so is never balanced.
    step_define(step, "A_FORM", FORM_OF(problem->a.type, problem->a.flags & ~ELEMENT_CONJUGATED));
    step_define(step, "B_FORM", FORM_OF(b.type, b.flags & ~ELEMENT_CONJUGATED));
  }
  step = plan_add_step(plan, "forecast", round_seconds);
  if (step) {
    step->blocks = 1, step->threads = FORECAST_THREADS, step->shared_bytes = sizeof(ForecastMemory);
    *STEP_PARAMETERS(step, ForecastParameters) =
        (ForecastParameters){samples, (int)count, problem->k, quick_terms, forecast};
    step_define(step, "SUM_TYPE", TYPE_REAL_PART(problem->sum_type));
  }
  return (Balance){forecast, exponents, 1};
}

Balance balance_opposite(Balance balance) {
  balance.sign = -balance.sign;
  return balance;
}

Condition unless_refused(const Balance *balance) {
  return (Condition){balance->forecast ? &balance->forecast->refused : NULL, false};
}
