// The epilogue: program(alpha * sum + beta * c, arguments), for one element at a time.
//
// Macros: PRODUCT_TYPE, the problem's type of sum; EPILOGUE_TYPE; OUT_FORM and C_FORM; SCALED and C_SCALED, 0
// if alpha or beta is left out for being 1; ALPHA_FORM and BETA_FORM, absent unless the value lies on the
// GPU; LONG_PROGRAM; PROGRAM_LENGTH, PROGRAM(INSTRUCTION) and PROGRAM_TYPE, the type of its value;
// ARGUMENT_COUNT and ARGUMENTS(ARGUMENT).
#pragma once
#include "kernels/run.h"
#include "kernels/schedule/runs.h"
#include "kernels/sink/program.h"
#include "kernels/sink/scaling.h"

#define OUT_TYPE FORM_TYPE(OUT_FORM)
#define OUT_BYTES FORM_BYTES(OUT_FORM)

// A view with its origin moved, so that elements are reached by small constant offsets.
typedef struct {
  char *origin;
  int64_t row_stride, column_stride;
} Window;

INLINE Window window_open(const MatrixView *view, Form form, BatchCoordinate batch, int64_t row,
                          int64_t column) {
  Window window = {view->data, form_row_stride(view, form), form_column_stride(view, form)};
  window.origin += matrix_batch_offset(view, batch) + row * window.row_stride + column * window.column_stride;
  return window;
}

// The compiler would take an input's origin apart again, and add its pieces anew for every element.
INLINE Window input_open(const MatrixView *view, Form form, BatchCoordinate batch, int64_t row,
                         int64_t column) {
  Window window = window_open(view, form, batch, row, form & FORM_PAIRS ? column - column % 2 : column);
  window.origin = (char *)disguised((int64_t)window.origin);
  return window;
}

// Offsets are never negative, and unsigned ones widen for free.
INLINE char *window_at(const Window *window, uint32_t row, uint32_t column) {
  return window->origin + row * window->row_stride + column * window->column_stride;
}

typedef struct {
  const EpilogueParameters *parameters;
  Scalar alpha, beta;
  int rows, columns;          // That the result has from the origin on.
  int last_row, last_column;  // Of the inputs, whose origin is the nearest one inside the result.
  bool has_every_column;      // That will be read. A caller that knows so can spare the loads their clamps.
  Window out, c, arguments[ARGUMENT_COUNT + 1];
} EpilogueState;

INLINE Scalar coefficient_read(const Coefficient *coefficient, Form form) {
  if (form == FORM_ABSENT) return coefficient->value;
  return scalar_load(coefficient->address, FORM_TYPE(form), FORM_FLAGS(form), EPILOGUE_TYPE);
}

// The half of epilogue_open that reads no memory, and so may come before the wait for the previous kernel.
INLINE void epilogue_locate(EpilogueState *epilogue, const EpilogueParameters *parameters, const Work *work,
                            int64_t row, int64_t column) {
  epilogue->parameters = parameters, epilogue->has_every_column = false;
  epilogue->rows = shortened(work_end(work, CUT_ROWS, parameters->out.rows) - row);
  epilogue->columns = shortened(work_end(work, CUT_COLUMNS, parameters->out.columns) - column);
  epilogue->out = window_open(&parameters->out, OUT_FORM, work->out_batch, row, column);
  row = MINIMUM(row, parameters->out.rows - 1), column = MINIMUM(column, parameters->out.columns - 1);
  epilogue->last_row = shortened(parameters->out.rows - 1 - row);
  epilogue->last_column = shortened(parameters->out.columns - 1 - column);
  if (C_FORM != FORM_ABSENT) epilogue->c = input_open(&parameters->c, C_FORM, work->batch, row, column);
#define ARGUMENT(i, form) \
  epilogue->arguments[i] = input_open(&parameters->arguments[i], form, work->batch, row, column);
  ARGUMENTS(ARGUMENT)
#undef ARGUMENT
}

INLINE void epilogue_read_coefficients(EpilogueState *epilogue, const EpilogueParameters *parameters) {
  epilogue->alpha = coefficient_read(&parameters->alpha, ALPHA_FORM);
  epilogue->beta = coefficient_read(&parameters->beta, BETA_FORM);
}

INLINE void epilogue_open(EpilogueState *epilogue, const EpilogueParameters *parameters, const Work *work,
                          int64_t row, int64_t column) {
  epilogue_read_coefficients(epilogue, parameters);
  epilogue_locate(epilogue, parameters, work, row, column);
}

INLINE bool epilogue_contains(const EpilogueState *epilogue, int row, int column) {
  return row < epilogue->rows && column < epilogue->columns;
}

// An input's element. Outside the result it is the nearest one inside: loads without predicates can merge
// where the input is broadcast.
INLINE Scalar epilogue_read(const EpilogueState *epilogue, const Window *input, Form form, int row,
                            int column, ElementType to) {
  const int count = form & FORM_PAIRS ? 2 : 1;
  const uint32_t first = epilogue->has_every_column ? (uint32_t)(column & -count)
                                                    : lesser(column & -count, epilogue->last_column & -count);
  uint32_t words[4];
  run_fetch(words, window_at(input, lesser(row, epilogue->last_row), first), FORM_BYTES(form), count, count,
            form);
  return run_value(words, column & (count - 1), form, to);
}

