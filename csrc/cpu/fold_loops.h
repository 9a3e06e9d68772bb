// The loops that fold a run of a line's values into its Partials, for operation_loops.h.
#pragma once
#include "cpu/elementwise.h"
#include "cpu/finalists.h"
#include "cpu/heap.h"

// Runs are taken in blocks, whose loops vectorise. A sum has a lane for each place in a block.
enum { FOLD_BLOCK = 32, SUMMED_RUN = 16 * FOLD_BLOCK };

// Adds the lanes pairwise, but for the first `width`: a complex sum has its parts in alternate ones.
TARGET INLINE void add_lanes(double lanes[FOLD_BLOCK], int width) {
#pragma GCC unroll 8
  for (int half = FOLD_BLOCK / 2; half >= width; half /= 2)
    for (int i = 0; i < half; i++) lanes[i] += lanes[i + half];
}

TARGET INLINE void sum_into_lanes(double lanes[FOLD_BLOCK], const char *run, int count, ElementType type) {
  int64_t first = 0;
  for (; first + FOLD_BLOCK <= count; first += FOLD_BLOCK)
    for (int i = 0; i < FOLD_BLOCK; i++)
      lanes[i] += scalar_convert(run_load(run, first + i, type), type, TYPE_FLOAT64).real64;
  for (int i = 0; i < count - first; i++)
    lanes[i] += scalar_convert(run_load(run, first + i, type), type, TYPE_FLOAT64).real64;
}

TARGET INLINE void sum_floats(Partial *partials, const char *run, int count, ElementType type, int width) {
  // So few terms are quicker in a row than in lanes, and as accurate as NumPy's.
  if (count < (type == TYPE_FLOAT32 ? FOLD_BLOCK : 8)) {
    for (int part = 0; part < width; part++) {
      double sum = 0;
      for (int i = 0; i < count; i++)
        sum += scalar_convert(run_load(run, i * width + part, type), type, TYPE_FLOAT64).real64;
      partials[part] = merge_sums(partials[part], partial_of_sum(sum));
    }
    return;
  }
  for (int first = 0; first < count * width; first += SUMMED_RUN) {
    double lanes[FOLD_BLOCK] = {0};
    sum_into_lanes(lanes, run + first * TYPE_BYTES(type), MINIMUM(SUMMED_RUN, count * width - first), type);
    add_lanes(lanes, width);
    for (int i = 0; i < width; i++) partials[i] = merge_sums(partials[i], partial_of_sum(lanes[i]));
  }
}

TARGET INLINE void sum_integers(Partial *partial, const char *run, int count) {
  uint64_t sum = 0;
  for (int i = 0; i < count; i++) sum += (uint64_t)run_load(run, i, TYPE_INT64).integer;
  *partial = partial_merge(*partial, partial_of_words(sum, 0), FOLD_SUM, TYPE_INT64);
}

TARGET INLINE uint64_t highest_rank(const char *run, int count, ElementType type, int fold) {
  uint32_t narrow = 0;       // Twice as many fit a vector.
  int64_t wide = INT64_MIN;  // AVX2 compares only signed words.
  for (int i = 0; i < count; i++) {
    const Scalar x = run_load(run, i, type);
    if (type == TYPE_FLOAT32) {
      const uint32_t rank = single_rank(x.real32, fold);
      narrow = MAXIMUM(narrow, rank);
    } else {
      const int64_t rank = (int64_t)(scalar_rank(x, type, fold) ^ WORD_SIGN);
      wide = MAXIMUM(wide, rank);
    }
  }
  return type == TYPE_FLOAT32 ? narrow : (uint64_t)wide ^ WORD_SIGN;
}

// Without an early exit, which short rows would mispredict.
TARGET INLINE int first_of_rank(const char *run, int count, uint64_t rank, ElementType type, int fold) {
  uint32_t first = ~0u;
  for (int i = 0; i < count; i++) {
    const Scalar x = run_load(run, i, type);
    const bool differs = type == TYPE_FLOAT32 ? single_rank(x.real32, fold) != (uint32_t)rank
                                              : scalar_rank(x, type, fold) != rank;
    const uint32_t place = (uint32_t)i | (0u - differs);
    first = MINIMUM(first, place);
  }
  return (int)first;
}

