// The microkernels: included for each instruction set and type, it defines the MultiplyAdd KERNEL(kernels).
//
// The instruction set gives TARGET, VECTOR_BYTES, PANEL_VECTORS, the vector type Words, and
// words_load_first and words_store_first, and may give SETTLE.
// Each inclusion gives, and loses again:
//   KERNEL(name)             a name of its own for each definition
//   MULTIPLY_ADD(sum, a, b)  the instruction, and CYCLES, the time that it takes
//   SUM_TYPE, Lane           the ElementType of the sums, and the C type of their real parts
//   A_TYPE, B_TYPE           in place of those two, when an int32 lane holds a group of narrower operands
#include "cpu/multiply_add.h"
#include "cpu/vectors.h"

#ifdef A_TYPE
#define SUM_TYPE TYPE_INT32
#define Lane uint32_t
#else
#define A_TYPE SUM_TYPE
#define B_TYPE SUM_TYPE
#endif
#define GROUP (TYPE_BYTES(SUM_TYPE) / TYPE_BYTES(A_TYPE))
#define PARTS (TYPE_IS_COMPLEX(SUM_TYPE) ? 2 : 1)
#define LANES (VECTOR_BYTES / (int)sizeof(Lane))
#define LANE_WORDS ((int)sizeof(Lane) / 4)
#define PANEL_BYTES (PANEL_VECTORS * VECTOR_BYTES)
#define UNROLLED_STEPS 4
#ifndef SETTLE
#define SETTLE(vector) (void)0
#endif
#define Vector KERNEL(Vector)
#define StripSums KERNEL(StripSums)

typedef Lane Vector __attribute__((vector_size(VECTOR_BYTES)));

// The first `bytes` at `address`, and zeros after them.
TARGET INLINE Vector KERNEL(load)(const char *address, int bytes) {
  if (!__builtin_constant_p(bytes) || bytes < VECTOR_BYTES)
    return (Vector)words_load_first(address, bytes / 4);
  Vector vector;
  memcpy(&vector, address, sizeof vector);
  return vector;
}

TARGET INLINE void KERNEL(store)(char *address, Vector vector, int bytes) {
  if (bytes < VECTOR_BYTES)
    words_store_first(address, (Words)vector, bytes / 4);
  else
    memcpy(address, &vector, sizeof vector);
}

TARGET INLINE Vector KERNEL(broadcast)(const char *address) {
  Lane lane;
  memcpy(&lane, address, sizeof lane);
  return lane - (Vector){0};  // Unlike adding zero, this changes no value, and so costs nothing.
}

