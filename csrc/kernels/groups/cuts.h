// Which group a result belongs to, for kernels without tiles. They ask after the wait for the starts kernel.
#pragma once
#include "kernels/schedule/work.h"

// Makes the group that holds `place` the work's matrix. False if there is none.
INLINE bool cuts_find_group(Work *work, const GroupCuts *cuts, int64_t place) {
  if (place < cuts->starts[0] || place >= cuts->starts[cuts->count]) return false;
  int64_t low = 0, high = cuts->count - 1;
  ROLLED
  while (low < high) {
    const int64_t middle = (low + high + 1) / 2;
    if (cuts->starts[middle] <= place)
      low = middle;
    else
      high = middle - 1;
  }
  work->batch.along[0] = low;
  return true;
}
