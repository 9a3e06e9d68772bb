// The guard of the residue method: one block reads the surveys, and admits the whole product or none of it.
//
// The method's one error is to round scaled lines to whole numbers. Take a row x and a column y of depth K,
// scaled, so that their norms exceed 2.95 / eps. Let m be the mean of a line's magnitudes, and s its spread:
// m = norm / sqrt(K (1 + s^2)). Rounding moves their product by at most K (mx + my) / 2, while by Cauchy and
// Schwarz on the deviations from the means, |x| . |y| >= K mx my (1 - sx sy). So
//
//   error / (eps |x| . |y|) <= sqrt(K) (sqrt(1 + sx^2) + sqrt(1 + sy^2)) / (5.9 (1 - sx sy)).
//
// Within the limits below that is under 8.1 sqrt(K), or sqrt(2) times as much for complex lines: about half
// of the classical bound at the least depth, 256. Normal data has a spread of 0.76, which gives sqrt(K) even
// if every rounding went the same way.
//
// Exact products stay exact. A short line is unfit, and so refused. Whole
// numbers are rounded only in a line that is scaled down. As |x| . |y| > 2^101, its product with a whole line
// could fit the significand only if that were scaled up by 2^47: such a line is brief, and the pair is
// refused.
#include "kernels/emulation/line_survey.h"
#include "kernels/instructions/thread.h"

#define LEAST_SPREAD 0.25f  // A smaller one counts as this, which bounds the other operand's.
#define MOST_SPREADS 0.9f   // The product of the two operands' largest.

typedef struct {
  float spread;
  bool scaled_down, brief;
} Worst;

// Of all an operand's lines. `warps` has a word for each warp.
INLINE Worst worst_of(const LineSurvey *surveys, int64_t count, uint32_t *warps) {
  uint32_t spread = float_bits(LEAST_SPREAD);  // Positive floats are in the order of their bits.
  bool scaled_down = false, brief = false;
  for (int64_t i = thread_index(); i < count; i += VERDICT_THREADS) {
    const LineSurvey survey = surveys[i];
    spread = MAXIMUM(spread, float_bits(survey.spread));
    scaled_down |= survey.shift < 0, brief |= survey.brief != 0;
  }
  UNROLL (round, 5) {
    const uint32_t other = warp_exchange(spread, 1 << round);
    spread = MAXIMUM(spread, other);
  }
  if (thread_index() % 32 == 0) warps[thread_index() / 32] = spread;
  scaled_down = block_any(scaled_down), brief = block_any(brief);
  UNROLL (warp, VERDICT_THREADS / 32) spread = MAXIMUM(spread, warps[warp]);
  const Worst worst = {float_from_bits(spread), scaled_down, brief};
  return worst;
}

KERNEL(VERDICT_THREADS, 1) cgemm_verdict(PARAMETERS VerdictParameters parameters) {
  follow_previous_kernel();
  uint32_t *warps = (uint32_t *)shared_memory();
  const Worst a = worst_of(parameters.surveys[0], parameters.counts[0], warps);
  const Worst b = worst_of(parameters.surveys[1], parameters.counts[1], warps + VERDICT_THREADS / 32);
  const bool bounded = a.spread * b.spread <= MOST_SPREADS;
  const bool exact = !(a.scaled_down && b.brief) && !(b.scaled_down && a.brief);
  if (thread_index() == 0) *parameters.admitted = bounded && exact;
  if (thread_index() < MOST_PLANES)
    parameters.reducers[thread_index()] = parameters.reducer_values[thread_index()];
}
