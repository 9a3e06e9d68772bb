// A warp's running choice of the k best elements. All its lanes call each function together.
//
// The chosen lie in global memory, worst first. The worst is a threshold that few elements pass. Those that
// do wait in shared memory, and join the chosen together.
#pragma once
#include "kernels/instructions/thread.h"
#include "kernels/reduction/fold_parameters.h"
#include "kernels/reduction/sort.h"

enum { SELECTION_LANES = 32 };

typedef struct {
  Partial threshold;
  Partial *chosen, *waiting;
  int64_t size;
  int waiting_count, waiting_room;
} Selection;

// `room` is for at least 32 candidates, and `number` counts the selections that the warp has open.
INLINE void selection_open(Selection *selection, Partial *first, const Reducer *reducer, int room,
                           int number) {
  const int place = number * (FOLD_THREADS / 32) + thread_index() / 32;
  selection->chosen = first + reducer->offset, selection->threshold = selection->chosen[0];
  selection->size = reducer->width;
  selection->waiting = (Partial *)shared_memory() + place * room;
  selection->waiting_count = 0, selection->waiting_room = room;
}

INLINE int count_worse(const Partial *sorted, int size, Partial x) {
  int count = 0;
  while (size > 0) {
    const int half = size / 2;
    const bool beats = partial_beats(x, sorted[count + half]);
    count += beats ? half + 1 : 0, size = beats ? size - half - 1 : half;
  }
  return count;
}

// Merges in place, and drops the `count` worst. The chosen only move down, so they can go 32 at a time. Each
// lane also places the newcomers that rank just below its own.
OUT_OF_LINE void merge_waiting(Partial *chosen, int64_t size, Partial *waiting, int count) {
  const int lane = thread_index() % 32;
  warp_synchronize();
  Partial next = chosen[MINIMUM(lane, size - 1)];
  partials_sort(waiting, count, 32, false);
  int placed = 0;
  ROLLED
  for (int64_t at = lane; placed < count; at += 32) {
    const Partial old = next;
    if (at + 32 < size) next = chosen[at + 32];
    const int worse = at < size ? count_worse(waiting, count, old) : count;
    const int neighbour = (int)warp_read(worse, (lane + 31) % 32);
    warp_synchronize();
    if (at < size && at + worse >= count) chosen[at + worse - count] = old;
    ROLLED
    for (int64_t i = MAXIMUM(lane ? neighbour : placed, count - at); i < worse; i++)
      chosen[at + i - count] = waiting[i];
    placed = (int)warp_read(worse, 31);
  }
  warp_synchronize();
}

INLINE void selection_settle(Selection *selection) {
  if (selection->waiting_count == 0) return;
  merge_waiting(selection->chosen, selection->size, selection->waiting, selection->waiting_count);
  selection->threshold = selection->chosen[0], selection->waiting_count = 0;
}

// Each lane offers an element that the selection has not met, or the empty Partial. False if none passed.
INLINE bool selection_offer(Selection *selection, Partial x) {
  uint32_t passing = warp_ballot(partial_beats(x, selection->threshold));
  if (!passing) return false;
  if (selection->waiting_count + count_ones(passing) > selection->waiting_room) {
    selection_settle(selection);
    passing = warp_ballot(partial_beats(x, selection->threshold));
  }
  const uint32_t lane_bit = 1u << thread_index() % 32;
  if (passing & lane_bit)
    selection->waiting[selection->waiting_count + count_ones(passing & (lane_bit - 1))] = x;
  selection->waiting_count += count_ones(passing);
  return true;
}
