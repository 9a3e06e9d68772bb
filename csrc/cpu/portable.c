// The microkernels in the compiler's own 16-byte vectors: NEON on Arm, and SSE2 on an x86 without AVX2.
#include "core/platform.h"

#define TARGET
#define VECTOR_BYTES 16

#define MULTIPLY_THEN_ADD(sum, a, b) ((sum) + (a) * (b))
#define MULTIPLY_ADD_INT32 MULTIPLY_THEN_ADD
#define MULTIPLY_ADD_INT64 MULTIPLY_THEN_ADD

#ifdef __aarch64__
#include <arm_neon.h>
#define PANEL_VECTORS 4  // Of 32 registers.
#define MULTIPLY_ADD_FLOAT32 vfmaq_f32
#define MULTIPLY_ADD_FLOAT64 vfmaq_f64
#else
#define PANEL_VECTORS 2
#define MULTIPLY_ADD_FLOAT32 MULTIPLY_THEN_ADD
#define MULTIPLY_ADD_FLOAT64 MULTIPLY_THEN_ADD
#endif

typedef int32_t Words __attribute__((vector_size(VECTOR_BYTES)));

INLINE int32_t word_load(const char *address, int index, int count) {
  int32_t word = 0;
  if (index < count) memcpy(&word, address + index * sizeof word, sizeof word);
  return word;
}

// Out of line, since it would be most of the code in every edge.
static __attribute__((noinline)) Words words_load_few(const char *address, int count) {
  return (Words){word_load(address, 0, 1), word_load(address, 1, count), word_load(address, 2, count), 0};
}

INLINE Words words_load_first(const char *address, int count) {
  if (count < 4) return words_load_few(address, count);
  Words words;
  memcpy(&words, address, sizeof words);
  return words;
}

static __attribute__((noinline)) void words_store_first(char *address, Words words, int count) {
  memcpy(address, &words, count * sizeof words[0]);
}

#define MULTIPLY_ADDS portable_multiply_adds
#include "cpu/microkernels.h"
