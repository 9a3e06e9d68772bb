// A scheme puts a wide type on the 8-bit tensor cores: it cuts the operands into planes of bytes, has an
// ordinary method multiply those, and puts the sums together. It works in panels, which bound its workspace.
#pragma once
#include "cuda/plan/method.h"

struct Scheme {
  const char *name;
  int most_panels;     // So that their steps fit a plan.
  int64_t most_depth;  // Of a panel.
  bool guarded;        // Whether the method needs a native one too.
  bool (*serves)(const Problem *problem);
  // Reserves what a panel needs, and gives the 8-bit product for which a method is to be chosen.
  Problem (*typical_product)(Plan *plan, const Problem *problem, const Method *method);
  bool (*add_steps)(Plan *plan, const Problem *problem, const Method *method);
};

extern const Scheme residue_scheme, slice_scheme;

typedef struct {
  Problem problem;  // The part of the whole one that starts at `origin`.
  Extent origin;
  bool new_a, new_b;  // Whether the panel before it had another.
  bool ends_depth;
} Panel;

Extent problem_extent(const Problem *problem);

// The first panel is the largest. The others follow along the depth, the rows, the columns, then the batch.
Panel panel_first(const Problem *problem, const Method *method);
bool panel_next(Panel *panel, const Problem *problem, const Method *method);

// The part of a view over the problem's batch that starts with the panel's first matrix.
MatrixView panel_matrices(const Panel *panel, const Problem *problem, const MatrixView *view);

// The product of planes, each lines by depth, with a plain epilogue.
Problem product_of_planes(const MatrixView *a, const MatrixView *b, const MatrixView *out,
                          const Batch *batch);

// The method for such products.
Method method_within_scheme(const Method *method);

// Adds a kernel of kernels/cut.h, whose threads spend `instructions` on each value. NULL while weighing.
Step *add_cut_step(Plan *plan, const char *name, const MatrixView *to, const MatrixView *from,
                   const Batch *batch, int planes, int64_t plane_stride, double instructions);
