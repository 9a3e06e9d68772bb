// The fold kernel: runs the epilogue on a panel of sums, and folds its values into a tally.
//
// A few lanes share a part of a row, or a whole warp where it selects. They take it in blocks, of which each
// lane holds RUNS runs. A lane makes one Partial of its share of a block, so merges are few.
//
// Macros: the epilogue's; SUMS_FORM, absent for sums of zero; RUNS; and REDUCERS(X), as X(i, fold, type,
// position, selects).
#include "kernels/reduction/lanes.h"
#include "kernels/reduction/selection.h"
#include "kernels/sink/epilogue.h"
#include "kernels/step.h"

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

// Lanes offer their best first, which soon lifts the threshold over the rest. Most blocks take one round.
INLINE void select_held(Selection *selection, const Holding *holding, const Scalar *values, int fold,
                        ElementType type) {
  uint32_t left = 0;
  UNROLL (slot, HELD)
    if (is_held(holding, slot) && scalar_rank(values[slot], type, fold) >= selection->threshold.choice.rank)
      left |= 1u << slot;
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

// Gives each reducer its value of one element.
INLINE void evaluate(Scalar held[MOST_REDUCERS][HELD], int slot, const EpilogueState *epilogue, Scalar sum,
                     int column) {
  const int row = 0;
  const Scalar scaled = epilogue_scale(epilogue, sum, PRODUCT_TYPE, row, column);
  const Bits *const constants = epilogue->parameters->constants;
  Scalar values[MAXIMUM(PROGRAM_LENGTH, PROGRAM_MOST_CONSTANTS)];
  PROGRAM(PROGRAM_STEP)
#define TAKE(i, fold, type, position, selects) held[i][slot] = values[position];
  REDUCERS(TAKE)
}

INLINE void evaluate_block(Scalar held[MOST_REDUCERS][HELD], const FoldParameters *parameters,
                           const Work *work, const Holding *holding, int64_t column) {
  EpilogueState epilogue;
  epilogue_open(&epilogue, &parameters->epilogue, work, work->row, column);
#if SUMS_FORM == FORM_ABSENT
  UNROLL (slot, HELD) evaluate(held, slot, &epilogue, scalar_zero(), held_column(holding, slot));
#else
  const Window sums = window_open(&parameters->sums, SUMS_FORM, work->batch, work->row, column);
  uint32_t words[RUNS][RUN_WORDS(FOLD_RUN, PRODUCT_TYPE)];
  UNROLL (run, RUNS) {
    const int first = run * holding->run_spacing;
    run_fetch(words[run], window_at(&sums, 0, first), sums.column_stride, FOLD_RUN, holding->columns - first,
              SUMS_FORM);
  }
  UNROLL (slot, HELD)
    evaluate(held, slot, &epilogue,
             run_value(words[slot / FOLD_RUN], slot % FOLD_RUN, SUMS_FORM, PRODUCT_TYPE),
             held_column(holding, slot));
#endif
}

// A stride through the blocks that meets each once, and scatters those that it meets in turn. From the last
// block, sorted values then pass a threshold no more often than shuffled ones.
INLINE int scattering_stride(int blocks) {
  int stride = blocks * 5 / 8 + 1;
  ROLLED
  for (;; stride++) {
    int divisor = blocks;
    for (int rest = stride; rest > 0;) {
      const int next = divisor % rest;
      divisor = rest, rest = next;
    }
    if (divisor == 1) return stride;
  }
}

INLINE void end_fold(Partial *partials, const Partial running[2], const RunGrid *grid, bool present, int fold,
                     ElementType type) {
  UNROLL (i, 1 + TYPE_IS_COMPLEX(type)) {
    const Partial merged = lanes_merge(running[i], fold, type, run_lanes(grid));
    if (present && run_lane(grid) == 0) partials[i] = partial_merge(partials[i], merged, fold, type);
  }
}

#define COUNT_SELECTING(i, fold, type, position, selects) +(selects)
enum { SELECTIONS = 0 REDUCERS(COUNT_SELECTING) };

KERNEL(FOLD_THREADS, 4) cgemm_fold(PARAMETERS FoldParameters parameters) {
  const RunGrid *grid = &parameters.grid;
  Work work;
  const bool present = schedule_run(&work, grid, 1, 0, 0);
  const int64_t part = work.column, begin = part * parameters.stretch;
  const int length = present ? (int)MINIMUM(parameters.stretch, parameters.epilogue.out.columns - begin) : 0;
  const int lanes = SELECTIONS ? 32 : run_lanes(grid), blocks = DIVIDE_UP(length, lanes * HELD);
  const int stride = SELECTIONS ? scattering_stride(MAXIMUM(blocks, 1)) : 1;
  Partial *partials = (Partial *)(matrix_at(&parameters.partials, work.row, part) +
                                  matrix_batch_offset(&parameters.partials, work.batch));
  follow_previous_kernel();
  if (SELECTIONS && !present) return;

  Partial running[MOST_REDUCERS][2];
  Selection selections[MOST_REDUCERS];
#define OPEN(i, fold, type, position, selects)                                                             \
  if (selects)                                                                                             \
    selection_open(&selections[i], partials + parameters.reducers[i].offset, parameters.reducers[i].width, \
                   i);                                                                                     \
  running[i][0] = running[i][1] = partial_empty();
  REDUCERS(OPEN)

  ROLLED
  for (int done = 0, block = blocks - 1; done < blocks; done++) {
    const int first = block * lanes * HELD + run_lane(grid) * FOLD_RUN;
    const Holding holding = {
        lanes * FOLD_RUN, length - first,
        parameters.first_index + work.row * parameters.row_step + (begin + first) * parameters.column_step,
        parameters.column_step};
    Scalar held[MOST_REDUCERS][HELD];
    evaluate_block(held, &parameters, &work, &holding, begin + first);
#define FOLD(i, fold, type, position, selects)                  \
  if (selects)                                                  \
    select_held(&selections[i], &holding, held[i], fold, type); \
  else                                                          \
    fold_held(running[i], &holding, held[i], fold, type);
    REDUCERS(FOLD)
    block += stride;
    while (block >= blocks) block -= blocks;
  }

#define END(i, fold, type, position, selects) \
  if (selects)                                \
    selection_settle(&selections[i]);         \
  else                                        \
    end_fold(partials + parameters.reducers[i].offset, running[i], grid, present, fold, type);
  REDUCERS(END)
}
