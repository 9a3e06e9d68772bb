// The loops over codes: a part of operation_loops.h. The instruction set may give FUSED(sum, x, y).
#include "cpu/elementwise.h"
#include "cpu/vectors.h"

#ifndef FUSED
#define FUSED(sum, x, y) ((sum) + (x) * (y))
#endif

typedef uint32_t LooseWord __attribute__((may_alias, aligned(1)));
typedef float EightFloats __attribute__((vector_size(32), may_alias, aligned(4)));

TARGET INLINE void levels_as(float *restrict levels, const uint8_t *restrict bytes, int count, int format) {
  const int codes = 8 / FORMAT_BITS(format);
  for (int i = 0; i < count; i++)
    for (int j = 0; j < codes; j++) levels[i * codes + j] = code_level(bytes[i], j, format);
}

// An int4 code less `zero`, with no conversion. `half` has four codes under an exponent of all ones, so one
// mask leaves a code and the exponent at which it counts in units.
TARGET INLINE float nibble_level(uint32_t half, int index, float zero) {
  const uint32_t exponent = (uint32_t)(127 + 23 - 4 * index) << 23;
  return float_from_bits(half & (exponent | 15u << 4 * index)) - (float_from_bits(exponent) + zero);
}

// Each lane of a vector takes a word, so codes come out by shifts alone, and scales apply once to a word. A
// lone row is summed in two chains, or each term would wait for the last.
TARGET INLINE void weigh_as(float *restrict totals, const CodedLine *line, const float *restrict x,
                            int format, int rows) {
  const int codes = format == FORMAT_CENTRED ? 8 : 32 / FORMAT_BITS(format);
  const bool is_int4 = format == FORMAT_CENTRED || format == FORMAT_INT4;
  uint32_t ones = FLOAT_INFINITY;
  __asm__("" : "+r"(ones));  // Knowing it, GCC would apply it again after every mask.
  const LooseWord *restrict words = (const LooseWord *)line->words;
  const float *restrict scales = line->scales, *restrict zeros = line->zeros;
  for (int64_t first = 0; first < line->count; first += STRETCH_WORDS, x += rows * codes * STRETCH_WORDS) {
    for (int i = 0; i < STRETCH_WORDS; i += 16) __builtin_prefetch((const char *)(words + first + i) + 2048);
    for (int word = 0; word < STRETCH_WORDS; word++) {
      float sums[FEW_ROWS_TOGETHER];
      UNROLLED for (int i = 0; i < codes; i++) {
        const uint32_t bits = words[first + word];
        float level = is_int4
                          ? nibble_level(bits >> i / 4 * 16 | ones, i % 4, format == FORMAT_CENTRED ? 8 : 0)
                          : code_level(bits, i, format);
        if (format == FORMAT_INT4 || format == FORMAT_INT8) level -= zeros[first + word];
        UNROLLED for (int row = 0; row < rows; row++) {
          const float term = x[(row * codes + i) * STRETCH_WORDS + word];
          const int chain = rows == 1 ? i % 2 : row;
          sums[chain] = i >= (rows == 1 ? 2 : 1) ? FUSED(sums[chain], term, level) : term * level;
        }
      }
      if (rows == 1) sums[0] += sums[1];
      UNROLLED for (int row = 0; row < rows; row++) {
        const int place = row * STRETCH_WORDS + word;
        totals[place] = FUSED(totals[place], sums[row], scales[first + word]);
      }
    }
  }
}

#define DEFINE_WEIGHER(name, format, rows)                                                          \
  TARGET static void name(float *restrict totals, const CodedLine *line, const float *restrict x) { \
    weigh_as(totals, line, x, format, rows);                                                        \
  }
#define DEFINE_FORMAT(NAME)                                                                            \
  TARGET static void levels_##NAME(float *restrict levels, const uint8_t *restrict bytes, int count) { \
    levels_as(levels, bytes, count, FORMAT_##NAME);                                                    \
  }                                                                                                    \
  DEFINE_WEIGHER(weigh_one_##NAME, FORMAT_##NAME, 1)                                                   \
  DEFINE_WEIGHER(weigh_few_##NAME, FORMAT_##NAME, FEW_ROWS_TOGETHER)
#define FOR_EACH_FORMAT(X) X(INT4) X(INT8) X(FLOAT8) X(FLOAT4)
FOR_EACH_FORMAT(DEFINE_FORMAT)
DEFINE_WEIGHER(weigh_one_centred, FORMAT_CENTRED, 1)
DEFINE_WEIGHER(weigh_few_centred, FORMAT_CENTRED, FEW_ROWS_TOGETHER)

TARGET INLINE void spread_as(float *restrict to, const float *restrict from, int64_t count, int64_t copies) {
  for (int64_t i = 0; i < count; i++, to += copies) {
    const float x = from[i];
    const EightFloats copied = {x, x, x, x, x, x, x, x};
    int64_t j = 0;
    for (; j + 8 <= copies; j += 8) *(EightFloats *)(to + j) = copied;
    for (; j < copies; j++) to[j] = x;
  }
}

// Most blocks are of 32 or 128 codes.
TARGET static void spread(float *restrict to, const float *restrict from, int64_t count, int64_t copies) {
  switch (copies) {
    case 4: spread_as(to, from, count, 4); break;
    case 16: spread_as(to, from, count, 16); break;
    case 32: spread_as(to, from, count, 32); break;
    default: spread_as(to, from, count, copies);
  }
}

#define FORMAT_ENTRY(NAME) [FORMAT_##NAME] = {levels_##NAME, weigh_one_##NAME, weigh_few_##NAME},
#define FORMAT_LOOPS                                                                             \
  {                                                                                              \
    FOR_EACH_FORMAT(FORMAT_ENTRY)[FORMAT_CENTRED] = {NULL, weigh_one_centred, weigh_few_centred} \
  }
