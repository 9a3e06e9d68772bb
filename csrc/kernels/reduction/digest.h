// A Digest: what a thread knows of one row of a cell, for one reducer, whose values are float32. The row's
// four lanes take it in chunks, as they lie in accumulators, and then join their digests into a Partial.
//
// Whichever kernel makes a cell makes it here, so its bits are the same.
#pragma once
#include "kernels/instructions/extremes.h"
#include "kernels/multiply_add/accumulators.h"
#include "kernels/reduction/values.h"

enum { CHUNK = CHUNK_COLUMNS / 4 };

// Comparisons and selections run at half rate, and an index for each element would cost two more. So a choice
// keeps the whole chunk that holds its best, and searches that once.
typedef struct {
  float best, kept[CHUNK];
  float total, lost;  // The second is what a sum's additions have rounded away.
  int kept_column;
} Digest;

// Of two of a thread's rows, which share their loads of what is the same down a column.
typedef struct {
  Digest of[2][MOST_REDUCERS];
} Digests;

// The value that changes nothing.
INLINE float neutral(int fold) {
  if (fold == FOLD_SUM) return 0;
  if (fold == FOLD_SMALLEST) return float_from_bits(~FLOAT_SIGN);
  return float_from_bits(FLOAT_INFINITY | (fold == FOLD_MINIMUM ? 0 : FLOAT_SIGN));
}

INLINE float better(float x, float y, int fold) {
  return fold == FOLD_SMALLEST  ? smaller_number(x, y)
         : fold == FOLD_MINIMUM ? smaller_or_nan(x, y)
                                : larger_or_nan(x, y);
}

// exp(x - largest), but 0 where both are minus infinity. Only small terms feel the product's rounding.
INLINE float term_below(float x, float largest) {
  return quick_exp2((x - larger_or_nan(largest, -0x1.fffffep127f)) * LOG2_OF_E);
}

// Pairwise: their best, or else their sum.
INLINE float chunk_fold(const float values[CHUNK], int fold) {
  float terms[CHUNK];
  UNROLL (j, CHUNK) terms[j] = values[j];
  UNROLL (level, 3)
    UNROLL (j, CHUNK / 2 >> level)
      terms[j] =
          fold == FOLD_SUM ? terms[2 * j] + terms[2 * j + 1] : better(terms[2 * j], terms[2 * j + 1], fold);
  return terms[0];
}

INLINE void digest_take(Digest *digest, float values[CHUNK], int column, int fold, bool selects) {
  const float before = digest->best;
  if (fold != FOLD_SUM) digest->best = better(before, chunk_fold(values, fold), fold);
  if (FOLD_CHOOSES(fold) && !selects) {
    digest->best = canonical(digest->best);
    const bool improves = column == 0 || float_bits(digest->best) != float_bits(before);
    UNROLL (j, CHUNK) canonical_copy_if(&digest->kept[j], values[j], improves);
    if (improves) digest->kept_column = column;
  }
  if (fold == FOLD_LOGSUMEXP) {
    digest->total *= term_below(before, digest->best);
    UNROLL (j, CHUNK) values[j] = term_below(values[j], digest->best);
  }
  if (FOLD_CHOOSES(fold)) return;
  const float sum = chunk_fold(values, FOLD_SUM), total = digest->total + sum;
  if (fold == FOLD_SUM) digest->lost += sum - (total - digest->total);
  digest->total = total;
}

INLINE void digests_open(Digests *digests) {
#define START(i, fold, type, position, selects) \
  digests->of[row][i] = blank, digests->of[row][i].best = neutral(fold);
  const Digest blank = {0};
  UNROLL (row, 2) {
    REDUCERS(START)
  }
}

// What a chunk of one of a thread's rows gives to each reducer.
typedef struct {
  float of[MOST_REDUCERS][CHUNK];
} ChunkValues;

