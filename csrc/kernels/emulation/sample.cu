// Reads a few lines of each operand for the forecast, and finds the powers of two that would balance them:
// those that give column k of a and row k of b the same geometric mean.
//
// Macros: SUM_TYPE, A_FORM and B_FORM.
#include "kernels/emulation/balance.h"
#include "kernels/run.h"

enum { MOST_EXPONENT = 120, LINES_AT_ONCE = SAMPLED_PAIRS / SAMPLE_DEPTH };

// Lines are spaced by the golden ratio, which falls in with no period of the data. A real number stands for a
// complex one.
INLINE double sampled_value(const MatrixView *matrix, Form form, int index, int64_t place) {
  const int64_t line = (int64_t)multiply_high((index + 1) * 0x9E3779B97F4A7C15, (uint64_t)matrix->rows);
  uint32_t words[4];
  run_fetch_from(words, matrix, line, place, matrix->columns, 1, form);
  const Scalar value = run_value(words, 0, form, TYPE_COMPLEX128);
  return TYPE_IS_COMPLEX(SUM_TYPE) ? value.real64 + value.imaginary64 : value.real64;
}

INLINE int balancing_exponent(const SampleMemory *memory, int place) {
  float means[2];  // Of the nonzeros' logarithms, which their bits nearly are.
  UNROLL (side, 2) {
    uint32_t sum = 0, count = 0;
    UNROLL_BY_4
    for (int i = 0; i < SAMPLED_LINES; i++) {
      const uint32_t word = magnitude_word(memory->values[side * SAMPLED_LINES + i][place]);
      sum += word >> 12, count += word != 0;
    }
    if (count == 0) return 0;
    means[side] = (float)sum / (float)(count << 8);
  }
  return (int)rintf(fmaxf(fminf((means[1] - means[0]) / 2, MOST_EXPONENT), -MOST_EXPONENT));
}

INLINE void line_add(SampledLine *line, double value, int exponent) {
  const double magnitude = fabs(value) * double_power_of_two(exponent);
  const uint32_t word = magnitude_word(magnitude);
  line->magnitudes += magnitude;
  line->largest = MAXIMUM(line->largest, word);
  if (value != 0) line->smallest = MINIMUM(line->smallest, word), line->nonzero++;
  line->fractions |= rint(value) != value;
}

KERNEL(SAMPLED_PAIRS, 1) cgemm_sample(PARAMETERS SampleParameters parameters) {
  SampleMemory *memory = (SampleMemory *)shared_memory();
  // Each thread sums one pair of lines. The first few also look at one line, as it is or balanced.
  const int thread = thread_index(), place = thread % SAMPLE_DEPTH, own = thread % (2 * SAMPLED_LINES),
            version = thread / (2 * SAMPLED_LINES), sign = own < SAMPLED_LINES ? version : -version;
  const double *row = memory->values[thread / SAMPLED_LINES],
               *column = memory->values[SAMPLED_LINES + thread % SAMPLED_LINES];
  SampledLine line = {0, 0, ~0u, 0, 0};
  double sum = 0;
  follow_previous_kernel();
  ROLLED
  for (int64_t first = (int64_t)block_index() * SAMPLE_DEPTH; first < parameters.a.columns;
       first += (int64_t)block_count() * SAMPLE_DEPTH) {
    double values[2][SAMPLED_LINES / LINES_AT_ONCE];
    UNROLL (i, SAMPLED_LINES / LINES_AT_ONCE) {
      const int index = i * LINES_AT_ONCE + thread / SAMPLE_DEPTH;
      values[0][i] = sampled_value(&parameters.a, A_FORM, index, first + place);
      values[1][i] = sampled_value(&parameters.b, B_FORM, index, first + place);
    }
    block_synchronize();
    UNROLL (side, 2)
      UNROLL (i, SAMPLED_LINES / LINES_AT_ONCE)
        memory->values[side * SAMPLED_LINES + i * LINES_AT_ONCE + thread / SAMPLE_DEPTH][place] =
            values[side][i];
    block_synchronize();
    if (thread < SAMPLE_DEPTH) {
      memory->exponents[place] = balancing_exponent(memory, place);
      parameters.exponents[first + place] = (int8_t)memory->exponents[place];
    }
    UNROLL_BY_4
    for (int i = 0; i < SAMPLE_DEPTH; i++)
      sum = TYPE_IS_DOUBLE(SUM_TYPE) ? fma(fabs(row[i]), fabs(column[i]), sum) : fma(row[i], column[i], sum);
    block_synchronize();
    if (version < 2) UNROLL_BY_4
    for (int i = 0; i < SAMPLE_DEPTH; i++)
      line_add(&line, memory->values[own][i], sign * memory->exponents[i]);
  }
  parameters.samples->sums[block_index()][thread] = sum;
  if (version < 2) parameters.samples->lines[version][own][block_index()] = line;
}
