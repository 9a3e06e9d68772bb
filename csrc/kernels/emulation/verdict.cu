// The guard of the residue method: one block reads the surveys, and admits the whole product, refuses it, or
// admits it subject to appeal.cu.
//
// The method's one error is to round scaled lines to whole numbers. Take a row x and a column y of depth K,
// scaled, so that their norms exceed 2.95 / eps. With mx and my the means of their magnitudes, rounding moves
// their product by at most K (mx + my) / 2, or sqrt(2) times as much for complex lines. That must be small
// beside eps |x| . |y|, which balancing does not change, and which has two lower bounds.
//
// The first costs nothing. With s a line's spread, m = norm / sqrt(K (1 + s^2)), and by Cauchy and Schwarz on
// the deviations from the means, |x| . |y| >= K mx my (1 - sx sy). So
//
//   error / (eps |x| . |y|) <= sqrt(K) (sqrt(1 + sx^2) + sqrt(1 + sy^2)) / (5.9 (1 - sx sy)).
//
// Within the limits below that is under 8.1 sqrt(K): about half of the classical bound at the least depth,
// 256. Normal data has a spread of 0.76, which gives sqrt(K) even if every rounding went the same way.
//
// The second is an 8-bit product of the magnitudes, by which the appeal holds each sum to K / 4.
//
// Exact products stay exact. A short line is unfit, and so refused. Whole numbers are rounded only in a line
// that is scaled down, or balanced. Either test leaves |x| . |y| > 2^85, so the product of the first kind
// with a whole line could fit the significand only if that were scaled up by 2^33, of which 2^13 can be added
// here. Such pairs are refused.
#include "kernels/emulation/line_survey.h"
#include "kernels/step.h"

#define LEAST_SPREAD 0.25f  // A smaller one counts as this, which bounds the other operand's.
#define MOST_SPREADS 0.9f   // The product of the two operands' largest.

enum { MOST_WIDENING = 13 };

typedef struct {
  float spread, largest;
  bool whole_down, whole_up;
} Worst;

static_assert(VERDICT_THREADS == 32 * 32, "one warp joins the warps");

// Positive floats are in the order of their bits.
INLINE float block_largest(float value) {
  uint32_t *warps = (uint32_t *)shared_memory(), bits = float_bits(value);
  block_synchronize();
  bits = warp_largest(bits);
  if (thread_index() % 32 == 0) warps[thread_index() / 32] = bits;
  block_synchronize();
  return float_from_bits(warp_largest(warps[thread_index() % 32]));
}

// Of all an operand's lines.
INLINE Worst worst_of(const SurveyList *list) {
  Worst worst = {LEAST_SPREAD, 0, false, false};
  UNROLL_BY_4
  for (int64_t i = thread_index(); i < list->count; i += VERDICT_THREADS) {
    const LineSurvey survey = list->surveys[i];
    worst.spread = fmaxf(worst.spread, survey.spread), worst.largest = fmaxf(worst.largest, survey.largest);
    worst.whole_down |= survey.whole_down, worst.whole_up |= survey.whole_up;
  }
  worst.spread = block_largest(worst.spread), worst.largest = block_largest(worst.largest);
  worst.whole_down = block_any(worst.whole_down), worst.whole_up = block_any(worst.whole_up);
  return worst;
}

// A product is also at most one line's magnitudes times the other's largest. For a line with a few peaks that
// leaves room for more bits, which its small values need.
INLINE void widen(const SurveyList *list, float others_largest, float most_value) {
  ROLLED
  for (int64_t i = thread_index(); i < list->count; i += VERDICT_THREADS) {
    LineSurvey survey = list->surveys[i];
    const float room =
        fminf((float)MOST_PRODUCT / (survey.magnitudes * others_largest), most_value / survey.largest);
    if (survey.magnitudes == 0 || room < 2) continue;
    const int bits = MINIMUM((int)(float_bits(room) >> 23) - 127, MOST_WIDENING);
    survey.magnitudes *= float_power_of_two(bits), survey.unit = (int16_t)(survey.unit + bits);
    list->surveys[i] = survey, list->shifts[i] = (int16_t)(list->shifts[i] + bits);
  }
}

KERNEL(VERDICT_THREADS, 1) cgemm_verdict(PARAMETERS VerdictParameters parameters) {
  Ruling verdict = {false, false};
  if (step_begin(&parameters.condition)) {
    const Worst a = worst_of(&parameters.a), b = worst_of(&parameters.b);
    const bool fit = a.spread + b.spread < float_from_bits(FLOAT_INFINITY);
    const bool exact = !(a.whole_down && b.whole_up) && !(b.whole_down && a.whole_up);
    const bool bounded = a.spread * b.spread <= MOST_SPREADS;
    verdict.appealed = fit && exact && !bounded && parameters.may_appeal;
    verdict.admitted = (bounded && exact) || verdict.appealed;
    if (verdict.appealed && parameters.a.surveys != parameters.b.surveys)
      widen(a.spread > b.spread ? &parameters.a : &parameters.b, a.spread > b.spread ? b.largest : a.largest,
            parameters.most_value);
  }
  if (thread_index() == 0) *parameters.verdict = verdict;
  if (thread_index() < MOST_PLANES)
    parameters.reducers[thread_index()] = parameters.reducer_values[thread_index()];
}
