// Concludes one wide selection. A block takes a line: it chooses among its parts, sorts the chosen, and
// stores them. Like the conclude kernel, it serves every type.
#include "kernels/reduction/conclusion.h"
#include "kernels/reduction/sort.h"
#include "kernels/reduction/wide_selection.h"

INLINE void select_from_part(WideSelection *selection, const Partial *part) {
  ROLLED
  for (int start = 0; start < selection->size; start += LOADS * WIDE_THREADS) {
    Partial held[LOADS];
    partials_load(held, part, start + thread_index(), selection->size);
    uint32_t left = (1u << LOADS) - 1;
    do {
      UNROLL (i, LOADS)
        if (left >> i & 1 && selection_admit(selection, held[i])) left &= ~(1u << i);
    } while (selection_retries(selection, left));
  }
}

INLINE void store_sorted(const ConcludeParameters *parameters, int64_t line, void *list, int size,
                         bool packed) {
  block_synchronize();
  partials_sort(list, size, WIDE_THREADS, packed);
  ROLLED
  for (int slot = thread_index(); slot < size; slot += WIDE_THREADS)
    store_results(parameters, parameters->reducers, line, slot,
                  packed ? choice_unpack(((uint64_t *)list)[slot]) : ((Partial *)list)[slot]);
}

KERNEL(WIDE_THREADS, 1) cgemm_wide_conclude(PARAMETERS ConcludeParameters parameters) {
  const TallyLine line = line_open(&parameters);
  WideSelection selection;
  selection_open(&selection, line.partials, parameters.reducers, parameters.waiting_room, 0);
  ROLLED
  for (int64_t part = 1; part < parameters.partials.columns; part++)
    select_from_part(&selection, part_of(selection.chosen, &parameters.partials, part));
  selection_settle(&selection);

  // The waiting room is free now, and a better place to sort.
  const int size = selection.size, room = selection.waiting_room;
  if (selection.rank_bits == 32 && parameters.results[0].length <= 1LL << 32 && size <= 2 * room) {
    uint64_t *words = (uint64_t *)wide_waiting();
    UNROLL_BY_4
    for (int slot = thread_index(); slot < size; slot += WIDE_THREADS)
      words[slot] = choice_pack(selection.chosen[slot]);
    store_sorted(&parameters, line.number, words, size, true);
  } else {
    Partial *list = size <= room ? wide_waiting() : selection.chosen;
    ROLLED
    for (int slot = thread_index(); slot < size; slot += WIDE_THREADS) list[slot] = selection.chosen[slot];
    store_sorted(&parameters, line.number, list, size, false);
  }
}
