// The parameters of the kernels that put wide types on the 8-bit tensor cores. Host and GPU.
#pragma once
#include "kernels/emulation/forecast_parameters.h"

enum {
  REAL_MODULI = 14,
  COMPLEX_MODULI = 15,  // Each has two planes of residues.
  MOST_PLANES = 2 * COMPLEX_MODULI,
  LIMBS = 7,  // Of 16 bits, which hold the product of the moduli.
  SURVEY_THREADS = 256,
  SURVEY_RUN = 4,  // Values that a thread takes from a line at a time.
  VERDICT_THREADS = 1024,
  APPEAL_RUN = 4,
  APPEAL_ROWS = 8,
  REBUILD_RUN = 4,
};

#define RESIDUE_PLANES(sum_type) (TYPE_IS_COMPLEX(sum_type) ? 2 * COMPLEX_MODULI : REAL_MODULI)

// Over the least modulus, a scaled value must stay under 2^51.
#define MOST_SCALED_VALUE(sum_type) (TYPE_IS_COMPLEX(sum_type) ? 0x1p57f : 0x1p58f)

// What the survey learnt of one line of an operand, as it is scaled. All zeros stand for a line of zeros.
typedef struct ALIGNED(16) {
  float spread;      // Its magnitudes' standard deviation over their mean; Inf if it is unfit for residues.
  float magnitudes;  // Their sum,
  float largest;     // and a bound on each.
  int16_t unit;      // In 7 bits they count units of 2^unit.
  bool whole_down;   // Whether it is of whole numbers that may be rounded,
  bool whole_up;     // or of small ones.
} LineSurvey;

// Each matrix has one row of surveys and one of shifts, as long as the survey's blocks have lines.
typedef struct {
  MatrixView surveys, shifts;
  Balance balance;
} SurveyedOperand;

// Of a thread in the survey.
typedef struct {
  double magnitudes, squares;
  uint32_t largest;  // As a magnitude's word.
  uint32_t nonzero, fractions;
} SurveyTally;

typedef struct {
  MatrixView source;
  SurveyedOperand operand;
  Batch batch;  // Without the axes along which the operand is broadcast.
  Divisor matrix_blocks;
} SurveyParameters;

// What OPERATION_RESIDUE takes, for one plane.
typedef struct {
  uint32_t inverse, modulus;
} ResidueDivisor;

// All of an operand's lines.
typedef struct {
  LineSurvey *surveys;
  int16_t *shifts;
  int64_t count;
} SurveyList;

typedef struct {
  int admitted;
  int appealed;  // Whether the product of the magnitudes has the last word.
} Ruling;

typedef struct {
  Condition condition;  // Without which it refuses.
  SurveyList a, b;
  bool may_appeal;
  float most_value;
  Ruling *verdict;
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
  CutParameters cut;
  SurveyedOperand operand;
} MagnitudesParameters;

typedef struct {
  Condition condition;
  RunGrid grid;
  MatrixView sums, a_surveys, b_surveys;
  float most_ratio;
  int *admitted;
} AppealParameters;

typedef struct {
  double reciprocal;
  int value;
  int root;             // Of -1, for complex operands,
  int near_reciprocal;  // and 2^22 over the value, rounded.
} Modulus;

typedef struct {
  CutParameters cut;
  SurveyedOperand operand;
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
  MatrixView sums, a_shifts, b_shifts;
  int64_t plane_stride;
  Remainders remainders;
  EpilogueParameters epilogue;
} RebuildParameters;
