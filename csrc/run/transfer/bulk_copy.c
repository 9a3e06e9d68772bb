#include "run/transfer/bulk_copy.h"

#include "cpu/copy.h"

#ifdef __x86_64__
#include <emmintrin.h>

enum { LINE = 64, PIECE = 4096, SHORTEST_ROW = 512 };

// One core's copy waits on latency. So this fetches the next piece as it goes, which the hardware would not
// do across pages or rows, and stores past the cache, which spares reading the destination first.
INLINE void copy_piece(char *to, const char *from, int64_t bytes, const char *next) {
  const int64_t head = MINIMUM(bytes, (int64_t)(-(uintptr_t)to % LINE));
  int64_t done = head;
  memcpy(to, from, (size_t)head);
  for (; done + LINE <= bytes; done += LINE) {
    __builtin_prefetch(next + done, 0, 2);
    for (int i = 0; i < LINE; i += (int)sizeof(__m128i))
      _mm_stream_si128((__m128i *)(to + done + i), _mm_loadu_si128((const __m128i *)(from + done + i)));
  }
  memcpy(to + done, from + done, (size_t)(bytes - done));
}

void bulk_copy(const MatrixView *to, const MatrixView *from) {
  const int64_t size = TYPE_BYTES(to->type), bytes = to->columns * size;
  if (to->type != from->type || to->flags != from->flags || to->column_stride != size ||
      from->column_stride != size || bytes < SHORTEST_ROW) {
    cpu_copy_matrix(to, from);
    return;
  }
  for (int64_t row = 0; row < to->rows; row++) {
    char *target = matrix_at(to, row, 0);
    const char *source = matrix_at(from, row, 0);
    for (int64_t done = 0, piece; done < bytes; done += piece) {
      piece = MINIMUM(bytes - done, PIECE - (int64_t)((uintptr_t)(target + done) % LINE));
      const char *next = done + piece < bytes ? source + done + piece : source + from->row_stride;
      copy_piece(target + done, source + done, piece, next);
    }
  }
  _mm_sfence();  // Such stores are not ordered with the one that will announce them.
}
#else
void bulk_copy(const MatrixView *to, const MatrixView *from) {
  cpu_copy_matrix(to, from);
}
#endif
