// Splits float32 operands into float16 halves, and tells the guard what the halves lose.
//
// Each line is scaled by the power of two that brings its largest magnitude into [2^14, 2^15). A scaled x is
// kept as high = half(x) and low = half((x - high) * 2^11). A block takes SPLIT_LINES lines twice: to find
// their scales, then, from the L2, to split them.
//
// Macro: FORECAST, 0 if there is sure to be none.
#include "kernels/emulation/balance.h"
#include "kernels/emulation/split_lines.h"
#include "kernels/schedule/work.h"

// Balancing may underflow, by 2^-150. Within this shift, that is nothing beside what any tiny value may lose.
enum { LARGEST_BALANCED_SHIFT = 100 };

// Combines a value over all the threads that share a line, by maximum or by sum.
INLINE uint32_t line_combine(uint32_t value, bool by_sum) {
  uint32_t *warps = (uint32_t *)shared_memory();
  const int lane = thread_index() % 32;
  UNROLL (round, 2) {
    for (int mask = SPLIT_LINES; mask < 32; mask *= 2) {
      const uint32_t other = warp_exchange(value, mask);
      value = by_sum ? value + other : MAXIMUM(value, other);
    }
    if (round > 0) break;
    if (lane < SPLIT_LINES) warps[thread_index() / 32 * SPLIT_LINES + lane] = value;
    block_synchronize();
    value = 0;
    ROLLED
    for (int i = lane; i < block_threads() / 32 * SPLIT_LINES; i += 32)
      value = by_sum ? value + warps[i] : MAXIMUM(value, warps[i]);
  }
  block_synchronize();
  return value;
}

typedef struct {
  uint32_t tiny, nonzero, fractions;  // Counts of the line's values.
} Census;

INLINE bool is_nonzero(const float *reals, int value) {
  return reals[value * REALS_PER_VALUE] != 0 || reals[(value + 1) * REALS_PER_VALUE - 1] != 0;
}

// Multiplies a run of reals, from `first` on, by their powers of two in the balance.
INLINE void balance_reals(float *reals, const Balance *balance, int64_t first, int64_t end) {
  int exponents[SPLIT_RUN / REALS_PER_VALUE];
  balance_load(exponents, balance, first / REALS_PER_VALUE, end / REALS_PER_VALUE,
               SPLIT_RUN / REALS_PER_VALUE);
  UNROLL (i, SPLIT_RUN) reals[i] *= float_power_of_two(exponents[i / REALS_PER_VALUE]);
}

// Writes the halves of a run that is `balanced`, and counts its values.
INLINE void split_run(char *halves, Census *census, const float *reals, const float *balanced, float scale) {
  const float tiny = float_power_of_two(SCALED_EXPONENT - TINY_BINADES);
  uint32_t high[SPLIT_RUN / 2], low[SPLIT_RUN / 2];
  UNROLL (i, SPLIT_RUN / 2) {
    const float first = balanced[2 * i] * scale, second = balanced[2 * i + 1] * scale;
    high[i] = round_pair(first, second, TYPE_FLOAT16);
    low[i] = round_pair((first - narrow_decode(high[i] & 0xFFFF, TYPE_FLOAT16)) * 0x1p11f,
                        (second - narrow_decode(high[i] >> 16, TYPE_FLOAT16)) * 0x1p11f, TYPE_FLOAT16);
    if (scale == 0) high[i] = low[i] = 0;  // Keeps NaN and Inf out of the sums.
  }
  vector_store(halves, high, 16);
  vector_store(halves + 2 * SPLIT_GROUP, low, 16);
  bool has_small = false;  // Dense data seldom does, and is spared the counting.
  UNROLL (i, SPLIT_RUN) has_small |= fabsf(balanced[i] * scale) < tiny;
  census->nonzero += SPLIT_RUN / REALS_PER_VALUE;
  if (has_small) {
    (void)disguised(0);  // Keeps this a branch.
    UNROLL (i, SPLIT_RUN / REALS_PER_VALUE) census->nonzero -= !is_nonzero(reals, i);
    UNROLL (i, SPLIT_RUN) census->tiny += reals[i] != 0 && fabsf(balanced[i] * scale) < tiny;
  }
  if (census->fractions == 0)
    UNROLL (i, SPLIT_RUN) census->fractions |= rintf(reals[i]) != reals[i];
}

