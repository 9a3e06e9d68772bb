// A lane's share of a block of a row: RUNS runs of neighbours. It makes one Partial of them, so merges are
// few.
#pragma once
#if WIDE
#include "kernels/reduction/wide_selection.h"
#define Selection WideSelection  // It stands in the same places.
#else
#include "kernels/reduction/selection.h"
#endif

enum { HELD = RUNS * FOLD_RUN };

// Which elements of a block a lane holds.
typedef struct {
  int run_spacing, columns;  // The second counts from its first, to the end of the part.
  int64_t first_index, index_step;
} Holding;

INLINE int held_column(const Holding *holding, int slot) {
  return slot / FOLD_RUN * holding->run_spacing + slot % FOLD_RUN;
}

INLINE bool is_held(const Holding *holding, int slot) {
  return held_column(holding, slot) < holding->columns;
}

INLINE Partial held_choice(const Holding *holding, uint64_t rank, int slot) {
  if (!is_held(holding, slot)) return partial_empty();
  return partial_of_choice(rank, holding->first_index + held_column(holding, slot) * holding->index_step);
}

// The first of the best. One that lies past the end ranks as 0, and so never displaces another.
INLINE Partial held_best(const Holding *holding, const Scalar *values, int fold, ElementType type) {
  uint64_t best = scalar_rank(values[0], type, fold);
  int best_slot = 0;
  UNROLL (slot, HELD) {
    const uint64_t rank = is_held(holding, slot) ? scalar_rank(values[slot], type, fold) : 0;
    if (rank > best) best = rank, best_slot = slot;
  }
  return held_choice(holding, best, best_slot);
}

// Pairwise.
INLINE Scalar held_sum(const Holding *holding, const Scalar *values, ElementType type) {
  Scalar terms[HELD];
  UNROLL (slot, HELD) terms[slot] = is_held(holding, slot) ? values[slot] : scalar_zero();
  UNROLL (i, HELD - 1) {
    const int into = (HELD - 2 - i) / 2;
    terms[into] = scalar_add(terms[into], terms[HELD - 1 - i], type);
  }
  return terms[0];
}

INLINE Partial held_exponentials(const Holding *holding, const Scalar *values, ElementType type) {
  if (!is_held(holding, 0)) return partial_empty();
  const Partial best = held_best(holding, values, FOLD_LARGEST, type);
  const Scalar largest = scalar_of_rank(best.choice.rank, type, FOLD_LARGEST);
  Scalar terms[HELD];
  UNROLL (slot, HELD) terms[slot] = exponential_term(values[slot], largest, type);
  return partial_of_exponentials(scalar_convert(largest, type, TYPE_FLOAT64).real64,
                                 scalar_convert(held_sum(holding, terms, type), type, TYPE_FLOAT64).real64);
}

// The second Partial is for the imaginary part of a sum.
INLINE void fold_held(Partial running[2], const Holding *holding, const Scalar *values, int fold,
                      ElementType type) {
  Partial own = partial_empty();
  if (FOLD_CHOOSES(fold)) {
    own = held_best(holding, values, fold, type);
  } else if (fold == FOLD_LOGSUMEXP) {
    own = held_exponentials(holding, values, type);
  } else if (TYPE_IS_INTEGER(type)) {
    own = partial_of_words((uint64_t)held_sum(holding, values, type).integer, 0);
  } else {
    const Scalar sum = scalar_convert(held_sum(holding, values, type), type, TYPE_COMPLEX128);
    own = partial_of_sum(sum.real64);
    if (TYPE_IS_COMPLEX(type)) running[1] = merge_sums(running[1], partial_of_sum(sum.imaginary64));
  }
  running[0] = partial_merge(running[0], own, fold, type);
}

// One bit for each slot that the threshold's rank does not rule out.
INLINE uint32_t held_candidates(const Selection *selection, const Holding *holding, const Scalar *values,
                                int fold, ElementType type) {
  uint32_t slots = 0;
  UNROLL (slot, HELD)
    slots |= (uint32_t)(is_held(holding, slot) &
                        (scalar_rank(values[slot], type, fold) >= selection->threshold.choice.rank))
             << slot;
  return slots;
}

#if WIDE
INLINE void select_held(Selection *selection, const Holding *holding, const Scalar *values, int fold,
                        ElementType type) {
  uint32_t left = held_candidates(selection, holding, values, fold, type);
  do {
    ROLLED
    for (; left; left &= left - 1) {
      const int next = lowest_one(left);
      Scalar value = values[0];
      UNROLL (slot, HELD)
        if (slot == next) value = values[slot];
      if (!selection_admit(selection, held_choice(holding, scalar_rank(value, type, fold), next))) break;
    }
  } while (selection_retries(selection, left));
}
#else
// Lanes offer their best first, which soon lifts the threshold over the rest. Most blocks take one round.
INLINE void select_held(Selection *selection, const Holding *holding, const Scalar *values, int fold,
                        ElementType type) {
  uint32_t left = held_candidates(selection, holding, values, fold, type);
  ROLLED
  while (warp_ballot(left)) {
    uint64_t best = 0;
    int best_slot = lowest_one(left | 1u << (HELD - 1));
    UNROLL (slot, HELD) {
      const uint64_t rank = left >> slot & 1 ? scalar_rank(values[slot], type, fold) : 0;
      if (rank > best) best = rank, best_slot = slot;
    }
    const Partial x = left ? held_choice(holding, best, best_slot) : partial_empty();
    selection_offer(selection, x);
    left = partial_beats(x, selection->threshold) ? left & ~(1u << best_slot) : 0;
  }
}
#endif
