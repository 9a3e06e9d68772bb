// The best elements so far, where a heap of them would be slow: a list with room for twice as many, which is
// cut back whenever it fills. As in a heap, all zero is empty, and the first Partial is the one to beat.
#pragma once
#include "core/partial.h"

typedef struct MAY_ALIAS {
  Partial threshold;
  int64_t count;
  Partial entries[];
} Finalists;

enum { FINALISTS_ROOM = 2, LEAST_FINALISTS = 16 };

// Keeps only the best `width`, in no order.
void finalists_cut(Finalists *list, int64_t width);

// Best first. No two may be equal.
void choices_sort(Partial *choices, int64_t count);

INLINE void finalists_offer(Finalists *list, int64_t width, Partial x) {
  list->entries[list->count] = x;
  list->count += partial_beats(x, list->threshold);
  if (list->count == FINALISTS_ROOM * width - (int64_t)(sizeof(Finalists) / sizeof(Partial)))
    finalists_cut(list, width);
}
