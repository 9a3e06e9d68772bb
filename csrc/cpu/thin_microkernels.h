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

// Adds up each `depth` neighbours in a run of as many vectors. Once that is odd, the terms at one place in
// their sums all lie in different lanes, so blends gather them and one shuffle sorts them.
TARGET INLINE Vector KERNEL(add_neighbours)(Vector *run, int depth) {
  const Words words = KERNEL(word_indices)(), lanes = words / LANE_WORDS, within = words % LANE_WORDS;
  const Words even = 2 * lanes * LANE_WORDS + within;
  const int halvings = __builtin_ctz(depth), odd = depth >> halvings;
  UNROLLED for (int round = 1; round <= halvings; round++) {
    const int count = depth >> round;
    UNROLLED for (int v = 0; v < count; v++) {
      const Words x = (Words)run[2 * v], y = (Words)run[2 * v + 1];
      run[v] = (Vector)SHUFFLE(x, y, even) + (Vector)SHUFFLE(x, y, even + LANE_WORDS);
    }
  }
  Vector sums = {0};
  UNROLLED for (int place = 0; place < odd; place++) {
    Words terms = (Words)run[0];
    UNROLLED for (int v = 1; v < odd; v++) terms =
        SHUFFLE(terms, (Words)run[v], words + (((lanes + v * LANES) % odd == place) & LANES * LANE_WORDS));
    sums += (Vector)SHUFFLE(terms, terms, (lanes * odd + place) % LANES * LANE_WORDS + within);
  }
  return sums;
}

// A vector of columns at a time, and the last from a copy. So shallow a product is one block.
TARGET INLINE void KERNEL(dot_short_columns)(const Strip *strip, int depth) {
  Lane repeated[MOST_THIN_DEPTH * LANES], last[MOST_THIN_DEPTH * LANES];
  for (int i = 0; i < LANES; i++) memcpy(repeated + i * depth, strip->a, depth * sizeof(Lane));
  const char *b = strip->b;
  char *sums = strip->sums;
  for (int64_t left = strip->columns; left > 0;
       left -= LANES, sums += VECTOR_BYTES, b += depth * VECTOR_BYTES) {
    if (left < LANES)
      b = memcpy(memset(last, 0, depth * (size_t)VECTOR_BYTES), b, left * depth * sizeof(Lane));
    Vector run[MOST_THIN_DEPTH] = {0};
    UNROLLED for (int v = 0; v < depth; v++) run[v] =
        KERNEL(load)((const char *)(repeated + v * LANES), VECTOR_BYTES) *
        KERNEL(load)(b + v * VECTOR_BYTES, VECTOR_BYTES);
    KERNEL(store)(sums, KERNEL(add_neighbours)(run, depth), (int)MINIMUM(left, LANES) * (int)sizeof(Lane));
  }
}

TARGET static void KERNEL(thin_dot)(const Strip *strip) {
  UNROLLED for (int depth = 2; depth <= THIN_DEPTH(LANES); depth++) if (strip->steps == depth)
      KERNEL(dot_short_columns)(strip, depth);
}
