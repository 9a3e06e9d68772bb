#include "core/reduction.h"

#include <inttypes.h>

enum { LEAST_BAND_LINES = 1024 };  // So that b is not read again for only a few rows.

static bool is_reduced(const Reduction *reduction, int axis) {
  const int from_end = reduction->lines.rank - 1 - axis;
  return from_end < 2 && reduction->axes >> from_end & 1;
}

static Status check_results(Reduction *reduction, int64_t spacing) {
  const int64_t length = reduction->length;
  for (Reduced *result = reduction->results; result < reduction->results + reduction->result_count;
       result++) {
    const Reducer *reducer = &result->reducer;
    result->length = length, result->spacing = spacing;
    if (FOLD_CHOOSES(reducer->fold) && result->gives != GIVES_TRUTH && reducer->width > length)
      return length
                 ? fail(STATUS_VALUE_ERROR, "topk's k is %" PRId64 ", but the axis has %" PRId64 " elements",
                        reducer->width, length)
                 : fail(STATUS_VALUE_ERROR, "epilogue takes a minimum, maximum or topk of an empty axis");
    if (result->gives == GIVES_INDEX && result->type == TYPE_INT32 && length > INT32_MAX)
      return fail(STATUS_TYPE_ERROR, "the indices need int64, which JAX holds only with jax_enable_x64");
  }
  return STATUS_OK;
}

Status reduction_check(Reduction *reduction, const TensorView *shape, bool has_columns) {
  TensorView *lines = &reduction->lines;
  tensor_assign(lines, shape);
  lines->data = role_placeholder(ROLE_OUT), lines->type = TYPE_UINT8, lines->flags = 0;
  int64_t elements = 0, count = 1;
  if (!tensor_make_compact(lines, &elements) || elements > (int64_t)1 << 56)
    return fail(STATUS_VALUE_ERROR, "the product has shape %s, but a reduction takes at most 2^56 elements",
                tensor_shape_text(shape).text);
  reduction->length = 1;
  for (int axis = lines->rank - 1; axis >= 0; axis--) {
    const bool reduced = is_reduced(reduction, axis);
    lines->strides[axis] = reduced ? 0 : count;
    *(reduced ? &reduction->length : &count) *= lines->sizes[axis];
    if (reduced && lines->sizes[axis] == 0) lines->sizes[axis] = 1;
  }

  reduction->line_count = count;

  // Over both axes, the longer is folded first.
  const bool both = reduction->axes == 3;
  const int64_t columns = lines->rank > 0 ? lines->sizes[lines->rank - 1] : 1;
  const int64_t rows = both ? lines->sizes[lines->rank - 2] : 1;
  reduction->transposed = both ? rows > columns : reduction->axes == 2 || !has_columns;
  reduction->whole = MINIMUM(rows, columns) > 1;
  reduction->row_step = !reduction->whole ? 0 : reduction->transposed ? 1 : columns;
  reduction->column_step = both && reduction->transposed ? columns : 1;
  TRY(check_results(reduction, reduction->axes == 2 ? columns : 1));
  const Reducer *last = &reduction->reducers[reduction->reducer_count - 1];
  reduction->line_bytes = (last->offset + last->width) * (int64_t)sizeof(Partial);
  return STATUS_OK;
}

Status reduction_result(TensorView *result, int64_t *bytes, const Reduction *reduction, int index) {
  const Reducer *reducer = &reduction->results[index].reducer;
  result->type = reduction->results[index].type, result->rank = 0;
  for (int axis = 0; axis < reduction->lines.rank; axis++) {
    if (!is_reduced(reduction, axis))
      result->sizes[result->rank++] = reduction->lines.sizes[axis];
    else if (reduction->keeps_axes[index])
      result->sizes[result->rank++] = reducer_selects(reducer) ? reducer->width : 1;
  }
  return tensor_make_compact(result, bytes)
             ? STATUS_OK
             : fail(STATUS_MEMORY_ERROR, "a result, of shape %s, has more bytes than any memory",
                    tensor_shape_text(result).text);
}

MatrixView reduction_rows(const Reduction *reduction, int index, int64_t rows) {
  const Reduced *result = &reduction->results[index];
  const int64_t width = reducer_selects(&result->reducer) ? result->reducer.width : 1,
                bytes = TYPE_BYTES(result->type);
  return (MatrixView){result->data, rows, width, width * bytes, bytes, .type = result->type};
}

void reduction_band_sizes(int64_t sizes[AXES], const Problem *problem, int64_t limit) {
  const Reduction *reduction = problem->epilogue.reduction;
  const int64_t bytes = reduction->line_bytes;
  const int64_t lines = MINIMUM(MAXIMUM(TALLY_BYTES / bytes, LEAST_BAND_LINES), limit / bytes);
  problem_piece_sizes(sizes, problem, MAXIMUM(lines, reduction->whole ? problem->m : 1), problem->n);
}

int64_t tally_bytes(const Problem *band, int64_t parts) {
  return batch_count(&band->batch) * band->m * parts * band->epilogue.reduction->line_bytes;
}

Tally tally_open(char *memory, const Problem *band, int64_t parts) {
  const int64_t bytes = band->epilogue.reduction->line_bytes;
  Tally tally = {.partials = {memory, band->m, parts, parts * bytes, .column_stride = bytes}};
  for (int64_t axis = 0, stride = band->m * parts * bytes; axis < BATCH_RANK;
       stride *= band->batch.sizes[axis++])
    tally.partials.batch_strides[axis] = stride;
  return tally;
}

MatrixView rows_from(const MatrixView *view, const int64_t origin[AXES]) {
  BatchCoordinate matrix;
  memcpy(matrix.along, origin + AXIS_BATCH, sizeof matrix.along);
  MatrixView rows = *view;
  rows.data = matrix_at(view, origin[AXIS_M], 0) + matrix_batch_offset(view, matrix);
  return rows;
}

Tally tally_of_piece(const Tally *tally, const Reduction *reduction, const int64_t origin[AXES]) {
  const int64_t skipped = origin[AXIS_M] * reduction->row_step + origin[AXIS_N] * reduction->column_step;
  return (Tally){rows_from(&tally->partials, origin), tally->first_index + skipped,
                 skipped ? NULL : tally->floors};
}

MatrixView tally_by_lines(const Tally *tally, const Reduction *reduction) {
  MatrixView lines = tally->partials;
  if (reduction->whole) lines.columns *= lines.rows, lines.rows = 1;
  return lines;
}
