// The loops from codes to their levels: a part of operation_loops.h.
#include "cpu/elementwise.h"

TARGET INLINE void levels_as(float *restrict levels, const uint8_t *restrict bytes, int count, int format) {
  const int codes = 8 / FORMAT_BITS(format);
  for (int i = 0; i < count; i++)
    for (int j = 0; j < codes; j++) levels[i * codes + j] = code_level(bytes[i], j, format);
}

#define DEFINE_LEVELS(NAME)                                                                            \
  TARGET static void levels_##NAME(float *restrict levels, const uint8_t *restrict bytes, int count) { \
    levels_as(levels, bytes, count, FORMAT_##NAME);                                                    \
  }
#define FOR_EACH_FORMAT(X) X(INT4) X(INT8) X(FLOAT8) X(FLOAT4)
FOR_EACH_FORMAT(DEFINE_LEVELS)
#define LEVELS_ENTRY(NAME) [FORMAT_##NAME] = levels_##NAME,
