// Checks the CPU back end against scalar loops, without Python, so that it can run under an emulator.
// Usage: cpu_check [products [seed]]
#include <stdio.h>
#include <stdlib.h>

#include "cpu/copy.h"
#include "cpu/cpu.h"

static uint64_t state;

static uint64_t random_bits(void) {
  state = state * 6364136223846793005u + 1442695040888963407u;
  return state ^ state >> 29;
}

static int below(int limit) {
  return (int)((random_bits() >> 16) % (uint64_t)limit);
}

static bool one_in(int odds) {
  return below(odds) == 0;
}

typedef struct {
  MatrixView view;
  char *memory;
  size_t bytes;
} Matrix;

// Random bits in a random layout: transposed, strided, padded, reversed, misaligned or flagged.
static Matrix random_matrix(int64_t batch, int64_t rows, int64_t columns, ElementType type) {
  const int size = TYPE_BYTES(type), shift = size > 1 && one_in(10);
  const bool transposed = one_in(2);
  const int64_t inner = one_in(8) ? 2 * size : size;
  const int64_t outer = inner * ((transposed ? rows : columns) + (one_in(3) ? below(5) : 0));
  const int64_t whole = outer * (transposed ? columns : rows);
  Matrix matrix = {.bytes = (size_t)(batch * whole + shift)};
  matrix.memory = malloc(matrix.bytes + !matrix.bytes);
  if (!matrix.memory) abort();
  for (size_t i = 0; i < matrix.bytes; i++) matrix.memory[i] = (char)(random_bits() >> 32);
  MatrixView *view = &matrix.view;
  *view = (MatrixView){matrix.memory + shift,
                       rows,
                       columns,
                       transposed ? inner : outer,
                       transposed ? outer : inner,
                       {batch > 1 ? whole : 0},
                       type,
                       shift ? ELEMENT_MISALIGNED : 0};
  if (rows && columns && one_in(8)) view->data = matrix_at(view, rows - 1, 0), view->row_stride *= -1;
  if (rows && columns && one_in(8)) view->data = matrix_at(view, 0, columns - 1), view->column_stride *= -1;
  if (rows == 1) view->row_stride = 0;
  if (columns == 1) view->column_stride = 0;
  if (one_in(10)) view->flags |= below(8);
  return matrix;
}

static char *address_of(const MatrixView *view, int64_t matrix, int64_t row, int64_t column) {
  return matrix_at(view, row, column) + matrix * view->batch_strides[0];
}

static Scalar load(const MatrixView *view, int64_t matrix, int64_t row, int64_t column, ElementType type) {
  return scalar_load(address_of(view, matrix, row, column), view->type, view->flags, type);
}

static void store(const MatrixView *view, int64_t matrix, int64_t row, int64_t column, Scalar x,
                  ElementType type) {
  scalar_store(address_of(view, matrix, row, column), view->type, view->flags, x, type);
}

// Small whole numbers sum to the same bits in any order.
static void make_whole(const MatrixView *view, int64_t batch) {
  for (int64_t i = 0; i < batch * view->rows * view->columns; i++)
    store(view, i / view->columns / view->rows, i / view->columns % view->rows, i % view->columns,
          scalar_double(below(9) - 4, below(9) - 4), TYPE_COMPLEX128);
}

static Matrix duplicate(const Matrix *matrix) {
  Matrix copy = *matrix;
  copy.memory = malloc(matrix->bytes);
  if (!copy.memory) abort();
  memcpy(copy.memory, matrix->memory, matrix->bytes);
  copy.view.data = copy.memory + (matrix->view.data - matrix->memory);
  return copy;
}

static bool same_number(double x, double y) {
  return x == y || (x != x && y != y);
}

