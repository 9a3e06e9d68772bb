// A block's running choice of the k best elements, where k is too large for a warp to keep them in order. All
// its threads call each function together, but for selection_admit.
//
// The chosen lie in global memory with the worst first, and the rest in any order. Elements that beat it wait
// in shared memory. When that is full, a radix search finds the k-th best of both, and those that waited take
// the places of those that fall under it.
#pragma once
#include "kernels/instructions/thread.h"
#include "kernels/reduction/fold_parameters.h"

enum { SELECTION_LANES = WIDE_THREADS, LOADS = 4 };  // The second is how many a thread has in flight.

typedef struct {
  Partial threshold;
  Partial *chosen;
  int size, waiting_room, rank_bits;
} WideSelection;

// Shared memory holds this, the waiting room, and the places there of the winners.
INLINE WideCounters *wide_counters(void) {
  return (WideCounters *)shared_memory();
}
INLINE Partial *wide_waiting(void) {
  return (Partial *)(wide_counters() + 1);
}

INLINE void selection_open(WideSelection *selection, Partial *first, const Reducer *reducer, int room,
                           int number) {
  (void)number;
  selection->chosen = first + reducer->offset, selection->threshold = selection->chosen[0];
  selection->size = (int)reducer->width, selection->waiting_room = room;
  selection->rank_bits = reducer->type == TYPE_FLOAT32 ? 32 : 64;
  if (thread_index() == 0) wide_counters()->waiting = 0;
  block_synchronize();
}

// The leading bits that some Partials share, as one number of two words.
typedef struct {
  Partial bits, mask;
} Prefix;

INLINE bool has_prefix(Partial x, const Prefix *prefix) {
  return (x.words[0] & prefix->mask.words[0]) == prefix->bits.words[0] &&
         (x.words[1] & prefix->mask.words[1]) == prefix->bits.words[1];
}

INLINE Partial with_bits(Partial x, bool in_rank, uint64_t bits) {
  return partial_of_words(x.words[0] | (in_rank ? bits : 0), x.words[1] | (in_rank ? 0 : bits));
}

// The thread's next few of a list, from `first` on. Those past its end are empty.
INLINE void partials_load(Partial held[LOADS], const Partial *list, int first, int size) {
  UNROLL (i, LOADS)
    held[i] = first + i * WIDE_THREADS < size ? list[first + i * WIDE_THREADS] : partial_empty();
}

// The next digit of those that have the prefix is the `ones` from bit `shift` of a word.
INLINE void count_digits(const Partial *list, int size, const Prefix *prefix, bool in_rank, int shift,
                         uint32_t ones) {
  WideCounters *counters = wide_counters();
  ROLLED
  for (int first = thread_index(); first < size; first += LOADS * WIDE_THREADS) {
    Partial held[LOADS];
    partials_load(held, list, first, size);
    UNROLL (i, LOADS) {
      const uint32_t digit = (uint32_t)((in_rank ? held[i].words[0] : held[i].words[1]) >> shift) & ones;
      if (held[i].choice.priority != 0 && has_prefix(held[i], prefix))
        shared_increment(&counters->half_digits[digit / 32]), shared_increment(&counters->digits[digit]);
    }
  }
}

// Of 32 bins, the one with the `place`th element from the top. Makes that a place within the bin. Negative if
// they hold too few.
INLINE int find_bin(const int counts[32], int *place) {
  const int lane = thread_index() % 32, own = counts[31 - lane];
  int through = own;
  UNROLL (step, 5) {
    const int above = (int)warp_read(through, (lane - (1 << step)) & 31);
    if (lane >= 1 << step) through += above;
  }
  const int finder = lowest_one(warp_ballot(through >= *place));
  if (finder < 0) return -1;
  *place -= (int)warp_read(through - own, finder);
  return 31 - finder;
}