// The lanes of a warp ask for an input's share of a tile, so that it is near when the sums are done.
INLINE void window_prefetch(const EpilogueState *epilogue, const Window *input, Form form, int rows,
                            int columns) {
  const int step = form & FORM_CONTIGUOUS ? 32 / FORM_BYTES(form) : columns;  // A sector each.
  const int lines = DIVIDE_UP(columns, step), count = (form & FORM_SAME_ROWS ? 1 : rows) * lines;
  ROLLED
  for (int i = thread_index() % 32; i < count; i += 32) {
    if (!epilogue_contains(epilogue, i / lines, i % lines * step)) continue;
    const char *address = window_at(input, i / lines, i % lines * step);
    if (form & (FORM_SAME_ROWS | FORM_SAME_COLUMNS))
      prefetch_near(address);
    else
      prefetch_far(address);
  }
}

INLINE void epilogue_prefetch(const EpilogueParameters *parameters, const Work *work, int64_t row,
                              int64_t column, int rows, int columns) {
  EpilogueState epilogue;
  epilogue_open(&epilogue, parameters, work, row, column);
  if (C_FORM != FORM_ABSENT) window_prefetch(&epilogue, &epilogue.c, C_FORM, rows, columns);
#define ARGUMENT(i, form) window_prefetch(&epilogue, &epilogue.arguments[i], form, rows, columns);
  ARGUMENTS(ARGUMENT)
#undef ARGUMENT
}

#if PROGRAM_LENGTH > 0
INLINE Scalar epilogue_argument(const EpilogueState *epilogue, int index, int row, int column,
                                ElementType to) {
#define ARGUMENT(i, form) \
  if (index == (i)) return epilogue_read(epilogue, &epilogue->arguments[i], form, row, column, to);
  ARGUMENTS(ARGUMENT)
#undef ARGUMENT
  return scalar_zero();
}
#endif

// alpha * sum + beta * c at an offset from the origin, of EPILOGUE_TYPE, from a sum of `sum_type`.
INLINE Scalar epilogue_scale(const EpilogueState *epilogue, Scalar sum, ElementType sum_type, int row,
                             int column) {
  const Scaling how = {
      EPILOGUE_TYPE,           SCALED, C_FORM != FORM_ABSENT, C_SCALED, ALPHA_FORM != FORM_ABSENT,
      BETA_FORM != FORM_ABSENT};
  // A sum that was kept wider is rounded as it would be on its way through memory.
  if (!TYPE_IS_INTEGER(sum_type)) sum = scalar_convert(sum, sum_type, PRODUCT_TYPE), sum_type = PRODUCT_TYPE;
  const Scalar c =
      how.has_c ? epilogue_read(epilogue, &epilogue->c, C_FORM, row, column, EPILOGUE_TYPE) : scalar_zero();
  return linear_scaling(how, epilogue->alpha, scalar_convert(sum, sum_type, EPILOGUE_TYPE), epilogue->beta,
                        c);
}

// The result's element there, of PROGRAM_TYPE.
INLINE Scalar epilogue_apply(const EpilogueState *epilogue, Scalar sum, ElementType sum_type, int row,
                             int column) {
  Scalar value = epilogue_scale(epilogue, sum, sum_type, row, column);
#if PROGRAM_LENGTH > 0
#define READ_ARGUMENT(index, to) epilogue_argument(epilogue, index, row, column, to)
  PROGRAM_RUN(value, epilogue->parameters->constants);
#endif
  return value;
}

// Rounds and stores those of up to 4 neighbouring values that lie inside the result.
INLINE void epilogue_store(const EpilogueState *epilogue, const Scalar *values, int count, int row,
                           int column) {
  uint32_t words[RUN_WORDS(4, OUT_TYPE)];
  run_encode(words, values, count, PROGRAM_TYPE, OUT_FORM);
  const int valid = row < epilogue->rows ? epilogue->columns - column : 0;
  run_store(window_at(&epilogue->out, row, column), epilogue->out.column_stride, words, count, valid,
            OUT_FORM);
}

// Ends a kernel without tiles: adds up what the lanes of a run hold, and has the first store the results.
INLINE void epilogue_finish_run(const EpilogueParameters *parameters, const RunGrid *grid, const Work *work,
                                bool present, Scalar *sums, int count, ElementType sum_type) {
  lanes_add_up(sums, count, sum_type, run_lanes(grid));
  if (!present || run_lane(grid) > 0) return;
  EpilogueState epilogue;
  epilogue_open(&epilogue, parameters, work, work->row, work->column);
  UNROLL (i, count) sums[i] = epilogue_apply(&epilogue, sums[i], sum_type, 0, i);
  epilogue_store(&epilogue, sums, count, 0, 0);
}