// 0, 1, 2 and so on. Arithmetic on all of it folds to a constant, which setting words one by one may not.
TARGET INLINE Words KERNEL(word_indices)(void) {
  static const int32_t counting[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  Words indices;
  memcpy(&indices, counting, sizeof indices);
  return indices;
}

// Swaps each lane with the one `distance` away, a power of two.
TARGET INLINE Vector KERNEL(exchange)(Vector vector, int distance) {
  return (Vector)SHUFFLE((Words)vector, (Words)vector, KERNEL(word_indices)() ^ distance * LANE_WORDS);
}

// A complex row of a is multiplied as two real rows. This joins their sums: real + i imaginary.
TARGET INLINE Vector KERNEL(join)(Vector real, Vector imaginary) {
  if (PARTS == 1) return real;
  Vector signs = {0};
  UNROLLED for (int i = 0; i < LANES; i++) signs[i] = (Lane)(i % 2 ? 1 : -1);
  return MULTIPLY_ADD(real, signs, KERNEL(exchange)(imaginary, 1));
}

// The sums of a few rows and vectors, which stay in registers for the whole depth.
typedef Vector StripSums[STRIP_ROWS][PANEL_VECTORS];

TARGET INLINE int KERNEL(offset)(Shape shape, int vector) {
  return vector * VECTOR_BYTES - (vector == shape.vectors - 1 ? shape.overlap : 0);
}

// Returns b's first step.
TARGET INLINE const char *KERNEL(start)(StripSums fragment, const Strip *strip, const char *b, Shape shape) {
  UNROLLED for (int v = 0; v < shape.vectors; v++) {
    const Vector start =
        GROUP == BYTE_GROUP ? KERNEL(load)(b + KERNEL(offset)(shape, v), shape.bytes) : (Vector){0};
    UNROLLED for (int row = 0; row < shape.rows * PARTS; row++) fragment[row][v] = start;
  }
  return GROUP == BYTE_GROUP ? b + strip->b_step : b;
}

// Adds the outer product of a column of a and a row of b. The column's lower half has an address of its own,
// which spares additions: x86 reaches three rows from one.
TARGET INLINE void KERNEL(step)(StripSums fragment, const char *a, const char *lower, int64_t a_row_stride,
                                const char *b, Shape shape) {
  Vector b_row[PANEL_VECTORS];
  UNROLLED for (int v = 0; v < shape.vectors; v++) b_row[v] =
      KERNEL(load)(b + KERNEL(offset)(shape, v), shape.bytes);
  UNROLLED for (int row = 0; row < shape.rows * PARTS; row++) {
    const char *line = (row / PARTS < 3 ? a : lower) + row / PARTS % 3 * a_row_stride;
    const Vector a_value = KERNEL(broadcast)(line + row % PARTS * sizeof(Lane));
    UNROLLED for (int v = 0; v < shape.vectors; v++) fragment[row][v] =
        MULTIPLY_ADD(fragment[row][v], a_value, b_row[v]);
  }
}

TARGET INLINE void KERNEL(commit)(StripSums fragment, const Strip *strip, char *sums, Shape shape) {
  const int64_t row_stride = strip->sums_row_stride;
  const bool accumulate = strip->accumulate;
  UNROLLED for (int row = 0; row < shape.rows; row++, sums += row_stride) {
    Vector totals[PANEL_VECTORS];  // All are read before any is written, since they may overlap.
    UNROLLED for (int v = 0; v < shape.vectors; v++) {
      totals[v] = KERNEL(join)(fragment[row * PARTS][v], fragment[row * PARTS + PARTS - 1][v]);
      if (accumulate) totals[v] += KERNEL(load)(sums + KERNEL(offset)(shape, v), shape.bytes);
    }
    UNROLLED for (int v = 0; v < shape.vectors; v++)
        KERNEL(store)(sums + KERNEL(offset)(shape, v), totals[v], shape.bytes);
  }
}

TARGET INLINE Shape KERNEL(shape_within)(int64_t bytes, int rows, int vectors) {
  return (Shape){rows, vectors, VECTOR_BYTES, (int)MAXIMUM(vectors * (int64_t)VECTOR_BYTES - bytes, 0)};
}

// For any strides.
TARGET INLINE void KERNEL(outer_fragment)(const Strip *strip, const char *b, char *sums, Shape shape) {
  StripSums fragment;
  b = KERNEL(start)(fragment, strip, b, shape);
  const char *a = strip->a, *lower = a + 3 * strip->a_row_stride;
  int64_t steps = strip->steps;
  const int64_t ahead = shape.vectors > 1 && GROUP == 1 ? strip->b_ahead : 0;
  do {
    UNROLLED for (int i = 0; i < shape.vectors * VECTOR_BYTES; i += CACHE_LINE) if (ahead)
        __builtin_prefetch(b + ahead + i);
    if (shape.rows > 3) __asm__("" : "+r"(lower));  // Or GCC would derive it from `a` after all.
    KERNEL(step)(fragment, a, lower, strip->a_row_stride, b, shape);
    a += strip->a_step, lower += strip->a_step, b += strip->b_step;
  } while (--steps);
  UNROLLED for (int i = 0; i < shape.rows * PARTS * shape.vectors; i++)
      SETTLE(fragment[i / shape.vectors][i % shape.vectors]);
  KERNEL(commit)(fragment, strip, sums, shape);
}

// Whole panels, and then what is left. One vector alone has too few sums to hide an addition's latency, so
// where b is not packed, five go as three and two.
TARGET INLINE void KERNEL(outer)(const Strip *strip, int rows) {
  const char *b = strip->b;
  char *sums = strip->sums;
  int64_t left = strip->columns * TYPE_BYTES(SUM_TYPE);
  const bool divides = PANEL_VECTORS == 4 && strip->b_stride == PANEL_BYTES;
  for (; left > PANEL_BYTES - VECTOR_BYTES; left -= PANEL_BYTES, sums += PANEL_BYTES, b += strip->b_stride) {
    if (divides && left > PANEL_BYTES && left <= PANEL_BYTES + VECTOR_BYTES) break;
    KERNEL(outer_fragment)(strip, b, sums, KERNEL(shape_within)(left, rows, PANEL_VECTORS));
  }
  UNROLLED for (int vectors = PANEL_VECTORS - 1; vectors > 1; vectors--) {
    const int bytes = vectors * VECTOR_BYTES;
    if (left <= bytes - VECTOR_BYTES) continue;
    KERNEL(outer_fragment)(strip, b, sums, KERNEL(shape_within)(left, rows, vectors));
    left -= bytes, sums += bytes, b += bytes;
  }
  if (left == VECTOR_BYTES)
    KERNEL(outer_fragment)(strip, b, sums, (Shape){rows, 1, VECTOR_BYTES, 0});
  else if (left > 0)
    KERNEL(outer_fragment)(strip, b, sums, (Shape){rows, 1, (int)left, 0});
}

// Where large products spend their time: a full strip by whole, packed panels. With the steps' strides known,
// the unrolled loop is little but loads and multiply-adds. It pauses once for each row, to prefetch.
TARGET static void KERNEL(packed)(const Strip *strip) {
  const Shape shape = {STRIP_ROWS / PARTS, PANEL_VECTORS, VECTOR_BYTES, 0};
  const int64_t a_step = TYPE_BYTES(SUM_TYPE), a_row_stride = strip->a_row_stride;
  const int64_t turn_bytes = strip->steps / (shape.rows * UNROLLED_STEPS) * UNROLLED_STEPS * a_step;
  for (int64_t panel = 0; panel < strip->columns * a_step / PANEL_BYTES; panel++) {
    StripSums fragment;
    const char *a = strip->a, *b = KERNEL(start)(fragment, strip, strip->b + panel * strip->b_stride, shape);
    char *sums = strip->sums + panel * PANEL_BYTES;
#pragma GCC unroll 1
    for (int turn = 0; turn < shape.rows; turn++) {
      if (strip->prefetcher) {
        const char *next_sums = sums + (shape.rows + turn) * strip->sums_row_stride;
        UNROLLED for (int i = 0; i < PANEL_BYTES; i += CACHE_LINE) prefetch_line(next_sums + i);
        prefetcher_take_turn(strip->prefetcher);
      }
      for (const char *end = a + turn_bytes; a != end;
           a += UNROLLED_STEPS * a_step, b += UNROLLED_STEPS * PANEL_BYTES) {
        UNROLLED for (int i = 0; i < UNROLLED_STEPS; i++) {
          KERNEL(step)(fragment, a + i * a_step, a + i * a_step + 3 * a_row_stride, a_row_stride,
                       b + i * PANEL_BYTES, shape);
        }
      }
    }
    for (const char *end = strip->a + strip->steps * a_step; a != end; a += a_step, b += PANEL_BYTES)
      KERNEL(step)(fragment, a, a + 3 * a_row_stride, a_row_stride, b, shape);
    KERNEL(commit)(fragment, strip, sums, shape);
  }
}

#define DEFINE_MICROKERNEL(route, rows)                           \
  TARGET static void KERNEL(route##_##rows)(const Strip *strip) { \
    KERNEL(route)(strip, rows);                                   \
  }
DEFINE_MICROKERNEL(outer, 1)
DEFINE_MICROKERNEL(outer, 2)
DEFINE_MICROKERNEL(outer, 3)
#if PARTS == 1
DEFINE_MICROKERNEL(outer, 4)
DEFINE_MICROKERNEL(outer, 5)
DEFINE_MICROKERNEL(outer, 6)
#endif

#if GROUP == 1
#include "cpu/vector_microkernels.h"
#endif
#if SUM_TYPE == TYPE_FLOAT32 || SUM_TYPE == TYPE_FLOAT64
#include "cpu/thin_microkernels.h"
#endif

static const MultiplyAdd KERNEL(kernels) = {
    .a_type = A_TYPE,
    .b_type = B_TYPE,
    .sum_type = SUM_TYPE,
    .group = GROUP,
    .vector_columns = LANES / PARTS,
    .panel_columns = LANES / PARTS * PANEL_VECTORS,
    .cycles = CYCLES * PARTS,
    .packed = KERNEL(packed),
#if PARTS == 2
    .outer = {STRIP_ROWS / 2, {KERNEL(outer_1), KERNEL(outer_2), KERNEL(outer_3)}},
#else
    .outer = {STRIP_ROWS,
              {KERNEL(outer_1), KERNEL(outer_2), KERNEL(outer_3), KERNEL(outer_4), KERNEL(outer_5),
               KERNEL(outer_6)}},
#endif
#if GROUP == 1
    .dot = {DOT_ROWS / PARTS,
            {KERNEL(dot_1),
#if DOT_ROWS / PARTS >= 3
             KERNEL(dot_2), KERNEL(dot_3),
#endif
#if DOT_ROWS / PARTS == 6
             KERNEL(dot_4), KERNEL(dot_5),
             KERNEL(dot_6)
#endif
            }},
    .sweep = {1, {KERNEL(sweep)}},
    .lone_dot = {1, {KERNEL(lone_dot)}},
#endif
#if SUM_TYPE == TYPE_FLOAT32 || SUM_TYPE == TYPE_FLOAT64
    .thin_sweep = {1, {KERNEL(thin_sweep)}},
    .thin_dot = {1, {KERNEL(thin_dot)}},
#endif
};

#undef KERNEL
#undef SUM_TYPE
#undef Lane
#undef MULTIPLY_ADD
#undef CYCLES
#undef A_TYPE
#undef B_TYPE