// The rules of the guard that concern one line; source/split.h puts two lines together.
INLINE LineSummary summarize(Census census, float largest, float scale, int64_t depth, bool balanced) {
  // Beside any line that is finite, zeros give exact zeros, and a short line's sums are made natively.
  LineSummary summary = {1, -0x1p100f, 0, 0};
  if (census.nonzero == 0) return summary;
  if (scale == 0 || (CUT == CUT_DEPTH && depth < SPLIT_LEAST_DEPTH * REALS_PER_VALUE)) {
    summary.threshold = float_from_bits(FLOAT_INFINITY);
    return summary;
  }
  summary.scale = 1 / scale;
  if (census.nonzero <= SHORT_LINE) {
    summary.terms = (int)census.nonzero;
    return summary;
  }
  summary.threshold = tiny_threshold((float)census.tiny, depth);
  if (census.fractions == 0) summary.whole = largest > 2048 || balanced ? 2 : 1;
  return summary;
}

// Reads short lines once more, to list the places of their `terms` nonzeros in order. The whole block calls
// it.
INLINE void list_places(int *places, int terms, const MatrixView *source, bool is_b, int64_t line) {
  int *count = (int *)shared_memory() + thread_index() % SPLIT_LINES * (1 + SHORT_LINE), *found = count + 1;
  const int index = thread_index() / SPLIT_LINES, sharers = block_threads() / SPLIT_LINES;
  const int64_t depth = terms ? source->columns * REALS_PER_VALUE : 0;
  if (index == 0) *count = 0;
  block_synchronize();
  ROLLED
  for (int64_t first = index * SPLIT_RUN; first < depth; first += sharers * SPLIT_RUN) {
    float reals[SPLIT_RUN];
    reals_load(reals, source, is_b, line, first, depth, SPLIT_RUN);
    // The remainder is for an operand that another stream writes meanwhile.
    UNROLL (i, SPLIT_RUN / REALS_PER_VALUE)
      if (is_nonzero(reals, i))
        found[shared_increment(count) % SHORT_LINE] = (int)first / REALS_PER_VALUE + i;
  }
  block_synchronize();
  ROLLED
  for (int i = index; i < terms; i += sharers) {
    int rank = 0;
    ROLLED
    for (int other = 0; other < terms; other++) rank += found[other] < found[i];
    places[rank] = found[i];
  }
}

INLINE MatrixView halves_of(const SplitOperand *operand, BatchCoordinate batch) {
  const MatrixView halves = matrix_select(&operand->halves, batch);
  if (CUT != CUT_DEPTH) return halves;
  const int64_t *starts = operand->guarded.starts, group = batch.along[0];
  return matrix_subview(&halves, 0, group_halves_start(starts, group, REALS_PER_VALUE), halves.rows,
                        group_halves_count(starts, group, REALS_PER_VALUE));
}

