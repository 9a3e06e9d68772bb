// A scheme puts a wide type on the 8-bit tensor cores: it cuts the operands into planes of bytes, has an
// ordinary method multiply those, and puts the sums together. It works in panels, which bound its workspace.
#pragma once
#include "cuda/plan/method.h"

struct Scheme {
  const char *name;
  int most_panels;  // So that their steps fit a plan.
  bool guarded;     // Whether the method needs a native one too.
  bool (*serves)(const Problem *problem);
  // Reserves what a panel needs, and gives the 8-bit product for which a method is to be chosen.
  Problem (*typical_product)(Plan *plan, const Problem *problem, const Method *method);
  bool (*add_steps)(Plan *plan, const Problem *problem, const Method *method);
};

extern const Scheme residue_scheme, slice_scheme;

typedef struct {
  Problem problem;  // Some rows of a by some columns of b.
  int64_t row, column;
  bool new_a, new_b;  // Whether the panel before it had others.
} Panel;

// The first panel is the largest. The others follow down the result, then across.
Panel panel_first(const Problem *problem, const Method *method);
bool panel_next(Panel *panel, const Problem *problem, const Method *method);

// The product of planes, each lines by depth, with a plain epilogue.
Problem product_of_planes(const MatrixView *a, const MatrixView *b, const MatrixView *out,
                          const Batch *batch);

// The method for such products.
Method method_within_scheme(const Method *method);

// Adds a kernel of kernels/cut.h, whose threads spend `instructions` on each value. NULL while weighing.
Step *add_cut_step(Plan *plan, const char *name, const MatrixView *to, const MatrixView *from,
                   const Batch *batch, int planes, int64_t plane_stride, double instructions);
