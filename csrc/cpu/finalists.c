// Quickselect and quicksort. No branch depends on a comparison, since half would be mispredicted.
#include "cpu/finalists.h"

enum { MOST_COUNTED = 16 };

INLINE unsigned __int128 key_of(const Partial *x) {
  return (unsigned __int128)x->choice.rank << 64 | x->choice.priority;
}

// Returns the place of a pivot, with the better before it. Samples are scattered, so no pattern is slow.
static int64_t partition(Partial *choices, int64_t count) {
  uint64_t hash = (uint64_t)count + choices[0].choice.priority;
  Partial *samples[3];
  for (int i = 0; i < COUNT_OF(samples); i++) {
    hash = (hash + 1) * 0x9E3779B97F4A7C15;
    samples[i] = choices + (uint64_t)((unsigned __int128)hash * (uint64_t)count >> 64);
  }
  const bool falls = key_of(samples[0]) > key_of(samples[1]);
  Partial *median = samples[falls == (key_of(samples[1]) > key_of(samples[2]))   ? 1
                            : falls == (key_of(samples[0]) > key_of(samples[2])) ? 2
                                                                                 : 0];
  const Partial pivot = *median;
  *median = choices[count - 1];
  int64_t better = 0;
  for (int64_t i = 0; i < count - 1; i++) {
    const Partial x = choices[i];
    choices[i] = choices[better], choices[better] = x;
    better += key_of(&x) > key_of(&pivot);
  }
  choices[count - 1] = choices[better], choices[better] = pivot;
  return better;
}

void finalists_cut(Finalists *list, int64_t width) {
  if (list->count <= width) return;
  for (int64_t first = 0, end = list->count, place = -1; place != width - 1;) {
    place = first + partition(list->entries + first, end - first);
    place < width ? (first = place + 1) : (end = place);
  }
  list->threshold = list->entries[width - 1], list->count = width;
}

// NOLINTNEXTLINE(misc-no-recursion): each call takes at most half.
void choices_sort(Partial *choices, int64_t count) {
  while (count > MOST_COUNTED) {
    const int64_t before = partition(choices, count), after = count - before - 1;
    Partial *rest = choices + before + 1;
    choices_sort(before < after ? choices : rest, MINIMUM(before, after));
    choices = before < after ? rest : choices, count = MAXIMUM(before, after);
  }
  Partial few[MOST_COUNTED];
  memcpy(few, choices, count * sizeof(Partial));
  for (int64_t i = 0; i < count; i++) {
    int64_t place = 0;
    for (int64_t j = 0; j < count; j++) place += key_of(&few[j]) > key_of(&few[i]);
    choices[place] = few[i];
  }
}
