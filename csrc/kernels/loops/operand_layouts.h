// The portable kernel's two layouts.
//
// Macros: TILE_ROWS, TILE_COLUMNS, and for each of A and B those that a_layout() reads.
#pragma once
#include "kernels/loops/shared_layout.h"

enum { A_PACKING = A_BITS == 4 ? 2 : 1 };

INLINE StageLayout a_layout(void) {
  const StageLayout layout = {TILE_ROWS,      A_BITS < 8 * TYPE_BYTES(A_TYPE) ? FORM_TYPE(A_FORM) : A_TYPE,
                              A_DEPTH_MAJOR,  A_PITCH,
                              A_FORM,         A_SOURCE_DEPTH_MAJOR,
                              A_RUN,          A_WHOLE_RUNS,
                              A_ASYNCHRONOUS, A_CACHED,
                              A_PACKING};
  return layout;
}

INLINE StageLayout b_layout(void) {
  const StageLayout layout = {
      TILE_COLUMNS, B_TYPE,       B_DEPTH_MAJOR,  B_PITCH,  B_FORM, B_SOURCE_DEPTH_MAJOR,
      B_RUN,        B_WHOLE_RUNS, B_ASYNCHRONOUS, B_CACHED, 1};
  return layout;
}
