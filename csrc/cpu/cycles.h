// A model of one core's cycles, by which the planner compares its candidates.
#pragma once
#include "cpu/plan.h"

enum { NEAR_BYTES = 512 };  // Columns this close together share pages and cache sets well.

// The problem's matrices, transposed if the plan is.
typedef struct {
  const Problem *problem;
  MatrixView a, b, out;
  int64_t m, n, k, batch;
} Oriented;

INLINE bool matrix_is_within(const MatrixView *view, int64_t bytes) {
  return view->rows <= bytes && view->columns <= bytes &&
         view->rows * view->columns * TYPE_BYTES(view->type) <= bytes;
}

// The parts of the model, in cycles for each element of the result, of a, and of b.
typedef struct {
  double result, a, b, tile;
} CycleCosts;

// The plan must have its layouts, and the deepest block that it may use.
CycleCosts cycles_estimate(const CpuPlan *plan, const Oriented *oriented);

INLINE double tile_cycles(const CycleCosts *costs, int64_t rows, int64_t columns, int64_t k) {
  return (double)rows * (double)columns * costs->result +
         ((double)rows * costs->a + (double)columns * costs->b) * (double)k + costs->tile;
}
