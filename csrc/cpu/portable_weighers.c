// The weighers, in the vectors that every processor of the architecture has.
#include "core/platform.h"

#define TARGET
#define FUSED(sum, x, y) ((sum) + (x) * (y))
#define LEVEL_SCALE(format) 1.0F
#define decode_words(...) false

typedef int32_t Words __attribute__((vector_size(16)));
typedef float Floats __attribute__((vector_size(16)));

INLINE Floats spread(const float *values, Words places, int shift) {
  (void)places;
  return (Floats){values[0], values[1 >> MINIMUM(shift, 1)], values[2 >> MINIMUM(shift, 2)],
                  values[3 >> MINIMUM(shift, 2)]};
}

#define WEIGHERS portable_weighers
#include "cpu/weigher_loops.h"
