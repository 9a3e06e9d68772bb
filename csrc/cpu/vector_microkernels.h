// The microkernels for an a of a few rows: a part of microkernel.h, and included as often.

// Sweeps: b is read along a few of its rows at a time, as memory likes it, with their values of a in
// registers.
#define SWEPT_ROWS (8 / PARTS)

TARGET INLINE Vector KERNEL(sweep_vector)(const Vector *a_values, const char *b, int64_t b_step, int bytes) {
  Vector sums[2] = {0};
  UNROLLED for (int i = 0; i < SWEPT_ROWS * PARTS; i++) sums[i % PARTS] =
      MULTIPLY_ADD(sums[i % PARTS], a_values[i], KERNEL(load)(b + i / PARTS * b_step, bytes));
  return KERNEL(join)(sums[0], sums[1]);
}

TARGET static void KERNEL(sweep)(const Strip *given) {
  Strip strip = *given;
  const int64_t bytes = strip.columns * TYPE_BYTES(SUM_TYPE), whole = bytes / VECTOR_BYTES * VECTOR_BYTES;
  const int edge_bytes = (int)(bytes - whole);
  if (!strip.accumulate) memset(strip.sums, 0, bytes);
  // The edge stays in a register, since a partial load cannot be served from a recent store.
  Vector edge = edge_bytes ? KERNEL(load)(strip.sums + whole, edge_bytes) : (Vector){0};
  for (; strip.steps >= SWEPT_ROWS; strip.steps -= SWEPT_ROWS) {
    Vector a_values[SWEPT_ROWS * PARTS];
    UNROLLED for (int i = 0; i < SWEPT_ROWS * PARTS; i++) a_values[i] =
        KERNEL(broadcast)(strip.a + i / PARTS * strip.a_step + i % PARTS * sizeof(Lane));
    for (int64_t offset = 0; offset < whole; offset += VECTOR_BYTES) {
      const Vector sum = KERNEL(sweep_vector)(a_values, strip.b + offset, strip.b_step, VECTOR_BYTES);
      KERNEL(store)(strip.sums + offset, KERNEL(load)(strip.sums + offset, VECTOR_BYTES) + sum, VECTOR_BYTES);
    }
    if (edge_bytes) edge += KERNEL(sweep_vector)(a_values, strip.b + whole, strip.b_step, edge_bytes);
    strip.a += SWEPT_ROWS * strip.a_step, strip.b += SWEPT_ROWS * strip.b_step;
  }
  if (edge_bytes) KERNEL(store)(strip.sums + whole, edge, edge_bytes);
  Strip rest = strip;  // So that `strip` stays in registers.
  rest.accumulate = true;
  if (rest.steps) KERNEL(outer_1)(&rest);
}

// Dot products: the lanes of a vector lie along k. A complex row is multiplied twice, as it is and with its
// parts swapped. A fragment has as many sums as the outer product's.
#define DOT_COLUMNS 4
#define DOT_ROWS (PANEL_VECTORS == 4 ? 6 : 3)
#define DotSums KERNEL(DotSums)

typedef Vector DotSums[DOT_ROWS][DOT_COLUMNS];

TARGET INLINE void KERNEL(dot_step)(DotSums fragment, const char *a, int64_t a_row_stride,
                                    const char *const *b, int64_t offset, int rows, int first, int columns,
                                    int bytes) {
  Vector a_rows[DOT_ROWS];
  // With a constant bound, or clang fails to unroll around the portable partial load.
  UNROLLED for (int row = 0; row < DOT_ROWS; row++) if (row < rows * PARTS) a_rows[row] =
      row % PARTS ? KERNEL(exchange)(a_rows[row - row % PARTS], 1)
                  : KERNEL(load)(a + row / PARTS * a_row_stride + offset, bytes);
  UNROLLED for (int i = 0; i < columns; i++) {
    const Vector b_column = KERNEL(load)(b[i] + offset, bytes);
    UNROLLED for (int row = 0; row < rows * PARTS; row++) fragment[row][first + i] =
        MULTIPLY_ADD(fragment[row][first + i], a_rows[row], b_column);
  }
}

// Adds each lane to the one `distance` away. The lower of the two places gets that sum of x, the upper of y.
TARGET INLINE Vector KERNEL(fold)(Vector x, Vector y, int distance) {
  const Words indices = KERNEL(word_indices)();
  const Words blend = indices + (((indices & distance * LANE_WORDS) != 0) & LANES * LANE_WORDS);
  return (Vector)SHUFFLE((Words)x, (Words)y, blend) +
         KERNEL(exchange)((Vector)SHUFFLE((Words)y, (Words)x, blend), distance);
}