// Digit by digit, a prefix that only the `place`th best has, of `size` chosen and `count` that wait. If they
// have too few elements, it is the empty Partial's.
INLINE Prefix find_cutoff(const Partial *chosen, int size, int count, int place, int rank_bits) {
  WideCounters *counters = wide_counters();
  Prefix prefix = {partial_empty(), partial_empty()};
  ROLLED
  for (int left = 64 + rank_bits, matches = size + count; left > 0 && matches > 1;) {
    const bool in_rank = left > 64;
    const int width = MINIMUM(DIGIT_BITS, (left - 1) % 64 + 1), shift = (left -= width) % 64;
    const uint32_t ones = (1u << width) - 1;
    UNROLL (i, DIGITS / WIDE_THREADS) counters->digits[i * WIDE_THREADS + thread_index()] = 0;
    if (thread_index() < 32) counters->half_digits[thread_index()] = 0;
    block_synchronize();
    count_digits(chosen, size, &prefix, in_rank, shift, ones);
    count_digits(wide_waiting(), count, &prefix, in_rank, shift, ones);
    block_synchronize();
    int digit = 32 * find_bin(counters->half_digits, &place);
    if (digit < 0) {
      prefix.mask = partial_of_words(~0ull, ~0ull);
      break;
    }
    digit += find_bin(counters->digits + digit, &place);
    matches = counters->digits[digit];
    prefix.bits = with_bits(prefix.bits, in_rank, (uint64_t)digit << shift);
    prefix.mask = with_bits(prefix.mask, in_rank, (uint64_t)ones << shift);
    block_synchronize();
  }
  return prefix;
}

// Gives the new worst, and empties the waiting room.
OUT_OF_LINE Partial replace_losers(Partial *chosen, int size, int count, int room, int rank_bits) {
  WideCounters *counters = wide_counters();
  const Partial *waiting = wide_waiting();
  uint16_t *winners = (uint16_t *)(wide_waiting() + room);
  if (thread_index() == 0) counters->winners = counters->losers = counters->worst = 0;
  const Prefix cutoff = find_cutoff(chosen, size, count, size, rank_bits);
  ROLLED
  for (int i = thread_index(); i < count; i += WIDE_THREADS)
    if (!partial_beats(cutoff.bits, waiting[i])) winners[shared_increment(&counters->winners)] = (uint16_t)i;
  Partial next = chosen[MINIMUM(thread_index(), size - 1)];
  block_synchronize();
  ROLLED
  for (int i = thread_index(); i < size; i += WIDE_THREADS) {
    Partial x = next;
    if (i + WIDE_THREADS < size) next = chosen[i + WIDE_THREADS];
    if (x.choice.priority == 0 || partial_beats(cutoff.bits, x)) {
      const int loser = shared_increment(&counters->losers);
      if (loser < counters->winners) chosen[i] = x = waiting[winners[loser]];
    }
    if (has_prefix(x, &cutoff) && shared_increment(&counters->worst) == 0) counters->worst_place = i;
  }
  block_synchronize();
  if (thread_index() == 0) {
    const Partial worst = chosen[counters->worst_place];
    chosen[counters->worst_place] = chosen[0], chosen[0] = worst;
    counters->waiting = 0;
  }
  block_synchronize();
  return chosen[0];
}

INLINE void selection_settle(WideSelection *selection) {
  block_synchronize();
  const int room = selection->waiting_room, count = MINIMUM(wide_counters()->waiting, room);
  if (count == 0) return;
  const Partial worst = replace_losers(selection->chosen, selection->size, count, room, selection->rank_bits);
  selection->threshold = partial_better(selection->threshold, worst);
}

// One thread offers an element that the selection has not met, or the empty Partial. False if there is no
// room, and it must be offered again.
INLINE bool selection_admit(const WideSelection *selection, Partial x) {
  if (!partial_beats(x, selection->threshold)) return true;
  const int place = shared_increment(&wide_counters()->waiting);
  if (place < selection->waiting_room) wide_waiting()[place] = x;
  return place < selection->waiting_room;
}

// Makes room, and says so, if any thread has elements left.
INLINE bool selection_retries(WideSelection *selection, bool has_left) {
  if (!block_any(has_left)) return false;
  selection_settle(selection);
  return true;
}
