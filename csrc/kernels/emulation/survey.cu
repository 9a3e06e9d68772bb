// The survey of a float64 or complex128 operand: each line's scale, and what the guard must know of it.
//
// A line is scaled by the largest power of two that leaves its squares a sum under MOST_SQUARES. By Cauchy
// and Schwarz, the product of two lines then stays 2% short of half the product of the moduli.
//
// Macros: SUM_TYPE, FROM_FORM; LINES, for each block.
#include "kernels/emulation/line_survey.h"
#include "kernels/run.h"
#include "kernels/schedule/work.h"

#define MOST_SQUARES 0x1.18p109
// Within this factor of 1, a sum of squares lost nothing that matters to underflow, and the product of two
// lines' scales is a normal number.
#define SQUARES_RANGE 0x1p900

INLINE void tally_part(SurveyTally *tally, double part) {
  const uint64_t bits = double_bits(part);
  tally->largest = MAXIMUM(tally->largest, (uint32_t)(bits >> 32) & ~FLOAT_SIGN);
  tally->tails |= (uint32_t)bits;
}

INLINE void tally_value(SurveyTally *tally, Scalar value) {
  tally_part(tally, value.real64);
  tally->nonzero += !scalar_equals(value, SUM_TYPE, 0);
  if (TYPE_IS_COMPLEX(SUM_TYPE)) {
    const double square = fma(value.real64, value.real64, value.imaginary64 * value.imaginary64);
    tally_part(tally, value.imaginary64);
    tally->magnitudes += sqrt(square), tally->squares += square;
  } else {
    tally->magnitudes += fabs(value.real64), tally->squares = fma(value.real64, value.real64, tally->squares);
  }
}

INLINE void tally_join(SurveyTally *tally, const SurveyTally *other) {
  tally->magnitudes += other->magnitudes, tally->squares += other->squares;
  tally->largest = MAXIMUM(tally->largest, other->largest), tally->tails |= other->tails;
  tally->nonzero += other->nonzero;
}

INLINE LineSurvey summarize(const SurveyTally *tally, int64_t depth) {
  const LineSurvey zeros = {0, 0, 0}, unfit = {float_from_bits(FLOAT_INFINITY), 0, 0};
  if (tally->largest == 0 && tally->tails == 0) return zeros;
  if (tally->nonzero <= SHORT_LINE) return unfit;
  if (!(tally->squares > 1 / SQUARES_RANGE && tally->squares < SQUARES_RANGE)) return unfit;  // Also NaN.
  // Half the exponent of their quotient, rounded down.
  const int shift = (int)(((int64_t)double_bits(MOST_SQUARES) - (int64_t)double_bits(tally->squares)) >> 53);
  // The residues kernel takes whole numbers under 2^54. A larger one would be most of its line.
  if ((int)(tally->largest >> 20) - 1023 + shift >= 54) return unfit;
  const double variance = tally->squares * (double)depth / (tally->magnitudes * tally->magnitudes) - 1;
  const LineSurvey survey = {sqrtf(fabsf((float)variance)), (int16_t)shift, (int16_t)(tally->tails == 0)};
  return survey;
}

KERNEL(SURVEY_THREADS, 1) cgemm_survey(PARAMETERS SurveyParameters parameters) {
  enum { AT_ONCE = TYPE_IS_COMPLEX(SUM_TYPE) ? 2 : 4, STEP = SURVEY_THREADS / LINES * SURVEY_RUN };
  follow_previous_kernel();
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
    UNROLL (i, AT_ONCE)
      UNROLL (j, SURVEY_RUN) tally_value(&tally, run_value(words[i], j, FROM_FORM, SUM_TYPE));
  }

  SurveyTally *tallies = (SurveyTally *)shared_memory();
  ROLLED
  for (int half = SURVEY_THREADS / 2; half >= LINES; half /= 2) {
    if (thread_index() / half == 1) tallies[thread_index()] = tally;
    block_synchronize();
    if (thread_index() < half) tally_join(&tally, &tallies[thread_index() + half]);
  }
  if (thread_index() < LINES)
    *line_survey(&parameters.surveys, batch, line) = summarize(&tally, source.columns);
}
