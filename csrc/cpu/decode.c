#include "cpu/decode.h"

#include <stdlib.h>

#include "core/threads.h"
#include "cpu/copy.h"
#include "cpu/expand.h"
#include "cpu/processor.h"
#include "cpu/vectors.h"

enum {
  MOST_ROWS = 4 * FEW_ROWS_TOGETHER,  // With more, expanding the weights once costs less than decoding again.
  TASK_CODES = 1 << 18,
  POLLED_TASKS = 1 << 10,
};

typedef struct {
  const Coding *coding;
  const Loops *loops;
  MatrixView x, weights, sums;  // Of one matrix. The first two are lines by depth.
  int codes, together;          // In a word, and rows of x in a pass.
  int64_t padded_words, task_lines, first_task;
  float *plain, *dealt;  // x as float32, and in the order that the loops read it.
  float *factors;        // For each worker: scales and zeros by word, and room to convert them.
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
            word % STRETCH_WORDS] = decoding->plain[row * x->columns + column];
    }
  }
}

static void spread_factors(float *to, float *room, const Decoding *decoding, const CodedRow *row,
                           bool of_zeros) {
  const Coding *coding = decoding->coding;
  const MatrixView *view = of_zeros ? &coding->zeros : &coding->scales;
  const int64_t blocks = view->columns, copies = DIVIDE_UP(coding->block_columns, decoding->codes);
  const bool plain = matrix_has_contiguous_rows(view) && !view->flags;
  if (plain && !of_zeros && view->type == TYPE_UINT8)
    for (int64_t i = 0; i < blocks; i++) room[i] = power_scale((uint8_t)row->scales[i]);
  else if (plain)
    convert_run((char *)room, TYPE_FLOAT32, of_zeros ? row->zeros : row->scales, view->type, blocks);
  else
    for (int64_t i = 0; i < blocks; i++)
      room[i] =
          (of_zeros ? coded_zero(coding, row, i, TYPE_FLOAT32) : coded_scale(coding, row, i, TYPE_FLOAT32))
              .real32;
  const int64_t last = (blocks - 1) * copies;  // Whose block may be partial, and takes the padding.
  decoding->loops->spread(to, room, blocks - 1, copies);
  decoding->loops->spread(to + last, room + blocks - 1, 1, decoding->padded_words - last);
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

static float total_of(const float totals[STRETCH_WORDS]) {
  float __attribute__((vector_size(16))) lanes = {0}, next;
  for (int first = 0; first < STRETCH_WORDS; first += 4)
    memcpy(&next, totals + first, sizeof next), lanes += next;
  return (lanes[0] + lanes[2]) + (lanes[1] + lanes[3]);
}

static void multiply_line(const Decoding *decoding, int64_t line, float *scales) {
  const Coding *coding = decoding->coding;
  const CodedRow row = coding_locate(coding, matrix_at(&decoding->weights, line, 0));
  float *zeros = scales + decoding->padded_words, *room = zeros + decoding->padded_words;
  spread_factors(scales, room, decoding, &row, false);
  if (row.zeros) spread_factors(zeros, room, decoding, &row, true);

  // The last stretch would reach past the row, so it is read from a copy.
  uint32_t last[STRETCH_WORDS];
  const int64_t whole = coding->values.columns / (int64_t)sizeof last * STRETCH_WORDS;
  const CodedLine head = {row.values, scales, zeros, whole},
                  tail = {(const char *)last, scales + whole, zeros + whole, decoding->padded_words - whole};
  if (tail.count) {
    memset(last, 0, sizeof last);
    memcpy(last, row.values + 4 * whole, coding->values.columns - 4 * whole);
  }
  const bool centred = coding->format == FORMAT_INT4 && !row.zeros;
  const FormatLoops *loops = &decoding->loops->formats[centred ? FORMAT_CENTRED : coding->format];
  const int together = decoding->together;
  for (int64_t first = 0; first < decoding->x.rows; first += together) {
    float totals[FEW_ROWS_TOGETHER][STRETCH_WORDS];
    UNROLLED for (int i = 0; i < FEW_ROWS_TOGETHER; i++)
        UNROLLED for (int j = 0; i < together && j < STRETCH_WORDS; j += 8)
            memset(&totals[i][j], 0, 8 * sizeof(float));
    const float *x = decoding->dealt + first * decoding->padded_words * decoding->codes;
    Weigher *weigh = together == 1 ? loops->weigh_one : loops->weigh_few;
    weigh(totals[0], &head, x);
    if (tail.count) weigh(totals[0], &tail, x + whole * together * decoding->codes);
    for (int i = 0; i < MINIMUM(together, decoding->x.rows - first); i++) {
      const float sum = total_of(totals[i]);
      *(float *)matrix_at(&decoding->sums, first + i, line) =
          isfinite(sum) ? sum : careful_sum(decoding, first + i, line);
    }
  }
}

static Status multiply_lines(void *context, int64_t index, int worker) {
  const Decoding *decoding = context;
  const int64_t first = (decoding->first_task + index) * decoding->task_lines;
  for (int64_t line = first; line < MINIMUM(first + decoding->task_lines, decoding->weights.rows); line++)
    multiply_line(decoding, line, decoding->factors + 3 * decoding->padded_words * worker);
  return STATUS_OK;
}

static Status multiply_matrices(Decoding *decoding, const Problem *problem, const MatrixView *sums,
                                int workers, const Monitor *monitor) {
  const MatrixView weights = matrix_transpose(&problem->b);
  const int64_t tasks = DIVIDE_UP(problem->n, decoding->task_lines), matrices = batch_count(&problem->batch);
  double next_poll = threads_clock() + POLL_SECONDS;
  for (int64_t index = 0; index < matrices; index++) {
    const BatchCoordinate matrix = batch_coordinate(&problem->batch, index);
    decoding->x = matrix_select(&problem->a, matrix), decoding->weights = matrix_select(&weights, matrix);
    decoding->sums = matrix_select(sums, matrix);
    deal_rows(decoding);
    for (int64_t first = 0; first < tasks; first += POLLED_TASKS) {
      decoding->first_task = first;
      TRY(threads_run(multiply_lines, decoding, MINIMUM(tasks - first, POLLED_TASKS), workers));
      if (threads_clock() < next_poll) continue;
      TRY(monitor_poll(monitor, index * tasks + first, matrices * tasks));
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

  Decoding decoding = {.coding = coding,
                       .loops = processor()->set.loops,
                       .codes = 32 / FORMAT_BITS(coding->format),
                       .together = turned.m <= 2 ? 1 : FEW_ROWS_TOGETHER,
                       .task_lines = DIVIDE_UP(TASK_CODES, turned.k * turned.m)};
  decoding.padded_words = ROUND_UP(DIVIDE_UP(turned.k, decoding.codes), STRETCH_WORDS);
  const int workers = (int)MINIMUM(threads_available(), DIVIDE_UP(turned.n, decoding.task_lines));
  const int64_t dealt = ROUND_UP(turned.m, decoding.together) * decoding.padded_words * decoding.codes,
                factors = 3 * decoding.padded_words * workers,
                bytes = (dealt + factors + turned.m * turned.k) * (int64_t)sizeof(float);
  decoding.dealt = aligned_alloc(CACHE_LINE, ROUND_UP(bytes, CACHE_LINE));
  if (!decoding.dealt)
    return fail(STATUS_MEMORY_ERROR, "cannot allocate %lld bytes for a few rows", (long long)bytes);
  decoding.factors = decoding.dealt + dealt, decoding.plain = decoding.factors + factors;
  memset(decoding.dealt, 0, (dealt + factors) * sizeof(float));  // The padding, and int8's default zeros.
  const Status status = multiply_matrices(&decoding, &turned, &sums, workers, monitor);
  free(decoding.dealt);

  matrix_drop_unused_strides(&sums, &turned.batch);
  problem->sums = matrix_is_coded(&problem->a) ? matrix_transpose(&sums) : sums;
  problem_drop_factors(problem);
  return status;
}
