// A Problem: one checked, broadcast, canonical product, as every back end takes it.
#pragma once
#include "core/coefficient.h"
#include "core/matrix_view.h"
#include "core/program.h"

typedef enum { PRECISION_DEFAULT, PRECISION_NATIVE, PRECISION_TF32 } Precision;

// out = program(alpha * sum + beta * c, arguments), converted once to out's type.
typedef struct {
  // What the sum and c are converted to, and the linear scaling is computed in: int64, uint64, float32,
  // float64, complex64 or complex128.
  ElementType type;
  Coefficient alpha, beta;
  MatrixView c;  // m x n, broadcast by zero strides. No data when there is no c, or beta is a host 0.
  const Program *program;  // NULL for none.
  int argument_count;
  MatrixView arguments[PROGRAM_MOST_ARGUMENTS];  // m x n, broadcast by zero strides.
} Epilogue;

// m, n and the batch are never empty. k is 0 when nothing is to be multiplied (also for a host alpha of 0):
// then the sum is `sums` where that has data, and otherwise zero, whatever alpha is. An axis of size 1 has
// stride 0. `out` overlaps no input, except that c or an argument may be the very same view.
typedef struct {
  int64_t m, n, k;
  Batch batch;
  MatrixView a, b, out;  // m x k, k x n and m x n.
  // int64 or uint64 when the operands are summed as integers; else float32, float64, complex64 or complex128.
  ElementType sum_type;
  MatrixView sums;  // m x n finished sums of `sum_type`, made earlier from parts of k.
  Epilogue epilogue;
  Precision precision;
} Problem;

// Whether b is a's transpose, which makes the sums symmetric.
bool problem_is_gram(const Problem *problem);

// How many of an integer sum's low bytes can reach the result.
int problem_wanted_sum_bytes(const Problem *problem);

// Whether integer sums may be kept in 32 bits: they fit an int32, or only their low 32 bits reach the result.
bool problem_sums_fit_32_bits(const Problem *problem);

// The same product as out.T = b.T @ a.T.
void problem_transpose(Problem *problem);

// Turns batch axes along which one operand is broadcast into more rows or columns, where strides allow.
void problem_fold_batch(Problem *problem);

// The views that are laid over the result: out, and those of c, sums and the arguments that have data.
enum { PROBLEM_MOST_RESULT_VIEWS = 3 + PROGRAM_MOST_ARGUMENTS };
int problem_result_views(MatrixView *views[PROBLEM_MOST_RESULT_VIEWS], Problem *problem);

// Replaces the epilogue by one that stores the plain sums in `sums`, an m x n view.
void problem_redirect_sums(Problem *problem, const MatrixView *sums);
