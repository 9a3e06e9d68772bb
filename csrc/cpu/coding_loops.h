// The loops between codes and what they stand for: a part of operation_loops.h.
#include "core/quantize.h"
#include "cpu/elementwise.h"

TARGET INLINE void levels_as(float *restrict levels, const uint8_t *restrict bytes, int count, int format) {
  const int codes = 8 / FORMAT_BITS(format);
  // Python builds with -fwrapv, under which arithmetic on an int index stops a loop from vectorising.
  for (int64_t i = 0; i < count; i++)
    for (int j = 0; j < codes; j++) levels[i * codes + j] = code_level(bytes[i], j, format);
}

TARGET INLINE void weights_as(char *restrict to, const LevelRun *run, ElementType type) {
  const float *restrict levels = run->levels;
  const char *restrict scales = run->scales, *restrict zeros = run->zeros;
  const int32_t *restrict blocks = run->blocks;
  const int64_t count = run->count, width = run->width;
  for (int64_t i = 0; blocks && i < count; i++)
    run_store(
        to, i,
        coded_value(levels[i], run_load(zeros, blocks[i], type), run_load(scales, blocks[i], type), type),
        type);
  for (int64_t i = 0, block = 0, edge = run->first_width; !blocks && i < count; block++, edge += width) {
    const Scalar zero = run_load(zeros, block, type), scale = run_load(scales, block, type);
    for (const int64_t end = MINIMUM(edge, count); i < end; i++)
      run_store(to, i, coded_value(levels[i], zero, scale, type), type);
  }
}

TARGET static void weights(char *restrict to, const LevelRun *run, ElementType type) {
  type == TYPE_FLOAT32 ? weights_as(to, run, TYPE_FLOAT32) : weights_as(to, run, TYPE_FLOAT64);
}

TARGET static void magnitudes(uint32_t *restrict largest, const float *restrict x, int count) {
  for (int i = 0; i < count; i++) largest[i] = MAXIMUM(largest[i], float_bits(x[i]) & ~FLOAT_SIGN);
}

TARGET INLINE void codes_as(uint8_t *restrict bytes, const float *restrict x, const uint32_t *restrict scales,
                            int count, int format) {
  const int codes = 8 / FORMAT_BITS(format);
  for (int64_t i = 0; i < count / codes; i++) {
    uint32_t bits = 0;
    for (int j = 0; j < codes; j++)
      bits |= code_of(level_of(x[i * codes + j], float_from_bits(scales[i * codes + j]), format), format)
              << 4 * j;
    bytes[i] = (uint8_t)bits;
  }
}

#define DEFINE_CODING_LOOPS(NAME)                                                                      \
  TARGET static void levels_##NAME(float *restrict levels, const uint8_t *restrict bytes, int count) { \
    levels_as(levels, bytes, count, FORMAT_##NAME);                                                    \
  }                                                                                                    \
  TARGET static void codes_##NAME(uint8_t *restrict bytes, const float *restrict x,                    \
                                  const uint32_t *restrict scales, int count) {                        \
    codes_as(bytes, x, scales, count, FORMAT_##NAME);                                                  \
  }
#define FOR_EACH_FORMAT(X) X(INT4) X(INT8) X(FLOAT8) X(FLOAT4)
FOR_EACH_FORMAT(DEFINE_CODING_LOOPS)
#define LEVELS_ENTRY(NAME) [FORMAT_##NAME] = levels_##NAME,
#define CODES_ENTRY(NAME) [FORMAT_##NAME] = codes_##NAME,
