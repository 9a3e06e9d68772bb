// Copy with Convert. What is strided or flagged passes, a block at a time, through plain runs on the stack.
#include "cpu/copy.h"

#include <stdlib.h>

#include "cpu/multiply_add.h"

enum { BLOCK_BYTES = 8192 };

static void swap_bytes(char *run, int64_t count, ElementType type) {
  const int bytes = TYPE_BYTES(TYPE_REAL_PART(type));
  const int64_t parts = TYPE_IS_COMPLEX(type) ? 2 * count : count;
  for (int64_t i = 0; bytes == 2 && i < parts; i++)
    ((Word16 *)run)[i] = __builtin_bswap16(((Word16 *)run)[i]);
  for (int64_t i = 0; bytes == 4 && i < parts; i++)
    ((Word32 *)run)[i] = __builtin_bswap32(((Word32 *)run)[i]);
  for (int64_t i = 0; bytes == 8 && i < parts; i++)
    ((Word64 *)run)[i] = __builtin_bswap64(((Word64 *)run)[i]);
}

INLINE void resolve_as(char *run, int64_t count, ElementType type, ElementFlags flags) {
  for (int64_t i = 0; i < count; i++)
    run_store(run, i, scalar_resolve(run_load(run, i, type), type, flags), type);
}

static void resolve_signs(char *run, int64_t count, ElementType type, ElementFlags flags) {
  flags &= ELEMENT_CONJUGATED | ELEMENT_NEGATED;
  if (flags == ELEMENT_CONJUGATED && type == TYPE_COMPLEX64)
    resolve_as(run, count, TYPE_COMPLEX64, ELEMENT_CONJUGATED);
  else if (flags == ELEMENT_CONJUGATED && type == TYPE_COMPLEX128)
    resolve_as(run, count, TYPE_COMPLEX128, ELEMENT_CONJUGATED);
  else if (flags)
    resolve_as(run, count, type, flags);
}

static MatrixView run_like(char *run, const MatrixView *view) {
  return matrix_of_rows(run, view->rows, view->columns, view->columns * TYPE_BYTES(view->type), view->type);
}

static void convert_block(const MatrixView *to, const MatrixView *from) {
  ALIGNED(CACHE_LINE) char loaded[BLOCK_BYTES], converted[BLOCK_BYTES];
  const int64_t count = to->rows * to->columns;
  const MatrixView source = run_like(loaded, from);
  const MatrixView target = run_like(from->type == to->type ? loaded : converted, to);
  copy_bits(&source, from);
  if (from->flags & ELEMENT_BYTE_SWAPPED) swap_bytes(loaded, count, from->type);
  resolve_signs(loaded, count, from->type, matrix_encoding(from));
  if (from->type != to->type) convert_run(converted, to->type, loaded, from->type, count);
  resolve_signs(target.data, count, to->type, matrix_encoding(to));
  if (to->flags & ELEMENT_BYTE_SWAPPED) swap_bytes(target.data, count, to->type);
  copy_bits(to, &target);
}

static bool is_plain_runs(const MatrixView *view) {
  return matrix_has_contiguous_rows(view) && !matrix_encoding(view) && !(view->flags & ELEMENT_MISALIGNED);
}

static bool is_one_run(const MatrixView *view) {
  return view->row_stride == view->columns * view->column_stride;
}

void cpu_copy_matrix(const MatrixView *to, const MatrixView *from) {
  if (to->rows == 0 || to->columns == 0) return;
  // Walk along `to`, and along as long a row as possible.
  const bool by_columns =
      to->columns == 1 || (to->rows > 1 && llabs(to->row_stride) < llabs(to->column_stride));
  MatrixView target = by_columns ? matrix_transpose(to) : *to;
  MatrixView source = by_columns ? matrix_transpose(from) : *from;
  if (is_one_run(&target) && is_one_run(&source)) {
    target.columns = source.columns = target.rows * target.columns;
    target.rows = source.rows = 1;
  }

  if (types_share_bits(source.type, target.type) && matrix_encoding(&source) == matrix_encoding(&target)) {
    copy_bits(&target, &source);
  } else if (is_plain_runs(&target) && is_plain_runs(&source) && (target.columns >= 32 || target.rows == 1)) {
    for (int64_t row = 0; row < target.rows; row++)
      convert_run(matrix_at(&target, row, 0), target.type, matrix_at(&source, row, 0), source.type,
                  target.columns);
  } else {
    const int64_t room = BLOCK_BYTES / MAXIMUM(TYPE_BYTES(source.type), TYPE_BYTES(target.type));
    const bool across = source.rows > 1 && llabs(source.row_stride) < llabs(source.column_stride);
    const int64_t columns = MINIMUM(target.columns, across ? MAXIMUM(32, room / 64) : room),
                  rows = room / columns;
    for (int64_t row = 0; row < target.rows; row += rows) {
      for (int64_t column = 0; column < target.columns; column += columns) {
        const MatrixView target_block = matrix_subview(&target, row, column, rows, columns);
        const MatrixView source_block = matrix_subview(&source, row, column, rows, columns);
        convert_block(&target_block, &source_block);
      }
    }
  }
}
