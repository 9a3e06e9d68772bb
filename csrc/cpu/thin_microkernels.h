// A vector by a matrix too thin to fill the lanes: a part of microkernel.h, for the real floats.
// The matrix is dense, so its short lines are read as one run.

TARGET INLINE Lane KERNEL(lane_at)(const char *address) {
  Lane lane;
  memcpy(&lane, address, sizeof lane);
  return lane;
}

TARGET INLINE void KERNEL(add_lane)(const Strip *strip, int64_t column, Lane sum) {
  char *address = strip->sums + column * sizeof sum;
  if (strip->accumulate) sum += KERNEL(lane_at)(address);
  memcpy(address, &sum, sizeof sum);
}

// Each value of a is spread over the lanes that hold its row of b.
TARGET INLINE void KERNEL(sweep_short_rows)(const Strip *strip, int columns) {
  Vector sums[MOST_THIN] = {0};
  int64_t step = 0;
  for (; step + LANES <= strip->steps; step += LANES) {
    const Words a = (Words)KERNEL(load)(strip->a + step * sizeof(Lane), VECTOR_BYTES);
    UNROLLED for (int v = 0; v < columns; v++) {
      const Words words = KERNEL(word_indices)(), rows = (words / LANE_WORDS + v * LANES) / columns;
      const Vector b = KERNEL(load)(strip->b + step * strip->b_step + v * VECTOR_BYTES, VECTOR_BYTES);
      sums[v] = MULTIPLY_ADD(sums[v], (Vector)SHUFFLE(a, a, rows * LANE_WORDS + words % LANE_WORDS), b);
    }
  }
  UNROLLED for (int column = 0; column < columns; column++) {
    Lane sum = 0;
    UNROLLED for (int i = column; i < columns * LANES; i += columns) sum += sums[i / LANES][i % LANES];
    for (int64_t i = step; i < strip->steps; i++)
      sum += KERNEL(lane_at)(strip->a + i * sizeof sum) *
             KERNEL(lane_at)(strip->b + (i * columns + column) * sizeof sum);
    KERNEL(add_lane)(strip, column, sum);
  }
}

// A dot product with any strides, in enough sums to hide an addition's latency.
TARGET INLINE void KERNEL(sweep_one_column)(const Strip *strip) {
  Lane sums[4] = {0};
  const char *a = strip->a, *b = strip->b;
  int64_t left = strip->steps;
  for (; left >= COUNT_OF(sums); left -= COUNT_OF(sums)) {
    UNROLLED for (int i = 0; i < COUNT_OF(sums); i++, a += strip->a_step, b += strip->b_step) sums[i] +=
        KERNEL(lane_at)(a) * KERNEL(lane_at)(b);
  }
  for (; left > 0; left--, a += strip->a_step, b += strip->b_step)
    sums[0] += KERNEL(lane_at)(a) * KERNEL(lane_at)(b);
  KERNEL(add_lane)(strip, 0, (sums[0] + sums[1]) + (sums[2] + sums[3]));
}

// The strip has one column, or is dense and has up to MOST_THIN.
TARGET static void KERNEL(thin_sweep)(const Strip *strip) {
  if (strip->columns == 1) KERNEL(sweep_one_column)(strip);
  if (strip->columns == 2) KERNEL(sweep_short_rows)(strip, 2);
  if (strip->columns == 3) KERNEL(sweep_short_rows)(strip, 3);
  if (strip->columns == 4) KERNEL(sweep_short_rows)(strip, 4);
}

// The compiler takes the columns apart with shuffles. So shallow a product is one block.
TARGET INLINE void KERNEL(dot_short_columns)(char *restrict sums, const char *restrict a,
                                             const char *restrict b, int64_t columns, int depth) {
  for (int64_t column = 0; column < columns; column++) {
    Lane sum = 0;
    UNROLLED for (int i = 0; i < depth; i++) sum +=
        KERNEL(lane_at)(a + i * sizeof sum) * KERNEL(lane_at)(b + (column * depth + i) * sizeof sum);
    memcpy(sums + column * sizeof sum, &sum, sizeof sum);
  }
}

TARGET static void KERNEL(thin_dot)(const Strip *strip) {
  if (strip->steps == 2) KERNEL(dot_short_columns)(strip->sums, strip->a, strip->b, strip->columns, 2);
  if (strip->steps == 3) KERNEL(dot_short_columns)(strip->sums, strip->a, strip->b, strip->columns, 3);
  if (strip->steps == 4) KERNEL(dot_short_columns)(strip->sums, strip->a, strip->b, strip->columns, 4);
}
