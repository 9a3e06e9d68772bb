// The parameters of the kernels that read and make quantised arrays. Host and GPU.
#pragma once
#include "core/coding.h"
#include "kernels/parameters.h"

enum { EXPANDED_RUN = 8, DECODED_RUN = 16 };  // Of codes that a thread takes at once.

enum { EXPANDED_RUNS = 4 };  // That a thread takes in all.

// How the coded source decodes. All but the last give the very weights that expanding would.
#define DECODING_FLOATS 0  // Each in float32, and then rounded.
#define DECODING_PAIRS 1   // Two at once, where the multiplied type holds both levels and scales.
#define DECODING_POWERS 2  // The same for MXFP4, with one multiplication fewer unless a scale is over 2.
#define DECODING_LEVELS 3  // Only their levels. Sums are scaled, so weights are never rounded.

// The coded source's own. A depth lies in the block that a shift gives.
typedef struct {
  MatrixView weights;
  Coding coding;
  int block_shift;
} CodedSource;

// Both views run along the stored rows, where they can.
typedef struct {
  RunGrid grid;
  MatrixView to, from;
  Coding coding;
} ExpandParameters;

// The weights are a. Both factors are lines by depth, and groups cut b's lines.
typedef struct {
  RunGrid grid;
  MatrixView a, b;
  Coding coding;
  GroupCuts cuts;
  EpilogueParameters epilogue;
} DecodeParameters;

// The grid's runs are units, and its rows are rows of blocks.
typedef struct {
  RunGrid grid;
  MatrixView x;
  Coding coding;
  int row_lane_shift;  // Of the lanes that share a row, where they take runs.
} QuantizeParameters;

enum { QUANTIZED_RUN = 16 };
