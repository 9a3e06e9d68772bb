// The parameters of the starts kernel. Host and GPU.
#pragma once
#include "kernels/parameters.h"

enum { STARTS_THREADS = 256 };

typedef struct {
  MatrixView sizes;            // One row, of all the groups.
  int64_t length;              // Of the axis that they cut.
  int64_t first_group, first;  // Of the piece,
  int64_t extent;              // and its size along that axis.
  GroupCuts cuts;              // To fill in. It may have no bands.
  int64_t band_height;         // At most.
  // The result's lines across that axis, of which those past the groups are cleared. There may be none.
  MatrixView lines;
  Divisor line_runs;
  int element_bytes;  // 0 if its columns are vectors.
} StartsParameters;
