// The forecast: one block joins the samples, and says whether to balance the operands, and whether the guard
// would refuse so much that the native kernel should start at once. It decides only the speed: whatever it
// lets through still meets the guard.
//
// Macro: SUM_TYPE.
#include "kernels/emulation/balance.h"
#include "kernels/emulation/split_parameters.h"
#include "kernels/run.h"

enum {
  WORD_BINADE = 1 << 20,  // What doubling adds to a magnitude's word.
  LEAST_GAIN = 2,         // Bits by which balancing must lower the product of two lines' largest values.
  CERTAIN = 16,           // The weight of a sum that the guard would doubt. One that comes near weighs 1.
};

INLINE int warp_total(int value) {
  UNROLL (round, 5) value += (int)warp_exchange(value, 1 << round);
  return value;
}

// The whole warp calls it.
INLINE JoinedLine line_join(const ForecastParameters *parameters, int version, int index) {
  SampledLine line = {0, 0, 0, 0, 0};
  uint32_t smallest[MOST_SAMPLES / 32];
  UNROLL (i, MOST_SAMPLES / 32) {
    const int sample = 32 * i + thread_index() % 32;
    SampledLine part = {0, 0, ~0u, 0, 0};
    if (sample < parameters->count) part = parameters->samples->lines[version][index][sample];
    line.magnitudes += part.magnitudes, line.largest = MAXIMUM(line.largest, part.largest);
    line.nonzero += MINIMUM(part.nonzero, SHORT_LINE + 1), line.fractions |= part.fractions;
    smallest[i] = part.smallest;
  }
  line.magnitudes = lanes_sum(scalar_double(line.magnitudes, 0), TYPE_FLOAT64, 32).real64;
  line.largest = warp_largest(line.largest);
  line.nonzero = warp_total((int)line.nonzero), line.fractions = warp_ballot(line.fractions);
  // The more samples hold a tiny value, the more of them each is likely to hold.
  int holding = 0;
  UNROLL (i, MOST_SAMPLES / 32)
    holding += count_ones(warp_ballot((int64_t)smallest[i] + TINY_BINADES * WORD_BINADE < line.largest));
  const JoinedLine joined = {
      line, fminf((float)(holding * parameters->count) / (float)(parameters->count - holding),
                  (float)parameters->depth)};
  return joined;
}

INLINE int largest_exponent(const SampledLine *line) {
  return (int)(line->largest / WORD_BINADE) - 1023;
}

// The rules of source/split.h.
INLINE int split_doubt(const ForecastParameters *parameters, const JoinedLine *row, const JoinedLine *column,
                       double sum) {
  const int first = largest_exponent(&row->line), second = largest_exponent(&column->line);
  const int terms = (int)MINIMUM(row->line.nonzero, column->line.nonzero);
  const int scale = first + second - 2 * SCALED_EXPONENT;
  if (MINIMUM(first, second) < SCALED_EXPONENT - LARGEST_SHIFT || scale < -149 || scale > 127) return CERTAIN;
  if (terms <= SHORT_LINE) return terms > parameters->quick_terms ? CERTAIN : 0;
  if (!row->line.fractions && !column->line.fractions && MAXIMUM(first, second) >= 11 && fabs(sum) <= 0x1p25)
    return CERTAIN;
  const float threshold = tiny_threshold(row->tiny + column->tiny, parameters->depth),
              scaled = (float)(fabs(sum) * double_power_of_two(-scale));
  return scaled < threshold ? CERTAIN : scaled < CERTAIN * threshold;
}

// Where so few lines have one with most of its magnitudes in one value, some other is likely to be unfit.
INLINE bool is_peaked(const SampledLine *line) {
  return double_from_bits((uint64_t)line->largest << 32) > line->magnitudes * 2 / 3;
}

// Residues need each line's large values to meet the other's about as often as chance would have it. One sum
// in doubt refuses all.
INLINE int residues_doubt(const ForecastParameters *parameters, const SampledLine *row,
                          const SampledLine *column, double magnitudes) {
  const bool fit = MINIMUM(row->nonzero, column->nonzero) > SHORT_LINE && !is_peaked(row) &&
                   !is_peaked(column) &&
                   8 * magnitudes * (double)parameters->depth > row->magnitudes * column->magnitudes;
  return fit ? 0 : 2 * CERTAIN;
}

KERNEL(FORECAST_THREADS, 1) cgemm_forecast(PARAMETERS ForecastParameters parameters) {
  enum { SHARERS = FORECAST_THREADS / SAMPLED_PAIRS };
  ForecastMemory *memory = (ForecastMemory *)shared_memory();
  const int thread = thread_index(), warp = thread / 32, lane = thread % 32;
  follow_previous_kernel();
  double sum = 0;
  UNROLL (i, MOST_SAMPLES / SHARERS) {
    const int sample = i * SHARERS + thread / SAMPLED_PAIRS;
    sum += sample < parameters.count ? parameters.samples->sums[sample][thread % SAMPLED_PAIRS] : 0;
  }
  memory->sums[thread] = sum;
  ROLLED
  for (int version = 0; version < 2; version++) {
    const JoinedLine line = line_join(&parameters, version, warp);
    if (lane == 0) memory->lines[version][warp] = line;
  }
  block_synchronize();

  const int gain =
      (int)(memory->lines[0][lane].line.largest >> 12) - (int)(memory->lines[1][lane].line.largest >> 12);
  const bool balanced = warp_total(gain) >= LEAST_GAIN * SAMPLED_LINES * (WORD_BINADE >> 12);
  if (thread < SAMPLED_PAIRS) {
    const JoinedLine *row = &memory->lines[balanced][thread / SAMPLED_LINES],
                     *column = &memory->lines[balanced][SAMPLED_LINES + thread % SAMPLED_LINES];
    UNROLL (i, SHARERS - 1) sum += memory->sums[thread + (i + 1) * SAMPLED_PAIRS];
    const int doubt = TYPE_IS_DOUBLE(SUM_TYPE) ? residues_doubt(&parameters, &row->line, &column->line, sum)
                                               : split_doubt(&parameters, row, column, sum);
    const int doubts = warp_total(row->line.nonzero && column->line.nonzero ? doubt : 0);
    if (lane == 0) memory->doubts[warp] = doubts;
  }
  block_synchronize();
  if (thread > 0) return;
  int doubts = 0;
  UNROLL (i, SAMPLED_PAIRS / 32) doubts += memory->doubts[i];
  const Forecast forecast = {doubts >= 2 * CERTAIN, balanced};
  *parameters.forecast = forecast;
}