INLINE void split_lines(const SplitOperand *operand, int64_t block, bool is_b, bool balanced) {
  const int64_t line = divide(&block, &operand->matrix_blocks) * SPLIT_LINES + thread_index() % SPLIT_LINES;
  const BatchCoordinate batch = batch_coordinate(&operand->batch, block);
  const MatrixView source = guarded_matrix(&operand->guarded, batch), halves = halves_of(operand, batch);
  const bool present = line < halves.rows;
  const int64_t depth = present ? source.columns * REALS_PER_VALUE : 0,
                stored = present ? halves.columns / 2 : 0;
  const int start = thread_index() / SPLIT_LINES * SPLIT_RUN,
            step = block_threads() / SPLIT_LINES * SPLIT_RUN;
  float reals[2][SPLIT_RUN];

  uint32_t largest = 0;  // As bits, which put NaN and Inf above everything.
  int64_t first = start;
  ROLLED
  for (;; first += 2 * step) {
    UNROLL (i, 2) reals_load(reals[i], &source, is_b, line, first + i * step, depth, SPLIT_RUN);
    if (balanced)
      UNROLL (i, 2) balance_reals(reals[i], &operand->balance, first + i * step, depth);
    UNROLL (i, 2 * SPLIT_RUN)
      largest = MAXIMUM(largest, float_bits(reals[i / SPLIT_RUN][i % SPLIT_RUN]) & ~FLOAT_SIGN);
    if (first + 2 * step >= stored) break;
  }
  largest = line_combine(largest, false);
  const int shift = SCALED_EXPONENT - ((int)(largest >> 23) - 127);
  const bool fits = largest < FLOAT_INFINITY && shift <= (balanced ? LARGEST_BALANCED_SHIFT : LARGEST_SHIFT);
  const float scale = fits ? float_power_of_two(shift) : 0;

  Census census = {0, 0, 0};
  // Backwards: the last runs are still in registers, and those before are the likeliest to be in the caches.
  ROLLED
  for (bool held = !balanced; first >= 0; first -= 2 * step, held = false) {
    if (!held)
      UNROLL (i, 2) reals_load(reals[i], &source, is_b, line, first + i * step, depth, SPLIT_RUN);
    UNROLL (i, 2) {
      const int64_t at = first + i * step, half = 2 * at - at % SPLIT_GROUP;
      float run[SPLIT_RUN];
      UNROLL (j, SPLIT_RUN) run[j] = reals[i][j];
      if (balanced) balance_reals(run, &operand->balance, at, depth);
      if (at < stored)
        split_run(halves.data + line * halves.row_stride + 2 * half, &census, reals[i], run, scale);
    }
  }
  const uint32_t all = line_combine(
      MINIMUM(census.nonzero, SHORT_LINE + 1) | census.fractions << 16 | (census.tiny > 0) << 24, true);
  census.nonzero = all & 0xFFFF, census.fractions = all >> 16 & 0xFF;
  if (warp_ballot(all >> 24)) census.tiny = line_combine(census.tiny, true);  // Each warp has all the lines.

  // The guard never doubts such a line, whose sums may be anything.
  const LineSummary padding = {1, -float_from_bits(FLOAT_INFINITY), 0, 0};
  const LineSummary summary =
      present ? summarize(census, float_from_bits(largest), scale, depth, balanced) : padding;
  if (thread_index() < SPLIT_LINES) *line_summary(&operand->guarded, batch, line) = summary;
  if (warp_ballot(summary.terms > 0))
    list_places(line_places(&operand->guarded, batch, line), summary.terms, &source, is_b, line);
}

KERNEL(SPLIT_THREADS, 1) cgemm_split(PARAMETERS SplitParameters parameters) {
  follow_previous_kernel();
  Forecast forecast = {false, false};
  if (FORECAST) forecast = forecast_of(&parameters.a.balance);
  const int64_t thread = (int64_t)block_index() * block_threads() + thread_index();
  if (thread == 0) *parameters.marks.any = forecast.refused;
  if (forecast.refused) {
    ROLLED
    for (int64_t i = thread; i < parameters.cell_count; i += (int64_t)block_count() * block_threads())
      parameters.marks.cells[i] = true;
  } else if (block_index() < parameters.b.blocks) {
    split_lines(&parameters.b, block_index(), true, forecast.balanced);
  } else {
    split_lines(&parameters.a, block_index() - parameters.b.blocks, false, forecast.balanced);
  }
}