// The same values, and not a byte changed between them. Frees both.
static bool consume_equal(Matrix found, Matrix expected, int64_t batch) {
  const ElementType type = found.view.type;
  const int64_t rows = found.view.rows, columns = found.view.columns;
  bool equal = true;
  for (int64_t i = 0; i < batch * rows * columns; i++) {
    const int64_t matrix = i / columns / rows, row = i / columns % rows, column = i % columns;
    const Scalar x = load(&found.view, matrix, row, column, type),
                 y = load(&expected.view, matrix, row, column, type);
    equal &= x.integer == y.integer && same_number(x.real32, y.real32) && same_number(x.real64, y.real64) &&
             same_number(x.imaginary32, y.imaginary32) && same_number(x.imaginary64, y.imaginary64);
    memcpy(address_of(&found.view, matrix, row, column), address_of(&expected.view, matrix, row, column),
           TYPE_BYTES(type));
  }
  equal &= memcmp(found.memory, expected.memory, found.bytes) == 0;
  free(found.memory), free(expected.memory);
  return equal;
}

static bool check_copy(ElementType to_type, ElementType from_type) {
  const int64_t rows = 1 + below(one_in(3) ? 3 : 70), columns = 1 + below(one_in(3) ? 3 : 70);
  const Matrix from = random_matrix(1, rows, columns, from_type),
               to = random_matrix(1, rows, columns, to_type);
  const Matrix expected = duplicate(&to);
  for (int64_t i = 0; i < rows * columns; i++) {
    const int64_t row = i / columns, column = i % columns;
    if (one_in(2))
      store(&from.view, 0, row, column, scalar_double((below(4001) - 2000) / 8.0, below(2)), TYPE_COMPLEX128);
    store(&expected.view, 0, row, column, load(&from.view, 0, row, column, from_type), from_type);
  }
  cpu_copy_matrix(&to.view, &from.view);
  free(from.memory);
  if (consume_equal(to, expected, 1)) return true;
  printf("wrong copy of %s to %s\n", type_name(from_type), type_name(to_type));
  return false;
}

static void multiply_slowly(const MatrixView *out, const Problem *problem) {
  const Epilogue *epilogue = &problem->epilogue;
  const ElementType sum_type = problem->sum_type, type = epilogue->type;
  for (int64_t i = 0; i < batch_count(&problem->batch) * problem->m * problem->n; i++) {
    const int64_t matrix = i / problem->n / problem->m, row = i / problem->n % problem->m,
                  column = i % problem->n;
    Scalar sum = problem->sums.data ? load(&problem->sums, matrix, row, column, sum_type) : scalar_zero();
    for (int64_t k = 0; k < problem->k; k++)
      sum = scalar_add(sum,
                       scalar_multiply(load(&problem->a, matrix, row, k, sum_type),
                                       load(&problem->b, matrix, k, column, sum_type), sum_type),
                       sum_type);
    Scalar value = scale_term(epilogue->alpha.value, scalar_convert(sum, sum_type, type), type);
    if (problem->c.data)
      value = scalar_add(
          value, scale_term(epilogue->beta.value, load(&problem->c, matrix, row, column, type), type), type);
    store(out, matrix, row, column, value, type);
  }
}

// Each size is tiny, ordinary or long, so that there are vectors, edges, several tiles and slices of k.
static void choose_sizes(Problem *problem, bool gram) {
  static const int limits[] = {1, 4, 20, 70, 200, 1500, 20000};
  double work;
  do {
    problem->m = 1 + below(limits[below(6)]);
    problem->n = gram ? problem->m : 1 + below(limits[below(7)]);
    problem->k = one_in(20) ? 0 : 1 + below(limits[below(7)]);
    problem->batch = (Batch){{one_in(4) ? 1 + below(20) : 1, 1, 1}};
    work = (double)(batch_count(&problem->batch) * (problem->m + 2) * (problem->n + 2) * (problem->k + 8));
  } while (work > (one_in(10) ? 1e7 : 3e5));
}

