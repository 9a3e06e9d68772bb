// What the schemes share: panels, and the cutting of operands into planes of bytes.
#pragma once
#include "cuda/plan/candidate.h"
#include "kernels/emulation/scheme_parameters.h"

extern const Scheme residue_scheme, slice_scheme;

typedef struct {
  Problem problem;  // The part of the whole one that starts at `origin`.
  int64_t origin[AXES];
  bool new_a, new_b;  // Whether the panel before it had another.
} Panel;

// The first panel is the largest. The others follow along the depth, the rows, the columns, then the batch.
Panel panel_first(const Problem *problem, const Candidate *candidate);
bool panel_next(Panel *panel, const Problem *problem, const Candidate *candidate);

// The product of planes, each lines by depth, with a plain epilogue.
Problem product_of_planes(const MatrixView *a, const MatrixView *b, const MatrixView *out,
                          const Batch *batch);

// Adds a kernel of kernels/emulation/cut.h, whose threads spend `instructions` on each value. NULL while
// weighing.
Step *add_cut_step(Plan *plan, const char *name, const MatrixView *to, const MatrixView *from,
                   const Batch *batch, int planes, int64_t plane_stride, double instructions);
