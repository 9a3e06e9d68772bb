#include "cpu/decode.h"

#include <stdlib.h>

#include "core/threads.h"
#include "cpu/copy.h"
#include "cpu/deal.h"
#include "cpu/expand.h"
#include "cpu/processor.h"

enum {
  MOST_ROWS = 4 * FEW_ROWS_TOGETHER,  // With more, expanding the weights once costs less than decoding again.
  CLAIMED_CODES = 1 << 17,
  POLLED_CLAIMS = 1 << 11,
};

typedef struct {
  const Coding *coding;
  const FormatWeighers *weighers;
  MatrixView x, weights, sums;  // Of one matrix. The first two are lines by depth.
  int codes, together;          // In a word, and rows of x in a pass.
  int shift;                    // Each factor is for 2^shift words, and so a block has several copies.
  int64_t copies, padded_words, factor_count, claimed_lines, first_line;
  float *plain, *dealt;  // x as float32, and in the order that the loops read it.
  float *factors;        // For each worker: scales, and then zeros.
  Deal deal;
} Decoding;

// Turns the problem so that the weights are b.
static Problem oriented(const Problem *problem) {
  Problem turned = *problem;
  if (matrix_is_coded(&problem->a)) problem_transpose(&turned);
  return turned;
}

bool decode_suits(const Problem *problem) {
  if (matrix_is_coded(&problem->a) == matrix_is_coded(&problem->b) || problem->sum_type != TYPE_FLOAT32 ||
      problem->k == 0)
    return false;
  const Problem turned = oriented(problem);
  const MatrixView weights = matrix_transpose(&turned.b);
  const Coding *coding = problem_coding(problem, &weights);
  return turned.m <= MOST_ROWS && turned.k == coding->columns && coded_view_runs_along(&weights) &&
         coding->values.column_stride == 1 && coding_has_runs_of(coding, 32 / FORMAT_BITS(coding->format)) &&
         coding_working_type(coding, TYPE_FLOAT32) == TYPE_FLOAT32;
}

double decode_cycles(const Problem *problem) {
  const Problem turned = oriented(problem);
  return (double)batch_count(&turned.batch) * (double)turned.n * (double)turned.k *
         (0.1 + 0.07 * (double)turned.m);
}

int64_t decode_bytes(const Problem *problem) {
  return batch_count(&problem->batch) * problem->m * problem->n * (int64_t)sizeof(float);
}

// In the order of the stored columns: by pass, stretch, row, code in a word, and word.
static void deal_rows(const Decoding *decoding) {
  const MatrixView *x = &decoding->x;
  const MatrixView plain = matrix_of_rows((char *)decoding->plain, x->rows, x->columns,
                                          x->columns * (int64_t)sizeof(float), TYPE_FLOAT32);
  cpu_copy_matrix(&plain, x);
  const int32_t *places = decoding->coding->places;
  const int64_t codes = decoding->codes, together = decoding->together, shift = __builtin_ctzll(codes);
  for (int64_t row = 0; row < x->rows; row++) {
    float *dealt =
        decoding->dealt +
        (row / together * together * decoding->padded_words + row % together * STRETCH_WORDS) * codes;
    for (int64_t column = 0; column < x->columns; column++) {
      const int64_t stored = places ? places[column] : column, word = stored >> shift;
      dealt[(word / STRETCH_WORDS * together * codes + (stored & (codes - 1))) * STRETCH_WORDS +
            word % STRETCH_WORDS] = decoding->plain[row * x->columns + column] * decoding->weighers->x_scale;
    }
  }
}

static void read_factors(float *to, const Decoding *decoding, const CodedRow *row, bool of_zeros) {
  const int64_t blocks = decoding->coding->scales.columns, copies = decoding->copies;
  cpu_expand_factors((char *)to, TYPE_FLOAT32, decoding->coding, row, of_zeros, 0, blocks);
  for (int64_t block = blocks - 1; copies > 1 && block >= 0; block--)
    for (int64_t i = copies - 1; i >= 0; i--) to[block * copies + i] = to[block];
}

// Scales apply after a few terms have been added, which can overflow where the true terms would not.
static float careful_sum(const Decoding *decoding, int64_t row, int64_t line) {
  enum { AT_ONCE = 256 };
  float weights[AT_ONCE];
  double sum = 0;
  for (int64_t first = 0; first < decoding->x.columns && !isnan(sum); first += AT_ONCE) {
    const MatrixView from = matrix_subview(&decoding->weights, line, first, 1, AT_ONCE),
                     to = matrix_of_rows((char *)weights, 1, from.columns, 0, TYPE_FLOAT32);
    cpu_expand_matrix(&to, &from, decoding->coding);
    const float *x = decoding->plain + row * decoding->x.columns + first;
    for (int i = 0; i < from.columns; i++) sum += (double)x[i] * weights[i];
  }
  return (float)sum;
}

