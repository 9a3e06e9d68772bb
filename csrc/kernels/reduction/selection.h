// A warp's running choice of the k best elements, for any k. All its lanes call each function together.
//
// The chosen lie in global memory, worst first, which also makes them the heap that a tally wants. The worst
// is a threshold that few elements pass. Those that do wait in shared memory, and join the chosen together.
#pragma once
#include "kernels/instructions/thread.h"
#include "kernels/reduction/fold_parameters.h"

typedef struct {
  Partial threshold;
  Partial *chosen, *waiting;
  int64_t size;
  int waiting_count;
} Selection;

// `room` counts the selections that the warp has open.
INLINE void selection_open(Selection *selection, Partial *chosen, int64_t size, int room) {
  const int place = room * (FOLD_THREADS / 32) + thread_index() / 32;
  selection->threshold = chosen[0], selection->chosen = chosen, selection->size = size;
  selection->waiting = (Partial *)shared_memory() + place * WAITING_CANDIDATES;
  selection->waiting_count = 0;
}

INLINE int64_t count_worse(const Partial *sorted, int64_t size, Partial x) {
  int64_t count = 0;
  while (size > 0) {
    const int64_t half = size / 2;
    const bool beats = partial_beats(x, sorted[count + half]);
    count += beats ? half + 1 : 0, size = beats ? size - half - 1 : half;
  }
  return count;
}

// Merges in place, and drops the `count` worst. The chosen only move down, so they can go 32 at a time.
OUT_OF_LINE void merge_waiting(Partial *chosen, int64_t size, Partial *waiting, int count) {
  const int lane = thread_index() % 32;
  warp_synchronize();
  const Partial own = waiting[MINIMUM(lane, count - 1)];
  int order = 0;
  ROLLED
  for (int i = 0; i < count; i++) order += partial_beats(own, waiting[i]);
  const int64_t place = count_worse(chosen, size, own) + order - count;
  warp_synchronize();
  if (lane < count) waiting[order] = own;
  warp_synchronize();

  ROLLED
  for (int64_t first = 0; first < size; first += 32) {
    const Partial old = chosen[MINIMUM(first + lane, size - 1)];
    const int64_t fall = count - count_worse(waiting, count, old);
    warp_synchronize();
    if (first + lane < size && first + lane >= fall) chosen[first + lane - fall] = old;
    if (!warp_ballot(fall > 0)) break;
  }
  warp_synchronize();
  if (lane < count && place >= 0) chosen[place] = own;
  warp_synchronize();
}

INLINE void selection_settle(Selection *selection) {
  if (selection->waiting_count == 0) return;
  merge_waiting(selection->chosen, selection->size, selection->waiting, selection->waiting_count);
  selection->threshold = selection->chosen[0], selection->waiting_count = 0;
}

// Each lane offers an element that the selection has not met, or the empty Partial.
INLINE void selection_offer(Selection *selection, Partial x) {
  uint32_t passing = warp_ballot(partial_beats(x, selection->threshold));
  if (!passing) return;
  if (selection->waiting_count + count_ones(passing) > WAITING_CANDIDATES) {
    selection_settle(selection);
    passing = warp_ballot(partial_beats(x, selection->threshold));
  }
  const uint32_t lane_bit = 1u << thread_index() % 32;
  if (passing & lane_bit)
    selection->waiting[selection->waiting_count + count_ones(passing & (lane_bit - 1))] = x;
  selection->waiting_count += count_ones(passing);
}
