// The survey of a float64 or complex128 operand: each line's scale, and what the guard must know of it.
//
// A line is scaled by the largest power of two that leaves its squares a sum under MOST_PRODUCT. By Cauchy
// and Schwarz, so is the product of two lines.
//
// Macros: SUM_TYPE, FROM_FORM; LINES, for each block.
#include "kernels/emulation/line_survey.h"
#include "kernels/run.h"
#include "kernels/schedule/work.h"

// Within this factor of 1, a sum of squares lost nothing that matters to underflow, and the product of two
// lines' scales is a normal number.
#define SQUARES_RANGE 0x1p900
// With more of its magnitudes in one value, a line would all but surely lose the appeal.
#define MOST_PEAK 0.92

// What balancing must not change: it could make zeros, and hide fractions.
INLINE void tally_count(SurveyTally *tally, const Scalar *values) {
  UNROLL (i, SURVEY_RUN) tally->nonzero += !scalar_equals(values[i], SUM_TYPE, 0);
  if (tally->fractions == 0)
    UNROLL (i, SURVEY_RUN)
      tally->fractions |= rint(values[i].real64) != values[i].real64 ||
                          (TYPE_IS_COMPLEX(SUM_TYPE) && rint(values[i].imaginary64) != values[i].imaginary64);
}

INLINE void tally_value(SurveyTally *tally, Scalar value) {
  const double square = TYPE_IS_COMPLEX(SUM_TYPE)
                            ? fma(value.real64, value.real64, value.imaginary64 * value.imaginary64)
                            : 0,
               magnitude = TYPE_IS_COMPLEX(SUM_TYPE) ? sqrt(square) : fabs(value.real64);
  const uint32_t word = magnitude_word(magnitude);
  tally->largest = MAXIMUM(tally->largest, word);
  tally->magnitudes += magnitude;
  tally->squares =
      TYPE_IS_COMPLEX(SUM_TYPE) ? tally->squares + square : fma(magnitude, magnitude, tally->squares);
}

INLINE void tally_join(SurveyTally *tally, const SurveyTally *other) {
  tally->magnitudes += other->magnitudes, tally->squares += other->squares;
  tally->largest = MAXIMUM(tally->largest, other->largest);
  tally->nonzero += other->nonzero, tally->fractions |= other->fractions;
}

INLINE LineSurvey summarize(int16_t *shift, const SurveyTally *tally, int64_t depth, bool balanced) {
  LineSurvey survey = {0, 0, 0, 0, false, false};
  *shift = 0;
  if (tally->nonzero == 0) return survey;
  survey.spread = float_from_bits(FLOAT_INFINITY);
  if (tally->nonzero <= SHORT_LINE) return survey;
  if (!(tally->squares > 1 / SQUARES_RANGE && tally->squares < SQUARES_RANGE)) return survey;  // Also NaN.
  const double largest = double_from_bits((uint64_t)(tally->largest + 1) << 32);
  if (largest > MOST_PEAK * tally->magnitudes) return survey;
  // Half the exponent of their quotient, rounded down.
  const int exponent =
      (int)(((int64_t)double_bits(MOST_PRODUCT) - (int64_t)double_bits(tally->squares)) >> 53);
  const double scale = double_power_of_two(exponent),
               variance = tally->squares * (double)depth / (tally->magnitudes * tally->magnitudes) - 1;
  *shift = (int16_t)exponent;
  survey.spread = sqrtf(fabsf((float)variance));
  survey.magnitudes = (float)(tally->magnitudes * scale);
  survey.largest = (float)(largest * scale);
  // The mean of its nonzeros is then 12 to 24 units.
  survey.unit = (int16_t)((float_bits(survey.magnitudes / (float)tally->nonzero / 12) >> 23) - 127);
  survey.whole_down = !tally->fractions && (balanced || exponent < 0);
  survey.whole_up = !tally->fractions && (balanced || exponent >= 20);
  return survey;
}

KERNEL(SURVEY_THREADS, 1) cgemm_survey(PARAMETERS SurveyParameters parameters) {
  enum { AT_ONCE = TYPE_IS_COMPLEX(SUM_TYPE) ? 2 : 4, STEP = SURVEY_THREADS / LINES * SURVEY_RUN };
  follow_previous_kernel();
  const Balance *balance = &parameters.operand.balance;
  // One unfit line refuses all, so the first block to find one saves the others their work.
  volatile int *refused = balance->forecast ? &balance->forecast->refused : 0;
  const bool balanced = forecast_of(balance).balanced;
  if (block_any(refused && thread_index() == 0 && *refused)) return;
  int64_t matrix = block_index();
  const int64_t line = divide(&matrix, &parameters.matrix_blocks) * LINES + thread_index() % LINES;
  const BatchCoordinate batch = batch_coordinate(&parameters.batch, matrix);
  const MatrixView source = matrix_select(&parameters.source, batch);
  const int64_t end = line < source.rows ? source.columns : 0;

  SurveyTally tally = {0, 0, 0, 0, 0};
  ROLLED
  for (int64_t first = thread_index() / LINES * SURVEY_RUN; first < end; first += AT_ONCE * STEP) {
    uint32_t words[AT_ONCE][RUN_WORDS(SURVEY_RUN, FORM_TYPE(FROM_FORM))];
    UNROLL (i, AT_ONCE) run_fetch_from(words[i], &source, line, first + i * STEP, end, SURVEY_RUN, FROM_FORM);
    UNROLL (i, AT_ONCE) {
      Scalar values[SURVEY_RUN];
      UNROLL (j, SURVEY_RUN) values[j] = run_value(words[i], j, FROM_FORM, SUM_TYPE);
      tally_count(&tally, values);
      if (balanced) balance_values(values, balance, first + i * STEP, end, SURVEY_RUN);
      UNROLL (j, SURVEY_RUN) tally_value(&tally, values[j]);
    }
  }

  SurveyTally *tallies = (SurveyTally *)shared_memory();
  ROLLED
  for (int half = SURVEY_THREADS / 2; half >= LINES; half /= 2) {
    if (thread_index() / half == 1) tallies[thread_index()] = tally;
    block_synchronize();
    if (thread_index() < half) tally_join(&tally, &tallies[thread_index() + half]);
  }
  if (thread_index() >= LINES) return;
  const LineSurvey survey =
      summarize(line_shift(&parameters.operand.shifts, batch, line), &tally, source.columns, balanced);
  *line_survey(&parameters.operand.surveys, batch, line) = survey;
  if (refused && survey.spread == float_from_bits(FLOAT_INFINITY)) *refused = true;
}