static void multiply_line(const Decoding *decoding, int64_t line, float *scales) {
  const Coding *coding = decoding->coding;
  const CodedRow row = coding_locate(coding, matrix_at(&decoding->weights, line, 0));
  float *zeros = scales + decoding->factor_count;
  read_factors(scales, decoding, &row, false);
  if (row.zeros) read_factors(zeros, decoding, &row, true);

  char last[4 * STRETCH_WORDS];
  const int64_t whole = coding->values.columns / (int64_t)sizeof last * STRETCH_WORDS;
  const CodedLine coded = {row.values, last, whole, decoding->padded_words, scales, zeros, decoding->shift};
  if (whole < decoding->padded_words) {
    memset(last, 0, sizeof last);
    memcpy(last, row.values + 4 * whole, coding->values.columns - 4 * whole);
  }
  Weigher *weigh = decoding->together == 1 ? decoding->weighers->one : decoding->weighers->few;
  for (int64_t first = 0; first < decoding->x.rows; first += decoding->together) {
    float sums[FEW_ROWS_TOGETHER];
    weigh(sums, &coded, decoding->dealt + first * decoding->padded_words * decoding->codes);
    for (int i = 0; i < MINIMUM(decoding->together, decoding->x.rows - first); i++)
      *(float *)matrix_at(&decoding->sums, first + i, line) =
          isfinite(sums[i]) ? sums[i] : careful_sum(decoding, first + i, line);
  }
}

static Status multiply_lines(void *context, int64_t index, int worker) {
  (void)index;
  Decoding *decoding = context;
  float *factors = decoding->factors + 2 * decoding->factor_count * worker;
  for (Claim claim = {.worker = worker}; deal_take(&decoding->deal, &claim);)
    for (int64_t line = claim.first; line < claim.end; line++)
      multiply_line(decoding, decoding->first_line + line, factors);
  return STATUS_OK;
}

static Status multiply_matrices(Decoding *decoding, const Problem *problem, const MatrixView *sums,
                                int workers, const Monitor *monitor) {
  const MatrixView weights = matrix_transpose(&problem->b);
  const int64_t lines = problem->n, polled = POLLED_CLAIMS * decoding->claimed_lines,
                matrices = batch_count(&problem->batch);
  double next_poll = threads_clock() + POLL_SECONDS;
  for (int64_t index = 0; index < matrices; index++) {
    const BatchCoordinate matrix = batch_coordinate(&problem->batch, index);
    decoding->x = matrix_select(&problem->a, matrix), decoding->weights = matrix_select(&weights, matrix);
    decoding->sums = matrix_select(sums, matrix);
    deal_rows(decoding);
    for (int64_t first = 0; first < lines; first += polled) {
      decoding->first_line = first;
      deal_start(&decoding->deal, MINIMUM(lines - first, polled), decoding->claimed_lines, workers);
      TRY(threads_gather(multiply_lines, decoding, workers));
      if (threads_clock() < next_poll) continue;
      TRY(monitor_poll(monitor, index * lines + first, matrices * lines));
      next_poll = threads_clock() + POLL_SECONDS;
    }
  }
  return STATUS_OK;
}

Status decode_multiply(Problem *problem, char *memory, const Monitor *monitor) {
  const Problem turned = oriented(problem);
  const Coding *coding = problem_coding(problem, &turned.b);
  MatrixView sums =
      matrix_of_rows(memory, turned.m, turned.n, turned.n * (int64_t)sizeof(float), TYPE_FLOAT32);
  for (int64_t axis = 0, stride = sums.rows * sums.row_stride; axis < BATCH_RANK;
       stride *= turned.batch.sizes[axis++])
    sums.batch_strides[axis] = stride;

  Decoding decoding = {
      .coding = coding,
      .weighers = &processor()->set.weighers->formats[coding->format][coding->zeros.data != NULL],
      .codes = 32 / FORMAT_BITS(coding->format),
      .together = turned.m <= 2 ? 1 : FEW_ROWS_TOGETHER,
      .claimed_lines = DIVIDE_UP(CLAIMED_CODES, turned.k * turned.m)};
  decoding.padded_words = ROUND_UP(DIVIDE_UP(turned.k, decoding.codes), STRETCH_WORDS);
  const bool is_one_block = coding->scales.columns == 1;
  const int64_t block_words = coding->block_columns / decoding.codes;
  decoding.shift = is_one_block ? 62 : __builtin_ctzll(block_words);
  decoding.copies = is_one_block ? 1 : block_words >> decoding.shift;
  decoding.factor_count =
      ROUND_UP(coding->scales.columns * decoding.copies, STRETCH_WORDS) + 2 * (int64_t)STRETCH_WORDS;
  const int workers = (int)MINIMUM(threads_available(), DIVIDE_UP(turned.n, decoding.claimed_lines));
  const int64_t dealt = ROUND_UP(turned.m, decoding.together) * decoding.padded_words * decoding.codes,
                factors = 2 * decoding.factor_count * workers,
                bytes = (dealt + factors + turned.m * turned.k) * (int64_t)sizeof(float);
  decoding.dealt = aligned_alloc(CACHE_LINE, ROUND_UP(bytes, CACHE_LINE));
  if (!decoding.dealt)
    return fail(STATUS_MEMORY_ERROR, "cannot allocate %lld bytes for a few rows", (long long)bytes);
  decoding.factors = decoding.dealt + dealt, decoding.plain = decoding.factors + factors;
  memset(decoding.dealt, 0, (dealt + factors) * sizeof(float));  // For the padding.
  const Status status = multiply_matrices(&decoding, &turned, &sums, workers, monitor);
  free(decoding.dealt);

  matrix_drop_unused_strides(&sums, &turned.batch);
  problem->sums = matrix_is_coded(&problem->a) ? matrix_transpose(&sums) : sums;
  problem_drop_factors(problem);
  return status;
}