TARGET INLINE void sum_exponentials(Partial *partial, const char *run, int count, ElementType type) {
  ALIGNED(64) char terms[SUMMED_RUN * sizeof(double)];
  const Scalar largest = scalar_of_rank(highest_rank(run, count, type, FOLD_LARGEST), type, FOLD_LARGEST);
  double lanes[FOLD_BLOCK] = {0};
  for (int first = 0; first < count; first += SUMMED_RUN) {
    const int length = MINIMUM(SUMMED_RUN, count - first);
    for (int i = 0; i < length; i++)
      run_store(terms, i, exponential_term(run_load(run, first + i, type), largest, type), type);
    sum_into_lanes(lanes, terms, length, type);
  }
  add_lanes(lanes, 1);
  const double shift = scalar_convert(largest, type, TYPE_FLOAT64).real64;
  *partial = merge_exponentials(*partial, partial_of_exponentials(shift, lanes[0]));
}

// The first Partial, of a heap or of finalists, is a threshold that few runs pass, and few of their blocks.
TARGET INLINE void choose(Partial *heap, int64_t width, const FoldRun *run, ElementType type, int fold) {
  const char *values = run->values;
  const int count = run->count, blocks = DIVIDE_UP(count, FOLD_BLOCK);
  const uint64_t highest = highest_rank(values, count, type, fold);
  if (!partial_beats(partial_of_choice(highest, run->index), heap[0])) return;
  if (width == 1) {
    const int first = first_of_rank(values, count, highest, type, fold);
    heap[0] = partial_merge(heap[0], partial_of_choice(highest, run->index + first * run->step), fold, type);
    return;
  }
  // Sorted values are met from their better end, or each would enter the heap.
  const bool rises = scalar_rank(run_load(values, count - 1, type), type, fold) >
                     scalar_rank(run_load(values, 0, type), type, fold);
  for (int block = 0; block < blocks; block++) {
    const int first = (rises ? blocks - 1 - block : block) * FOLD_BLOCK,
              end = MINIMUM(first + FOLD_BLOCK, count);
    const uint64_t best = highest_rank(values + first * TYPE_BYTES(type), end - first, type, fold);
    if (best < heap[0].choice.rank) continue;
    for (int i = first; i < end; i++) {
      const int place = rises ? first + end - 1 - i : i;
      const uint64_t rank = scalar_rank(run_load(values, place, type), type, fold);
      const Partial x = partial_of_choice(rank, run->index + place * run->step);
      width >= LEAST_FINALISTS ? finalists_offer((Finalists *)heap, width, x) : heap_offer(heap, width, x);
    }
  }
}

TARGET INLINE void fold_as(Partial *partials, const Reducer *reducer, const FoldRun *run, ElementType type) {
  switch (reducer->fold) {
    case FOLD_LARGEST: choose(partials, reducer->width, run, type, FOLD_LARGEST); break;
    case FOLD_SMALLEST: choose(partials, reducer->width, run, type, FOLD_SMALLEST); break;
    case FOLD_MINIMUM: choose(partials, reducer->width, run, type, FOLD_MINIMUM); break;
    default:
      if (TYPE_IS_INTEGER(type))
        sum_integers(partials, run->values, run->count);
      else if (reducer->fold == FOLD_SUM)
        sum_floats(partials, run->values, run->count, type, 1);
      else
        sum_exponentials(partials, run->values, run->count, type);
  }
}

TARGET static void fold(Partial *partials, const Reducer *reducer, const FoldRun *run) {
  switch (reducer->type) {
    case TYPE_BOOL: fold_as(partials, reducer, run, TYPE_BOOL); break;
    case TYPE_INT64: fold_as(partials, reducer, run, TYPE_INT64); break;
    case TYPE_UINT64: fold_as(partials, reducer, run, TYPE_UINT64); break;
    case TYPE_FLOAT32: fold_as(partials, reducer, run, TYPE_FLOAT32); break;
    case TYPE_FLOAT64: fold_as(partials, reducer, run, TYPE_FLOAT64); break;
    case TYPE_COMPLEX64: sum_floats(partials, run->values, run->count, TYPE_FLOAT32, 2); break;
    default: sum_floats(partials, run->values, run->count, TYPE_FLOAT64, 2);
  }
}
