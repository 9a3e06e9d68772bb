// The parameters of the kernels that put wide types on the 8-bit tensor cores. Host and GPU.
#pragma once
#include "kernels/parameters.h"

enum {
  REAL_MODULI = 14,
  COMPLEX_MODULI = 15,  // Each has two planes of residues.
  MOST_PLANES = 2 * COMPLEX_MODULI,
  LIMBS = 7,  // Of 16 bits, which hold the product of the moduli.
  SURVEY_THREADS = 256,
  SURVEY_RUN = 4,  // Values that a thread takes from a line at a time.
  VERDICT_THREADS = 1024,
  REBUILD_RUN = 4,
};

#define RESIDUE_PLANES(sum_type) (TYPE_IS_COMPLEX(sum_type) ? 2 * COMPLEX_MODULI : REAL_MODULI)

// What the survey learnt of one line of an operand. All zeros stand for a line of zeros.
typedef struct ALIGNED(8) {
  float spread;   // Its magnitudes' standard deviation over their mean; Inf if it is unfit for residues.
  int16_t shift;  // It is scaled by 2^shift, and rounded to whole numbers.
  int16_t brief;  // Whether no value has more than 21 significant bits.
} LineSurvey;

// Of a thread in the survey.
typedef struct {
  double magnitudes, squares;
  uint32_t largest, tails;  // The largest high word, less its sign, and the OR of the low words.
  uint32_t nonzero;
} SurveyTally;

typedef struct {
  MatrixView source, surveys;  // Each matrix has one row of surveys, as long as its blocks have lines.
  Batch batch;                 // Without the axes along which the operand is broadcast.
  Divisor matrix_blocks;
} SurveyParameters;

// What OPERATION_RESIDUE takes, for one plane.
typedef struct {
  uint32_t inverse, modulus;
} ResidueDivisor;

typedef struct {
  const LineSurvey *surveys[2];  // All of a's, and all of b's.
  int64_t counts[2];
  int *admitted;
  // The multiplies' epilogue reads these from GPU memory, where this kernel puts them.
  ResidueDivisor *reducers, reducer_values[MOST_PLANES];
} VerdictParameters;

// Cutting turns lines of wide values into planes of bytes: `to` is the first, and is padded with zeros.
typedef struct {
  Condition condition;
  RunGrid grid;
  MatrixView to, from;
  int64_t plane_stride;
} CutParameters;

typedef struct {
  double reciprocal;
  int value;
  int root;             // Of -1, for complex operands,
  int near_reciprocal;  // and 2^22 over the value, rounded.
} Modulus;

typedef struct {
  CutParameters cut;
  MatrixView surveys;
  Modulus moduli[COMPLEX_MODULI];
} ResiduesParameters;

// The Chinese remainder theorem: modulo `product`, each part of a sum is its planes times their weights.
typedef struct {
  uint32_t weights[2][LIMBS][MOST_PLANES / 2];  // By part and limb; two planes share a word.
  uint32_t product[LIMBS];
  float reciprocal;  // Of the product, in units of its second highest limb.
} Remainders;

typedef struct {
  Condition condition;
  RunGrid grid;
  MatrixView sums, a_surveys, b_surveys;
  int64_t plane_stride;
  Remainders remainders;
  EpilogueParameters epilogue;
} RebuildParameters;
