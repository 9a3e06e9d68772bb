// The table WEIGHERS, for an instruction set that gives TARGET, the vector types Words and Floats, and:
//   decode_words(levels, words, format, centred)  true, if it has a faster way than the one here
//   FUSED(sum, x, y)                              a multiply-add
//   spread(values, places, shift)                 the values at `places`: the lanes' numbers, so shifted
//   LEVEL_SCALE(format)                           the power of two by which those levels are too large
//
// Each lane of a vector takes a word, so a scale applies once to all of a word's codes.
#include "cpu/prefetch.h"
#include "cpu/vectors.h"
#include "cpu/weigher.h"

enum { LANES = sizeof(Floats) / sizeof(float), PREFETCH_BYTES = 2048 };

// x is scaled so that sums are this much too large. Every level then counts as a whole number, and its
// product with a subnormal x loses nothing before the block's scale applies.
#define SUM_SCALE(format) MAXIMUM(LEVEL_SCALE(format), 0x1p9F)

typedef uint32_t Codes __attribute__((vector_size(sizeof(Words))));

TARGET INLINE Floats load_floats(const void *address) {
  Floats floats;
  memcpy(&floats, address, sizeof floats);
  return floats;
}

// Under an exponent of all ones, one mask leaves a nibble and the exponent at which it counts in units.
TARGET INLINE Floats nibble_level(Codes words, int index, float zero) {
  const uint32_t exponent = (uint32_t)(127 + 23 - 4 * index) << 23;
  return (Floats)(words & (exponent | 15u << 4 * index)) - (float_from_bits(exponent) + zero);
}

TARGET INLINE void decode_plainly(Floats *levels, Codes words, Codes ones, int format, bool centred) {
  const int codes = 32 / FORMAT_BITS(format);
  UNROLLED for (int i = 0; i < codes; i++) {
    if (format == FORMAT_INT4) {
      levels[i] = nibble_level(words >> i / 4 * 16 | ones, i % 4, centred ? 8 : 0);
    } else if (format == FORMAT_INT8) {
      levels[i] = __builtin_convertvector((Words)(words << (24 - 8 * i)) >> 24, Floats);
    } else {
      uint32_t codes[LANES];
      float decoded[LANES];
      memcpy(codes, &words, sizeof words);
#pragma GCC unroll 1
      for (int lane = 0; lane < LANES; lane++) decoded[lane] = code_level(codes[lane], i, format);
      levels[i] = load_floats(decoded);
    }
  }
}

// A lone row is summed in two chains, or each term would wait for the last.
TARGET INLINE Floats sum_codes(const Floats *levels, const float *x, int codes, int chains) {
  Floats sums[2] = {0};
  UNROLLED for (int i = 0; i < codes; i++) {
    const Floats terms = load_floats(x + i * STRETCH_WORDS);
    sums[i % chains] = i < chains ? terms * levels[i] : FUSED(sums[i % chains], terms, levels[i]);
  }
  return chains == 2 ? sums[0] + sums[1] : sums[0];
}

TARGET INLINE float sum_lanes(Floats lanes, Words indices) {
  UNROLLED for (int distance = LANES / 2; distance > 0; distance /= 2) lanes +=
      (Floats)SHUFFLE((Words)lanes, (Words)lanes, indices ^ distance);
  return lanes[0];
}

TARGET INLINE void weigh(float *sums, const CodedLine *line, const float *x, int format, bool has_zeros,
                         int rows) {
  static const int32_t counting[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  const int codes = 32 / FORMAT_BITS(format);
  const Words indices = (Words)load_floats(counting), blocks = indices >> MINIMUM(line->shift, 4);
  uint32_t ones = FLOAT_INFINITY;
  __asm__("" : "+r"(ones));  // Knowing it, GCC would apply it again after every mask.
  Floats totals[FEW_ROWS_TOGETHER] = {0};
  Codes carries = {0};  // Into the sign of a float8 code, which only NaN's magnitude makes.
  for (int64_t first = 0; first < line->padded_words;
       first += STRETCH_WORDS, x += rows * codes * STRETCH_WORDS) {
    const char *stretch = first < line->whole_words ? line->words + 4 * first : line->last_stretch;
    UNROLLED for (int i = 0; i < 4 * STRETCH_WORDS; i += CACHE_LINE)
        __builtin_prefetch(stretch + i + PREFETCH_BYTES);
#pragma GCC unroll 1
    for (int word = 0; word < STRETCH_WORDS; word += LANES) {
      const Codes words = (Codes)load_floats(stretch + 4 * word);
      const int64_t block = (first + word) >> line->shift;
      Floats levels[8];
      if (!decode_words(levels, (Words)words, format, !has_zeros))
        decode_plainly(levels, words, ones + (Codes){0}, format, !has_zeros);
      if (format == FORMAT_FLOAT8) carries |= (words & 0x7F7F7F7F) + 0x01010101;
      UNROLLED for (int i = 0; i < codes; i++) if (has_zeros) levels[i] -=
          spread(line->zeros + block, blocks, line->shift);
      UNROLLED for (int row = 0; row < rows; row++) totals[row] = FUSED(
          totals[row],
          sum_codes(levels, x + row * codes * STRETCH_WORDS + word, codes, rows == 1 && LANES < 16 ? 2 : 1),
          spread(line->scales + block, blocks, line->shift));
    }
  }
  const Floats undefined = (Floats)((carries & 0x80808080) != 0);
  UNROLLED for (int row = 0; row < rows; row++) sums[row] =
      sum_lanes(totals[row] + undefined, indices) / SUM_SCALE(format);
}

#define FOR_EACH_WEIGHER(X) X(INT4, 0) X(INT4, 1) X(INT8, 0) X(INT8, 1) X(FLOAT8, 0) X(FLOAT4, 0)
#define DEFINE_WEIGHER(name, ...)                                               \
  TARGET static void name(float *sums, const CodedLine *line, const float *x) { \
    weigh(sums, line, x, __VA_ARGS__);                                          \
  }
#define DEFINE_WEIGHERS(NAME, zeros)                                  \
  DEFINE_WEIGHER(weigh_one_##NAME##_##zeros, FORMAT_##NAME, zeros, 1) \
  DEFINE_WEIGHER(weigh_few_##NAME##_##zeros, FORMAT_##NAME, zeros, FEW_ROWS_TOGETHER)
FOR_EACH_WEIGHER(DEFINE_WEIGHERS)

TARGET static void powers(float *restrict scales, const uint8_t *restrict bytes, int64_t count) {
  for (int64_t i = 0; i < count; i++) scales[i] = power_scale(bytes[i]);
}

#define WEIGHER_ENTRY(NAME, zeros)                                                  \
  [FORMAT_##NAME][zeros] = {weigh_one_##NAME##_##zeros, weigh_few_##NAME##_##zeros, \
                            SUM_SCALE(FORMAT_##NAME) / LEVEL_SCALE(FORMAT_##NAME)},
const Weighers WEIGHERS = {{FOR_EACH_WEIGHER(WEIGHER_ENTRY)}, powers};