static bool check_product(int number) {
  static const ElementType sum_types[] = {TYPE_INT64,   TYPE_INT64,     TYPE_UINT64,    TYPE_FLOAT32,
                                          TYPE_FLOAT64, TYPE_COMPLEX64, TYPE_COMPLEX128};
  Problem problem = {.sum_type = sum_types[below(COUNT_OF(sum_types))]};
  const bool gram = one_in(5), integers = TYPE_IS_INTEGER(problem.sum_type);
  choose_sizes(&problem, gram);
  const int64_t batch = batch_count(&problem.batch), m = problem.m, n = problem.n;
  ElementType types[3];
  const int most = integers && one_in(2) ? TYPE_UINT8 : integers ? TYPE_UINT64 : problem.sum_type;
  for (int i = 0; i < 3; i++)
    types[i] = most != TYPE_UINT8 && !one_in(3) ? problem.sum_type : below(most + 1);
  if (most == TYPE_UINT8 && !one_in(3)) types[2] = TYPE_INT32;
  if (one_in(5)) types[2] = below(TYPE_COUNT);
  if (problem.sum_type == TYPE_FLOAT32 && one_in(2)) types[0] = types[1] = TYPE_BFLOAT16;

  const Matrix a = random_matrix(batch, m, problem.k, types[0]),
               b = random_matrix(batch, problem.k, n, types[1]);
  const Matrix c = random_matrix(batch, m, n, below(TYPE_COUNT)), out = random_matrix(batch, m, n, types[2]);
  const Matrix sums = random_matrix(batch, m, n, problem.sum_type);
  if (!integers) make_whole(&a.view, batch), make_whole(&b.view, batch);
  make_whole(&c.view, batch), make_whole(&out.view, batch), make_whole(&sums.view, batch);
  problem.a = a.view, problem.b = gram ? matrix_transpose(&a.view) : b.view, problem.out = out.view;
  if (problem.k == 0 && one_in(2)) problem.sums = sums.view;

  Epilogue *epilogue = &problem.epilogue;
  epilogue->type =
      integers && (!TYPE_IS_INTEGER(types[2]) || one_in(8)) ? TYPE_FLOAT32 + below(2) : problem.sum_type;
  epilogue->alpha.value =
      scalar_convert(scalar_double(one_in(3) ? 3 : 1, one_in(4)), TYPE_COMPLEX128, epilogue->type);
  epilogue->beta.value = scalar_convert(scalar_double(2, below(2)), TYPE_COMPLEX128, epilogue->type);
  if (one_in(3)) problem.c = one_in(2) ? c.view : out.view;

  const Matrix expected = duplicate(&out);
  multiply_slowly(&expected.view, &problem);
  CpuExplanation explanation;
  if (cpu_explain(&explanation, &problem, NULL) != STATUS_OK) abort();
  const char *kernel =
      one_in(2) ? explanation.kernel : explanation.candidates[below(explanation.candidate_count)];
  const Status status = cpu_multiply(&problem, kernel, NULL);
  free(a.memory), free(b.memory), free(c.memory), free(sums.memory);
  if (consume_equal(out, expected, batch) && status == STATUS_OK) return true;
  printf("wrong product %d: %s, %d of %d x %d x %d, %s by %s to %s%s\n", number, kernel, (int)batch, (int)m,
         (int)n, (int)problem.k, type_name(problem.a.type), type_name(problem.b.type), type_name(types[2]),
         gram ? ", Gram" : "");
  return false;
}

int main(int count, char **arguments) {
  const long products = count > 1 ? strtol(arguments[1], NULL, 10) : 1000;
  state = count > 2 ? strtoull(arguments[2], NULL, 10) : 0;
  int failures = 0;
  for (int i = 0; i < 3 * TYPE_COUNT * TYPE_COUNT; i++)
    failures += !check_copy(i % TYPE_COUNT, i / TYPE_COUNT % TYPE_COUNT);
  for (int i = 0; i < products; i++) failures += !check_product(i);
  printf("%s: %ld products, %d failures\n", cpu_instruction_set(), products, failures);
  return failures != 0;
}
