// How the CPU computes one problem.
#pragma once
#include "core/problem.h"
#include "cpu/multiply_add.h"

// How b reaches the microkernel.
typedef enum {
  ROUTE_PACKED,  // As panels, in a block that fits the second-level cache and serves many rows of a.
  ROUTE_DIRECT,  // By rows, unpacked: for tiny matrices, and for a few rows of a.
  ROUTE_DOT,     // By columns, unpacked: for a few rows of a.
  ROUTE_COUNT
} Route;
#define ROUTE_ANY ROUTE_COUNT

// Rows of a are fetched, multiplied and finished a band at a time. Multiples of every strip's height,
// and a unit has its own.
// A small triangle has low bands, since each computes the whole square on its diagonal.
enum { BAND_ROWS = 48, LOW_BAND_ROWS = 12 };

enum { NEAREST_CACHE_BYTES = 32 << 10 };

// Each worker's scratch memory, as offsets.
enum {
  SCRATCH_A = 0,
  SCRATCH_STAGE = 256 << 10,
  SCRATCH_B = 512 << 10,
  SCRATCH_SUMS = SCRATCH_B + (1280 << 10),
  SCRATCH_BYTES = 4 << 20,
};

typedef struct {
  // These decide the order of summation, and so the bits. None depends on the number of threads.
  Route route;
  bool transposed;  // The plan is for out.T = b.T @ a.T.
  const MultiplyAdd *multiply_add;
  const Microkernels *microkernels;  // Among its own.
  int64_t depth_block;               // Values of k summed in registers.
  int64_t slices, slice_depth;       // Parts of k that are summed apart, and added at the end.

  bool a_in_place, b_in_place;  // The microkernel reads the operand itself.
  bool sums_in_out;             // It sums in `out`.
  bool triangle;                // The sums are symmetric: those below the diagonal are mirrored.
  bool streams_rows;            // b is read a few long rows at a time, as it comes from memory.
  int band_rows;
  bool prefetches;
  bool needs_scratch;

  int64_t tile_rows, tile_columns, row_tiles, column_tiles;
  int workers;
  double cycles;  // An estimate, for one core.
} CpuPlan;

void cpu_plan(CpuPlan *plan, const Problem *problem, Route route);

// Its two ways. The first declines unless weighing the alternatives would take longer than multiplying.
bool plan_tiny(CpuPlan *plan, const Problem *problem, Route route);
void plan_search(CpuPlan *plan, const Problem *problem, Route route, int threads);

// A row stride for scratch memory: an odd number of cache lines, so that rows fall in different sets.
INLINE int64_t padded_stride(int64_t bytes) {
  return bytes <= CACHE_LINE ? bytes : (DIVIDE_UP(bytes, CACHE_LINE) | 1) * CACHE_LINE;
}

// Whether neighbours along the first batch axis make one tall matrix. See stack.c.
INLINE bool matrix_stacks(const MatrixView *view) {
  return view->rows == 1 || view->batch_strides[0] == view->rows * view->row_stride;
}

// A triangle's band leaves out columns in multiples of this.
INLINE int64_t plan_skipped_together(const CpuPlan *plan) {
  return plan->route == ROUTE_PACKED ? plan->multiply_add->panel_columns : plan->multiply_add->vector_columns;
}

// The memory for the slices' partial sums.
INLINE int64_t plan_partial_bytes(const CpuPlan *plan, const Problem *problem) {
  if (plan->slices == 1) return 0;
  return plan->slices * batch_count(&problem->batch) * problem->m * problem->n *
         TYPE_BYTES(plan->multiply_add->sum_type);
}

// A worker's room for a band of a, and after it a block of b, on their way from a quantised array to packing.
INLINE int64_t plan_expanded_bytes(const CpuPlan *plan, const Problem *problem) {
  if (problem->k == 0 || !problem_is_coded(problem)) return 0;
  return (plan->band_rows + plan->tile_columns) * plan->depth_block *
         TYPE_BYTES(plan->multiply_add->sum_type);
}

// How many of so many threads the plan has enough work for.
int plan_useful_workers(const CpuPlan *plan, int threads);