// Its element j, in the thread's row `down`, where the chunk lies at `column` of the epilogue's. Sums past
// the last column are garbage, which only a chunk that is not `inside` spends instructions on.
INLINE void chunk_evaluate(ChunkValues *values, EpilogueState epilogue, Scalar sum, int down, int j,
                           int column, bool inside) {
  const int across = column + column_offset(j);
  Scalar reduced[MOST_REDUCERS];
  epilogue.has_every_column = inside;
  epilogue_values(reduced, &epilogue, sum, SUM_TYPE, row_offset(down), across);
#define MASK(i, fold, type, position, selects) \
  values->of[i][j] = inside || across < epilogue.columns ? reduced[i].real32 : neutral(fold);
  REDUCERS(MASK)
}

// The chunk lies at `column` of the cell.
INLINE void digests_take_row(Digests *digests, int row, ChunkValues *values, int column) {
#define DIGEST(i, fold, type, position, selects) \
  digest_take(&digests->of[row][i], values->of[i], column, fold, selects);
  REDUCERS(DIGEST)
}

// Takes a chunk of the thread's rows `down` and `down` + 1 of `sums`, which lies at `column` of the
// epilogue's, and `skipped` further into the cell.
INLINE void digests_take(Digests *digests, EpilogueState epilogue, const Accumulators *sums, int down,
                         int chunk, int skipped, int column, bool inside) {
  UNROLL (row, 2) {
    ChunkValues values;
    UNROLL (j, CHUNK)
      chunk_evaluate(&values, epilogue, accumulators_sum(sums, down + row, chunk * CHUNK + j), down + row, j,
                     column, inside);
    digests_take_row(digests, row, &values, skipped + column);
  }
}

INLINE float float_exchange(float x, int lane_mask) {
  return float_from_bits(warp_exchange(float_bits(x), lane_mask));
}

// The first column of the cell that holds `best`, which one of the row's lanes has kept.
INLINE uint32_t digest_search(const Digest *own, float best) {
  uint32_t first = 1u << 30;
  UNROLL (j, CHUNK)
    if (float_bits(own->kept[CHUNK - 1 - j]) == float_bits(best)) first = column_offset(CHUNK - 1 - j);
  first += own->kept_column + lane_column();
  UNROLL (step, 2) {
    const uint32_t other = warp_exchange(first, 1 << step);
    first = MINIMUM(first, other);
  }
  return first;
}

// The four lanes of a row all get its Partial. The cell starts at `column` of the panel, which a selection
// gives as the index of its best.
INLINE Partial digest_join(const Digest *own, int64_t column, int fold, bool selects) {
  float best = own->best, total = own->total;
  if (fold != FOLD_SUM)
    UNROLL (step, 2) best = better(best, float_exchange(best, 1 << step), fold);
  if (FOLD_CHOOSES(fold))
    return partial_of_choice(single_rank(best, fold), column + (selects ? 0 : digest_search(own, best)));
  if (fold == FOLD_LOGSUMEXP) total *= term_below(own->best, best);
  if (fold == FOLD_SUM && own->lost - own->lost == 0) total += own->lost;
  UNROLL (step, 2) total += float_exchange(total, 1 << step);
  return fold == FOLD_SUM ? partial_of_sum(total) : partial_of_exponentials(best, total);
}

// Writes a warp's 16 cells, from row `top` of their column `place`, which starts at `column` of the panel.
INLINE void digests_close(const Digests *digests, const MatrixView *cells, BatchCoordinate batch, int64_t top,
                          int64_t place, int64_t column) {
  const Window window = window_open(cells, 0, batch, top + lane_row(), place);
  UNROLL (row, 2) {
    Partial *cell = (Partial *)window_at(&window, row_offset(row), 0);
#define CLOSE(i, fold, type, position, selects)                                                   \
  {                                                                                               \
    const Partial joined = digest_join(&digests->of[row][i], column, fold, selects);              \
    if (lane_column() == 0 && top + lane_row() + row_offset(row) < cells->rows) cell[i] = joined; \
  }
    REDUCERS(CLOSE)
  }
}
