// Transposes of 4-byte and 8-byte elements, in patches of 16 bytes of a column by up to 32 of a row. Loads
// put a patch's halves in place, so no shuffle crosses between them. The last patch overlaps its neighbour.
#ifdef __x86_64__
#include <immintrin.h>

#include "cpu/copy.h"
#include "cpu/prefetch.h"
#include "cpu/vectors.h"

#define TARGET __attribute__((target("avx2")))

enum { HALF = 16 };

typedef struct {
  char *to;
  const char *from;
  int64_t to_stride, from_stride, rows, columns;
} Transpose;

TARGET INLINE __m256i interleave(__m256i x, __m256i y, bool high, int bytes) {
  if (bytes == 4) return high ? _mm256_unpackhi_epi32(x, y) : _mm256_unpacklo_epi32(x, y);
  return high ? _mm256_unpackhi_epi64(x, y) : _mm256_unpacklo_epi64(x, y);
}

TARGET INLINE void move_patch(Transpose all, int64_t row, int64_t column, int halves, int bytes) {
  const int side = HALF / bytes;
  const char *from = all.from + column * all.from_stride + row * bytes;
  __m256i lines[4], next[4];
  UNROLLED for (int i = 0; i < side; i++, from += all.from_stride) {
    lines[i] = _mm256_castsi128_si256(_mm_loadu_si128((const __m128i *)from));
    if (halves == 2)
      lines[i] = _mm256_inserti128_si256(
          lines[i], _mm_loadu_si128((const __m128i *)(from + side * all.from_stride)), 1);
  }
  UNROLLED for (int round = 1; round < side; round *= 2) {
    UNROLLED for (int i = 0; i < side; i++) next[i] =
        interleave(lines[i / 2], lines[i / 2 + side / 2], i % 2, bytes);
    UNROLLED for (int i = 0; i < side; i++) lines[i] = next[i];
  }
  char *to = all.to + row * all.to_stride + column * bytes;
  UNROLLED for (int i = 0; i < side; i++, to += all.to_stride) {
    if (halves == 2) _mm256_storeu_si256((__m256i *)to, lines[i]);
    if (halves == 1) _mm_storeu_si128((__m128i *)to, _mm256_castsi256_si128(lines[i]));
  }
}

// Two patches side by side fill a cache line of each row. The next such columns are fetched meanwhile.
TARGET INLINE void move_patches(Transpose all, int halves, int bytes) {
  const int side = HALF / bytes, width = halves * side;
  for (int64_t left = 0; left < all.columns; left += 2 * (int64_t)width) {
    const int64_t first = MINIMUM(left, all.columns - width),
                  second = MINIMUM(left + width, all.columns - width);
    for (int64_t top = 0; top < all.rows; top += side) {
      const int64_t row = MINIMUM(top, all.rows - side), turn = top / side % 4;
      const char *ahead =
          all.from + (left + 2 * (int64_t)width + turn * side) * all.from_stride + top * bytes;
      UNROLLED for (int i = 0; halves == 2 && i < side; i++) prefetch_line(ahead + i * all.from_stride);
      move_patch(all, row, first, halves, bytes);
      if (second > first) move_patch(all, row, second, halves, bytes);
    }
  }
}

// Where the short lines are dense, their stride is a constant, and the compiler uses shuffles.
TARGET INLINE void move_few_rows(char *restrict to, int64_t to_stride, const char *restrict from,
                                 int64_t from_stride, int64_t columns, int rows, int bytes) {
  for (int64_t column = 0; column < columns; column++)
    UNROLLED for (int row = 0; row < rows; row++)
        memcpy(to + row * to_stride + column * bytes, from + column * from_stride + row * bytes, bytes);
}

TARGET INLINE void move_few_columns(char *restrict to, int64_t to_stride, const char *restrict from,
                                    int64_t from_stride, int64_t rows, int columns, int bytes) {
  for (int64_t row = 0; row < rows; row++)
    UNROLLED for (int column = 0; column < columns; column++)
        memcpy(to + row * to_stride + column * bytes, from + column * from_stride + row * bytes, bytes);
}

TARGET INLINE void move_thin(Transpose all, int few, int bytes) {
  const int64_t dense = few * (int64_t)bytes;
  if (all.rows == few && all.from_stride == dense)
    move_few_rows(all.to, all.to_stride, all.from, dense, all.columns, few, bytes);
  else if (all.rows == few)
    move_few_rows(all.to, all.to_stride, all.from, all.from_stride, all.columns, few, bytes);
  else if (all.to_stride == dense)
    move_few_columns(all.to, dense, all.from, all.from_stride, all.rows, few, bytes);
  else
    move_few_columns(all.to, all.to_stride, all.from, all.from_stride, all.rows, few, bytes);
}

TARGET INLINE void transpose_as(Transpose all, int bytes) {
  const int64_t least = MINIMUM(all.rows, all.columns);
  if (least == 2)
    move_thin(all, 2, bytes);
  else if (least == 3)
    move_thin(all, 3, bytes);
  else if (bytes == 4 && all.columns < 8)
    move_patches(all, 1, bytes);
  else
    move_patches(all, 2, bytes);
}

TARGET void avx2_transpose(const MatrixView *to, const MatrixView *from) {
  const Transpose all = {to->data, from->data, to->row_stride, from->column_stride, to->rows, to->columns};
  if (to->column_stride == 4)
    transpose_as(all, 4);
  else
    transpose_as(all, 8);
}
#endif
