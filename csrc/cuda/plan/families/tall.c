// Which products are of a tall matrix and a vector, and the launch of their two kernels.
#include "cuda/plan/epilogue_part.h"
#include "cuda/plan/forms.h"
#include "cuda/plan/multiply.h"
#include "cuda/plan/prefetch.h"
#include "kernels/untiled/tall_parameters.h"

enum { LEAST_ELEMENTS = 1 << 16 };  // Of a matrix. Fewer would leave its blocks half empty.

// In latencies of a load: each pass of a wave of blocks over their rows, and the start and end of a launch.
static const double PASS_LATENCIES = 0.65, FIXED_LATENCIES = 2;

static const Tile tiles[] = {{.arithmetics = 1 << ARITHMETIC_SCALAR,
                              .rows = TALL_MOST_COLUMNS,
                              .columns = TALL_MOST_COLUMNS,
                              .cluster = 1,
                              .residents = 1}};

static bool sums_rows(const Problem *problem) {
  return problem->k <= TALL_MOST_COLUMNS;
}

// The operand that is no vector, with its short side for columns.
static MatrixView tall_matrix(const Problem *problem, const MatrixView *a, const MatrixView *b) {
  const MatrixView *lines = problem->m == 1 ? b : a;
  return sums_rows(problem) ? *lines : matrix_transpose(lines);
}

static bool offers(const Hardware *hardware, const Problem *problem) {
  (void)hardware;
  const MatrixView b = matrix_transpose(&problem->b), matrix = tall_matrix(problem, &problem->a, &b);
  return MINIMUM(problem->m, problem->n) == 1 && matrix.columns <= TALL_MOST_COLUMNS &&
         (double)matrix.rows * (double)matrix.columns >= LEAST_ELEMENTS &&
         (matrix.columns == 1 || view_is_row_major(&matrix));
}

static int64_t capacity(const Hardware *hardware, const Tile *tile) {
  (void)tile;
  return hardware->multiprocessors;
}

// A pass is best a multiple of 32 elements, so that no two warps ask for one cache line. That is worth a
// quarter of the threads.
static int aligned_rows(int threads, int columns) {
  const int most = threads / columns;
  int multiple = 32 / MINIMUM(columns & -columns, 32);
  while (4 * (most % multiple) > most) multiple /= 2;
  return most - most % multiple;
}

static bool add_step(Plan *plan, const Multiply *multiply) {
  const Problem *problem = multiply->problem;
  const Hardware *hardware = plan->hardware;
  const bool by_rows = sums_rows(problem);
  const MatrixView matrix = tall_matrix(problem, &multiply->a, &multiply->b),
                   *vector = problem->m == 1 ? &multiply->a : &multiply->b;
  const int columns = (int)matrix.columns, threads = by_rows ? ROW_SUMS_THREADS : COLUMN_SUMS_THREADS,
            pass_rows = by_rows ? threads / columns : aligned_rows(threads, columns),
            round_rows = pass_rows * TALL_AT_ONCE(problem->sum_type);
  const int64_t block_rows = by_rows ? round_rows : MINIMUM(multiply->part_depth, problem->k),
                matrix_blocks = DIVIDE_UP(matrix.rows, block_rows);
  const double blocks = (double)matrix_blocks * (double)batch_count(&problem->batch);
  if (blocks > INT32_MAX) return false;

  // It takes a full wave of blocks to keep memory busy.
  const double filled = blocks * threads / COLUMN_SUMS_THREADS / hardware->multiprocessors,
               passes = ceil(filled) * ceil((double)block_rows / pass_rows),
               bytes = view_bytes(&matrix, &problem->batch) + view_bytes(vector, &problem->batch) +
                       epilogue_bytes(problem) * (double)multiply->parts;
  const double seconds = MAXIMUM(cycles_to_seconds(hardware, passes * PASS_LATENCIES * costs.run_latency),
                                 memory_seconds(hardware, bytes) * ceil(filled) / filled) +
                         cycles_to_seconds(hardware, FIXED_LATENCIES * costs.run_latency);
  Step *step = plan_add_step(plan, by_rows ? "row_sums" : "column_sums", seconds);
  if (!step) return true;
  step->blocks = (int64_t)blocks, step->threads = threads;
  step->shared_bytes = (by_rows ? (1 + round_rows) * (columns | 1) : threads) * TYPE_BYTES(problem->sum_type);
  TallParameters *parameters = STEP_PARAMETERS(step, TallParameters);
  parameters->prefetches[0] = prefetch_of(plan, step, &matrix, &problem->batch);
  parameters->prefetches[1] = prefetch_of(plan, step, vector, &problem->batch);
  parameters->condition = plan->condition;
  parameters->batch = problem->batch, parameters->blocks = divisor_of(matrix_blocks);
  parameters->matrix = matrix, parameters->vector = *vector;
  parameters->pass_rows = pass_rows, parameters->block_rows = block_rows;
  parameters->makes_row = problem->m == 1;
  step_define(step, "SUM_TYPE", problem->sum_type);
  step_define(step, "MATRIX_FORM", FORM_OF(matrix.type, matrix.flags));
  step_define(step, "VECTOR_FORM", FORM_OF(vector->type, vector->flags));
  epilogue_attach(step, &parameters->epilogue, problem, false);
  return true;
}

const Family tall_family = {.name = "tall",
                            .tiles = tiles,
                            .tile_count = COUNT_OF(tiles),
                            .offers = offers,
                            .capacity = capacity,
                            .add_step = add_step};
