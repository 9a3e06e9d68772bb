// The parameters of the forecast, which judges a large product by a few of its lines. Host and GPU.
#pragma once
#include "kernels/parameters.h"

enum {
  SAMPLED_LINES = 16,  // Of each operand.
  SAMPLED_PAIRS = SAMPLED_LINES * SAMPLED_LINES,
  SAMPLE_DEPTH = 64,  // That a block takes at a time.
  MOST_SAMPLES = 64,
  FORECAST_THREADS = 2 * SAMPLED_LINES * 32,
};

// What one block saw of a line. The extremes are high words of float64 magnitudes.
typedef struct {
  double magnitudes;
  uint32_t largest, smallest;  // Of its nonzeros.
  uint32_t nonzero, fractions;
} SampledLine;

// Each block of the sample kernel has a share of the depth.
typedef struct {
  SampledLine lines[2][2 * SAMPLED_LINES][MOST_SAMPLES];  // As they are, and balanced; a's, then b's.
  double sums[MOST_SAMPLES][SAMPLED_PAIRS];  // Of the products for float32; of their magnitudes for float64.
} Samples;

typedef struct {
  int refused;   // Whether the guard would refuse so much that the fast method is not worth starting.
  int balanced;  // Whether the operands are to be balanced.
} Forecast;

// Column k of a times 2^exponents[k], and row k of b over it, leave every product as it is.
typedef struct {
  Forecast *forecast;       // NULL if none is made.
  const int8_t *exponents;  // Padded to a multiple of SAMPLE_DEPTH.
  int sign;                 // 1 for a, and -1 for b.
} Balance;

typedef struct {
  MatrixView a, b;  // Lines by depth.
  int8_t *exponents;
  Samples *samples;
} SampleParameters;

typedef struct {
  const Samples *samples;
  int count;
  int64_t depth;
  int quick_terms;  // The most that a short line may have, for its sums to be worth making one by one.
  Forecast *forecast;
} ForecastParameters;

// What the blocks of the two kernels keep in shared memory.
typedef struct {
  double values[2 * SAMPLED_LINES][SAMPLE_DEPTH + 1];
  int exponents[SAMPLE_DEPTH];
} SampleMemory;

typedef struct {
  SampledLine line;
  float tiny;  // About how many of its values are too small for the split.
} JoinedLine;

typedef struct {
  JoinedLine lines[2][2 * SAMPLED_LINES];
  double sums[FORECAST_THREADS];
  int doubts[SAMPLED_PAIRS / 32];
} ForecastMemory;
