// Packing is Copy with Convert into scratch memory: a to contiguous rows, and b to panels.
#include "cpu/pack.h"

#include "cpu/copy.h"

enum { ROWS_AHEAD = 4 };  // Of b, to prefetch.

MatrixView pack_rows(char *to, const MatrixView *from, ElementType type, int group) {
  const int64_t bytes = from->columns * TYPE_BYTES(type);
  const int64_t padding = group == 1 ? 0 : ROUND_UP(from->columns, group) * TYPE_BYTES(type) - bytes;
  const MatrixView packed =
      matrix_of_rows(to, from->rows, from->columns, padded_stride(bytes + padding), type);
  cpu_copy_matrix(&packed, from);
  for (int64_t row = 0; padding && row < from->rows; row++)
    memset(matrix_at(&packed, row, from->columns), 0, padding);
  return packed;
}

// What is added to bytes of a, to bring them into the range of the instruction's type.
static int byte_shift(const MultiplyAdd *multiply_add, ElementType a_type) {
  if (multiply_add->group != BYTE_GROUP || a_type == multiply_add->a_type || a_type == TYPE_BOOL) return 0;
  return a_type == TYPE_INT8 ? 128 : -128;
}

void fetch_a(Strip *strip, const CpuPlan *plan, const MatrixView *band, char *scratch) {
  const MultiplyAdd *multiply_add = plan->multiply_add;
  if (multiply_add->loops) {
    multiply_add->loops->fetch_a(strip, multiply_add, band, scratch);
    return;
  }
  const MatrixView a = plan->a_in_place
                           ? *band
                           : pack_rows(scratch + SCRATCH_A, band, multiply_add->a_type, multiply_add->group);
  if (byte_shift(multiply_add, band->type))
    for (int64_t i = 0, bytes = a.rows * a.row_stride; i < bytes; i++) a.data[i] ^= (char)0x80;
  strip->a = a.data, strip->a_row_stride = a.row_stride,
  strip->a_step = a.column_stride * multiply_add->group;
}

// Reads along the rows, as memory likes it, and deals each row out to the panels.
static void deal_rows(char *panels, const Strip *strip, const MatrixView *rows, int64_t next_stride) {
  enum { PIECE = 32 };
  const int64_t step = strip->b_step, panel_stride = strip->b_stride;
  const int64_t bytes = rows->columns * TYPE_BYTES(rows->type);
  for (int64_t row = 0; row < rows->rows; row++) {
    const char *from = matrix_at(rows, row, 0), *end = from + bytes;
    char *to = panels + row * step;
    for (; end - from >= step; from += step, to += panel_stride) {
      for (int64_t i = 0; i < step; i += PIECE) {
        __builtin_prefetch(from + i + ROWS_AHEAD * next_stride, 0, 2);
        memcpy(to + i, from + i, PIECE);
      }
    }
    if (from < end) memcpy(to, from, end - from);
  }
}

static void pack_by_rows(char *panels, const Strip *strip, const MatrixView *block, ElementType type,
                         char *stage) {
  if (matrix_holds(block, type)) {
    deal_rows(panels, strip, block, block->row_stride);
    return;
  }
  enum { STAGED_ROWS = 4 };
  for (int64_t row = 0; row < block->rows; row += STAGED_ROWS) {
    const MatrixView rows = matrix_subview(block, row, 0, STAGED_ROWS, block->columns);
    const MatrixView converted = pack_rows(stage, &rows, type, 1);
    deal_rows(panels + row * strip->b_step, strip, &converted, 0);
  }
}

// The first step of a panel of byte groups: minus the shift of a, times the sum of each column.
static void write_starting_sums(int32_t *sums, const MatrixView *columns, int shift) {
  for (int64_t column = 0; column < columns->rows; column++) {
    const uint8_t *bytes = (const uint8_t *)matrix_at(columns, column, 0);
    const int bias = columns->type == TYPE_INT8 ? 128 : 0;
    int32_t sum = 0;
    for (int64_t k = 0; shift && k < columns->columns; k++) sum += (uint8_t)(bytes[k] ^ bias);
    sums[column] = -shift * (sum - bias * (int32_t)columns->columns);
  }
}

// Once columns are contiguous, each group is one 32-bit word, and the panel is their transpose.
static void pack_groups(char *panel, const Strip *strip, const MultiplyAdd *multiply_add,
                        const MatrixView *part, ElementType a_type, char *stage) {
  const MatrixView transposed = matrix_transpose(part);
  const MatrixView columns = pack_rows(stage, &transposed, multiply_add->b_type, multiply_add->group);
  if (multiply_add->group == BYTE_GROUP) {
    write_starting_sums((int32_t *)panel, &columns, byte_shift(multiply_add, a_type));
    panel += strip->b_step;
  }
  const MatrixView words = matrix_of_rows(stage, part->columns, strip->steps, columns.row_stride, TYPE_INT32);
  const MatrixView from = matrix_transpose(&words);
  const MatrixView to = matrix_of_rows(panel, strip->steps, part->columns, strip->b_step, TYPE_INT32);
  copy_bits(&to, &from);
}

static void pack_panels(Strip *strip, const MultiplyAdd *multiply_add, const MatrixView *block,
                        ElementType a_type, char *scratch) {
  char *panel = scratch + SCRATCH_B;
  const int64_t width = multiply_add->panel_columns;
  strip->b = panel;
  strip->b_step = width * TYPE_BYTES(multiply_add->sum_type);
  strip->b_stride = padded_stride((strip->steps + (multiply_add->group == BYTE_GROUP)) * strip->b_step);
  if (multiply_add->group == 1 && matrix_has_contiguous_rows(block)) {
    pack_by_rows(panel, strip, block, multiply_add->b_type, scratch + SCRATCH_STAGE);
    return;
  }
  for (int64_t column = 0; column < block->columns; column += width, panel += strip->b_stride) {
    const MatrixView part = matrix_subview(block, 0, column, block->rows, width);
    if (multiply_add->group > 1) {
      pack_groups(panel, strip, multiply_add, &part, a_type, scratch + SCRATCH_STAGE);
    } else {
      const MatrixView to =
          matrix_of_rows(panel, part.rows, part.columns, strip->b_step, multiply_add->b_type);
      cpu_copy_matrix(&to, &part);
    }
  }
}

void fetch_b(Strip *strip, const CpuPlan *plan, const MatrixView *block, ElementType a_type, char *scratch) {
  const MultiplyAdd *multiply_add = plan->multiply_add;
  if (multiply_add->loops) {
    multiply_add->loops->fetch_b(strip, multiply_add, block, scratch);
    return;
  }
  strip->steps = multiply_add->group == 1 ? block->rows : DIVIDE_UP(block->rows, multiply_add->group);
  if (plan->route == ROUTE_PACKED) {
    pack_panels(strip, multiply_add, block, a_type, scratch);
    return;
  }
  MatrixView b = plan->route == ROUTE_DOT ? matrix_transpose(block) : *block;
  if (!plan->b_in_place) b = pack_rows(scratch + SCRATCH_B, &b, multiply_add->b_type, 1);
  strip->b = b.data, strip->b_step = b.row_stride;
  strip->b_ahead =
      b.rows * b.columns * TYPE_BYTES(b.type) < NEAREST_CACHE_BYTES ? 0 : ROWS_AHEAD * b.row_stride;
  strip->b_stride =
      plan->route == ROUTE_DOT ? b.row_stride : (int64_t)multiply_add->panel_columns * TYPE_BYTES(b.type);
}
