// The parameters of the kernels that reduce. Host and GPU.
#pragma once
#include "core/partial.h"
#include "kernels/parameters.h"

enum {
  FOLD_THREADS = 128,
  WIDE_THREADS = 512,
  FOLD_RUN = 4,  // Neighbours that a lane loads at once.
  FLOOR_CANDIDATES = FOLD_RUN * WIDE_THREADS,
  CHUNK_COLUMNS = 32  // A cell's width is a multiple of this.
};

// What a wide selection counts in shared memory. A digit is found in two halves, each by one scan of a warp.
enum { DIGIT_BITS = 10, DIGITS = 1 << DIGIT_BITS };
typedef struct ALIGNED(16) {
  int digits[DIGITS], half_digits[32];
  int waiting, winners, losers, worst, worst_place;
} WideCounters;

// A cell is what a multiply keeps of one row of a warp's share: a Partial for each reducer. This one, which
// no float32 gives, says that a guard refused the 16 rows from its own on.
INLINE Partial cell_missed(void) {
  return partial_of_words(~0ull, ~0ull);
}

INLINE bool cell_is_missed(Partial first) {
  return (first.words[0] & first.words[1]) == ~0ull;
}

typedef struct {
  MatrixView sums, cells, tally;
  int64_t offsets[MOST_REDUCERS];  // Of the reducers, in the tally.
} CondenseParameters;
static_assert(sizeof(CondenseParameters) <= SINK_WORDS * sizeof(uint64_t), "they fit");

// A run of the grid is 16 rows of a column of cells. Under a condition, only those that were missed are made.
typedef struct {
  Condition condition;
  RunGrid grid;
  MatrixView sums, cells;
  int width;
  EpilogueParameters epilogue;
} DigestParameters;

// A run of the grid is one part of a row: `stretch` columns, and the Partials that they are folded into.
typedef struct {
  RunGrid grid;
  MatrixView sums, cells, partials;
  int64_t stretch, stretch_cells;
  int cell_columns, waiting_room;
  uint64_t *floors;  // NULL, or a rank for each run.
  int64_t first_index, row_step, column_step;
  Reducer reducers[MOST_REDUCERS];
  EpilogueParameters epilogue;
} FoldParameters;

// A run of the grid is a line. `lines` has no data, and gives each one's number as an offset.
typedef struct {
  RunGrid grid;
  MatrixView partials, lines;
  int64_t first_line;
  int reducer_count, result_count, waiting_room;
  Reducer reducers[MOST_REDUCERS];
  Reduced results[MOST_REDUCED];
} ConcludeParameters;
