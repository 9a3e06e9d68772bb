// What lies past the last group is zero, whatever the epilogue.
#pragma once
#include "kernels/sink/epilogue.h"

// Of up to 4 results.
INLINE void epilogue_clear_run(const EpilogueParameters *parameters, const Work *work, int count) {
  EpilogueState epilogue;
  epilogue_open(&epilogue, parameters, work, work->row, work->column);
  Scalar zeros[4];
  UNROLL (i, count) zeros[i] = scalar_zero();
  epilogue_store(&epilogue, zeros, count, 0, 0);
}