// Adds up the lanes of a row's `width` vectors all together, which leaves their sums side by side, and
// commits the first `columns` of those.
TARGET INLINE void KERNEL(dot_commit)(DotSums fragment, const Strip *strip, int row, int64_t first, int width,
                                      int columns) {
  Vector sums[2 * DOT_COLUMNS], signs = {0};
  UNROLLED for (int i = 0; i < LANES; i++) signs[i] = (Lane)(PARTS == 2 && i % 2 ? -1 : 1);
  int count = width * PARTS;
  UNROLLED for (int i = 0; i < count; i++) sums[i] =
      i % PARTS ? fragment[row * PARTS + i % PARTS][i / PARTS] : fragment[row * PARTS][i / PARTS] * signs;
  UNROLLED for (int level = 0; level < __builtin_ctz(LANES); level++) {
    const int distance = 1 << level;
    if (count == 1) sums[0] += KERNEL(exchange)(sums[0], distance);
    UNROLLED for (int i = 0; i < count / 2; i++) sums[i] =
        KERNEL(fold)(sums[2 * i], sums[2 * i + 1], distance);
    count = MAXIMUM(count / 2, 1);
  }
  char *address = strip->sums + row * strip->sums_row_stride + first * TYPE_BYTES(SUM_TYPE);
  UNROLLED for (int i = 0; i < count; i++, address += VECTOR_BYTES) {
    const int bytes = MINIMUM(columns * TYPE_BYTES(SUM_TYPE) - i * VECTOR_BYTES, VECTOR_BYTES);
    if (bytes <= 0) break;
    if (strip->accumulate) sums[i] += KERNEL(load)(address, bytes);
    KERNEL(store)(address, sums[i], bytes);
  }
}

// Past the edge, the last column is repeated.
TARGET INLINE void KERNEL(dot_fragment)(const Strip *strip, int64_t first, int rows, int columns) {
  const int64_t bytes = strip->steps * TYPE_BYTES(SUM_TYPE);
  const char *b[DOT_COLUMNS];
  UNROLLED for (int i = 0; i < DOT_COLUMNS; i++) b[i] =
      strip->b + (first + MINIMUM(i, columns - 1)) * strip->b_stride;
  DotSums fragment;
  UNROLLED for (int row = 0; row < rows * PARTS; row++) UNROLLED for (int i = 0; i < DOT_COLUMNS; i++)
      fragment[row][i] = (Vector){0};
  int64_t offset = 0;
  for (; offset + VECTOR_BYTES <= bytes; offset += VECTOR_BYTES)
    KERNEL(dot_step)(fragment, strip->a, strip->a_row_stride, b, offset, rows, 0, DOT_COLUMNS, VECTOR_BYTES);
  UNROLLED for (int i = 0; i < rows * PARTS * DOT_COLUMNS; i++)
      SETTLE(fragment[i / DOT_COLUMNS][i % DOT_COLUMNS]);
  if (offset < bytes)
    KERNEL(dot_step)(fragment, strip->a, strip->a_row_stride, b, offset, rows, 0, DOT_COLUMNS,
                     (int)(bytes - offset));
  UNROLLED for (int row = 0; row < rows; row++)
      KERNEL(dot_commit)(fragment, strip, row, first, DOT_COLUMNS, columns);
}

TARGET INLINE void KERNEL(dot)(const Strip *given, int rows) {
  const Strip strip = *given;  // Which no store can alias.
  int64_t first = 0;
  for (; rows == 1 && first + DOT_COLUMNS <= strip.columns; first += DOT_COLUMNS)
    KERNEL(dot_fragment)(&strip, first, rows, DOT_COLUMNS);
  for (; first < strip.columns; first += DOT_COLUMNS)
    KERNEL(dot_fragment)(&strip, first, rows, (int)MINIMUM(strip.columns - first, DOT_COLUMNS));
}

DEFINE_MICROKERNEL(dot, 1)
#if DOT_ROWS / PARTS >= 3
DEFINE_MICROKERNEL(dot, 2)
DEFINE_MICROKERNEL(dot, 3)
#endif
#if DOT_ROWS / PARTS == 6
DEFINE_MICROKERNEL(dot, 4)
DEFINE_MICROKERNEL(dot, 5)
DEFINE_MICROKERNEL(dot, 6)
#endif

// The fragment's columns take turns along k.
TARGET static void KERNEL(lone_dot)(const Strip *strip) {
  const int64_t bytes = strip->steps * TYPE_BYTES(SUM_TYPE);
  DotSums fragment = {0};
  int64_t offset = 0;
  while (offset + DOT_COLUMNS * VECTOR_BYTES <= bytes) {
    UNROLLED for (int i = 0; i < DOT_COLUMNS; i++, offset += VECTOR_BYTES)
        KERNEL(dot_step)(fragment, strip->a, 0, &strip->b, offset, 1, i, 1, VECTOR_BYTES);
  }
  for (; offset < bytes; offset += VECTOR_BYTES)
    KERNEL(dot_step)(fragment, strip->a, 0, &strip->b, offset, 1, 0, 1,
                     (int)MINIMUM(bytes - offset, VECTOR_BYTES));
  UNROLLED for (int row = 0; row < PARTS; row++) {
    UNROLLED for (int i = 1; i < DOT_COLUMNS; i++) fragment[row][0] += fragment[row][i];
  }
  KERNEL(dot_commit)(fragment, strip, 0, 0, 1, 1);
}
