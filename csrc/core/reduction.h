// A Reduction: the last step of an epilogue, which folds each line of its values into a few results.
//
// A Problem that has one is reduced along N, and its `out` is never written: with one byte for each line,
// that only tells which line of the results a row is. A back end keeps a Tally, folds every element into it
// exactly once, in whatever pieces suit it, and concludes.
#pragma once
#include "core/partial.h"
#include "core/problem.h"
#include "core/tensor_view.h"

// Of one band's Partials, unless it would have few lines.
enum { TALLY_BYTES = 32 << 20 };

typedef struct Reduction {
  // The caller's to set. The reducers' offsets follow one another, and each result has a copy of its own.
  int axes;  // Bit 0 for the product's last axis, and bit 1 for the one before.
  int reducer_count, result_count;
  Reducer reducers[MOST_REDUCERS];
  Reduced results[MOST_REDUCED];
  bool keeps_axes[MOST_REDUCED];

  bool transposed;  // Whether the product must be, to be reduced along N.
  bool whole;       // Whether the rows of a matrix are merged too, in the end.
  int64_t length;   // The elements in a line. With none, the Problem has one, not to be read.
  int64_t line_count;
  int64_t row_step, column_step;  // Of an element's index.
  int64_t line_bytes;             // Of all the reducers' Partials.
  TensorView lines;               // In the place of `out`.
} Reduction;

INLINE bool reduction_selects(const Reduction *reduction) {
  for (int i = 0; i < reduction->reducer_count; i++)
    if (reducer_selects(&reduction->reducers[i])) return true;
  return false;
}

// The most Partials that one reducer has in a line.
INLINE int64_t reduction_widest(const Reduction *reduction) {
  int64_t widest = 0;
  for (int i = 0; i < reduction->reducer_count; i++) widest = MAXIMUM(widest, reduction->reducers[i].width);
  return widest;
}

// Completes it for a product of this shape, which lacks N unless `has_columns`.
Status reduction_check(Reduction *reduction, const TensorView *shape, bool has_columns);

// Describes one result, but for its data, and gives its bytes.
Status reduction_result(TensorView *result, int64_t *bytes, const Reduction *reduction, int index);

// One result of a single matrix that is reduced along its rows.
MatrixView reduction_rows(const Reduction *reduction, int index, int64_t rows);

// The sizes of bands: the pieces of a problem whose Partials are kept together, in about `limit` bytes.
void reduction_band_sizes(int64_t sizes[AXES], const Problem *problem, int64_t limit);

// The Partials of a band, or of a piece of one. Each part is for whoever folds one stretch of the row.
typedef struct {
  MatrixView partials;  // Rows by parts, of `line_bytes` each.
  int64_t first_index;
  uint64_t *floors;  // On a GPU: NULL, or room for a rank of each part, while the tally is empty.
} Tally;

// Its memory must be zeros.
int64_t tally_bytes(const Problem *band, int64_t parts);
Tally tally_open(char *memory, const Problem *band, int64_t parts);

// A view with a row for each of a band's, from a piece's first on.
MatrixView rows_from(const MatrixView *view, const int64_t origin[AXES]);

Tally tally_of_piece(const Tally *tally, const Reduction *reduction, const int64_t origin[AXES]);

// The band's lines by the parts that remain to be merged.
MatrixView tally_by_lines(const Tally *tally, const Reduction *reduction);

// The line of the results that a band begins with.
INLINE int64_t band_first_line(const Problem *band) {
  return band->out.data - role_placeholder(ROLE_OUT);
}
