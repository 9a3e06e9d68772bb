// The steps that judge a large product by a few of its lines, before a guarded method starts on it.
#pragma once
#include "cuda/plan/plan.h"
#include "kernels/emulation/forecast_parameters.h"

// Gives a's balance. It has no forecast, and no step is added, where the product is too brief to pay for one.
Balance add_forecast_steps(Plan *plan, const Problem *problem, int quick_terms);

// The same for b.
Balance balance_opposite(Balance balance);

// For the steps that a refusal skips.
Condition unless_refused(const Balance *balance);
