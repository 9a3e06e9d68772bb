// Copies elements between layouts unchanged: by rows, by a blocked transpose, or one by one.
#include <stdlib.h>

#include "cpu/copy.h"
#include "cpu/processor.h"
#include "cpu/vectors.h"

typedef uint8_t Bytes __attribute__((vector_size(16)));

// Alternates the elements of one half of x with those of the same half of y.
INLINE Bytes interleave(Bytes x, Bytes y, int half, int bytes) {
  Bytes indices = {0};
  UNROLLED for (int i = 0; i < 16; i++) indices[i] =
      (uint8_t)(i / bytes % 2 * 16 + half * 8 + i / bytes / 2 * bytes + i % bytes);
  return SHUFFLE(x, y, indices);
}

// Transposes a square of one vector a side, in as many rounds of interleaving as its side has bits.
INLINE void transpose_square(char *to, int64_t to_stride, const char *from, int64_t from_stride, int bytes) {
  const int side = 16 / bytes;
  Bytes rows[16], next[16];
  UNROLLED for (int i = 0; i < side; i++) memcpy(&rows[i], from + i * from_stride, sizeof(Bytes));
  UNROLLED for (int round = 1; round < side; round *= 2) {
    UNROLLED for (int i = 0; i < side; i++) next[i] =
        interleave(rows[i / 2], rows[i / 2 + side / 2], i % 2, bytes);
    UNROLLED for (int i = 0; i < side; i++) rows[i] = next[i];
  }
  UNROLLED for (int i = 0; i < side; i++) memcpy(to + i * to_stride, &rows[i], sizeof(Bytes));
}

INLINE void copy_singly(MatrixView to, MatrixView from, int bytes) {
  for (int64_t row = 0; row < to.rows; row++) {
    char *target = matrix_at(&to, row, 0);
    const char *source = matrix_at(&from, row, 0);
    if (from.column_stride == 0 && to.column_stride == bytes) {
      char element[16];
      memcpy(element, source, bytes);
      for (int64_t i = 0; i < to.columns; i++) memcpy(target + i * bytes, element, bytes);
    } else {
      for (int64_t i = 0; i < to.columns; i++)
        memcpy(target + i * to.column_stride, source + i * from.column_stride, bytes);
    }
  }
}

// `to` lies along rows and `from` along columns. Blocks one cache line square use all of each line that
// they touch, and the next columns of `from` are fetched meanwhile.
INLINE void copy_across(MatrixView to, MatrixView from, int bytes) {
  const int side = 16 / bytes, block = CACHE_LINE / bytes;
  const bool contiguous = to.column_stride == bytes && from.row_stride == bytes;
  for (int64_t left = 0; left < to.columns; left += block) {
    const int64_t width = MINIMUM(block, to.columns - left);
    const int64_t squares_width = contiguous ? width / side * side : 0;
    const int64_t squares_height = squares_width ? to.rows / side * side : 0;
    for (int64_t top = 0; top < squares_height; top += block) {
      const int64_t bottom = MINIMUM(top + block, squares_height);
      for (int64_t column = left; column < left + squares_width; column += side) {
        UNROLLED for (int i = 0; i < side; i++)
            __builtin_prefetch(matrix_at(&from, top, column + block + i), 0, 2);
        for (int64_t row = top; row < bottom; row += side)
          transpose_square(matrix_at(&to, row, column), to.row_stride, matrix_at(&from, row, column),
                           from.column_stride, bytes);
      }
    }
    for (int64_t row = squares_width < width ? 0 : squares_height; row < to.rows; row++)
      for (int64_t column = left + (row < squares_height ? squares_width : 0); column < left + width;
           column++)
        memcpy(matrix_at(&to, row, column), matrix_at(&from, row, column), bytes);
  }
}

INLINE void copy_elements(const MatrixView *to, const MatrixView *from, int bytes) {
  if (to->rows == 1 || from->row_stride == 0 || llabs(from->column_stride) <= llabs(from->row_stride)) {
    copy_singly(*to, *from, bytes);
    return;
  }
  enum { MOST_ROWS = 512 };  // Lines of `to` are then still in cache when the next block completes them.
  const bool is_usual = (bytes == 4 || bytes == 8) && to->column_stride == bytes && from->row_stride == bytes;
  const Loops *loops = processor()->set.loops;
  for (int64_t row = 0; row < to->rows; row += MOST_ROWS) {
    const MatrixView target = matrix_subview(to, row, 0, MOST_ROWS, to->columns),
                     source = matrix_subview(from, row, 0, MOST_ROWS, to->columns);
    if (is_usual && loops->transpose && target.rows > 1 && target.columns > 1)
      loops->transpose(&target, &source);
    else
      copy_across(target, source, bytes);
  }
}

void copy_bits(const MatrixView *to, const MatrixView *from) {
  const int bytes = TYPE_BYTES(to->type);
  if (to->column_stride == bytes && from->column_stride == bytes && to->columns * bytes >= 32) {
    for (int64_t row = 0; row < to->rows; row++)
      memcpy(matrix_at(to, row, 0), matrix_at(from, row, 0), to->columns * bytes);
    return;
  }
  switch (bytes) {
    case 1: copy_elements(to, from, 1); break;
    case 2: copy_elements(to, from, 2); break;
    case 4: copy_elements(to, from, 4); break;
    case 8: copy_elements(to, from, 8); break;
    default: copy_elements(to, from, 16);
  }
}
