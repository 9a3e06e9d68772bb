// The parameters of the kernels around a product of groups. Host and GPU.
#pragma once
#include "kernels/parameters.h"

// `starts` gets one more element than there are sizes.
typedef struct {
  MatrixView sizes;  // One row.
  int64_t length, *starts;
} StartsParameters;

// `sums` has a matrix for each group, and no data if nothing was multiplied.
typedef struct {
  RunGrid grid;
  MatrixView sums;
  GroupCuts cuts;
  int64_t group_count;
  EpilogueParameters epilogue;
} RegroupParameters;
