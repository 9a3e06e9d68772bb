// A weigher multiplies a few rows by one line of quantised weights, which it decodes in registers.
#pragma once
#include "core/coding.h"

enum { STRETCH_WORDS = 32, FEW_ROWS_TOGETHER = 4 };

// A row of codes as stretches of 32-bit words. One that would reach past the row is read from a copy.
typedef struct {
  const char *words, *last_stretch;
  int64_t whole_words, padded_words;
  const float *scales, *zeros;  // One of each for 2^shift words, and a stretch more that may be read.
  int shift;
} CodedLine;

// `x` is as cpu/decode.c deals it out. A sum that is not finite says only that it needs more care.
typedef void Weigher(float *sums, const CodedLine *line, const float *x);

typedef struct {
  Weigher *one, *few;
  float x_scale;  // A power of two, which they expect x to have been multiplied by.
} FormatWeighers;

typedef struct {
  FormatWeighers formats[FORMAT_COUNT][2];  // Without zeros, and with.
  void (*powers)(float *restrict scales, const uint8_t *restrict bytes, int64_t count);
} Weighers;

extern const Weighers portable_weighers, avx2_weighers, avx512_weighers;
