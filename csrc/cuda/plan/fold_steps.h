// The steps of a reduction: fold or gather, for each panel, and conclude, for each band.
#pragma once
#include "core/reduction.h"
#include "cuda/plan/plan.h"
#include "kernels/reduction/fold_parameters.h"

// The most that a panel of sums takes. Its product then fills many waves, and pays for packing its operands.
INLINE int64_t fold_panel_bytes(const Hardware *hardware) {
  return MINIMUM(hardware->memory_bytes / 16, 256 << 20);
}

// Whether it has a wide selection: one that takes a block and kernels of its own, where others take a warp.
// No multiply reduces its tiles.
bool selects_widely(const Reduction *reduction);

// No selection of so few is wide, whatever the shape.
enum { ALWAYS_NARROW = 64 };

// That a fold or a conclusion adds.
enum { MOST_FOLD_STEPS = 2 * MOST_REDUCERS };

// How many parts a band's tally needs for panels of this size to fill the GPU. Several take at most `limit`
// bytes.
int64_t fold_parts(const Hardware *hardware, const Problem *band, const int64_t panel[AXES], int64_t limit);

double fold_seconds(const Hardware *hardware, const Problem *piece);

typedef void StepAdder(Plan *plan, const Problem *problem, const Tally *tally);

// Folds a piece of a band, whose sums are given or zero, into its piece of the tally. Like concluding, it
// takes a step for each wide selection, and one for all other reducers.
void add_fold_steps(Plan *plan, const Problem *piece, const Tally *tally);

// What a multiply that reduces makes: for each row, a cell for every `width` columns.
typedef struct {
  MatrixView view;
  int width, arithmetic;  // The second decides which of its sums a lane holds.
} Cells;

// A logsumexp may rescale its terms in every chunk, and rounds each time, so its cells are short.
INLINE int cell_most_columns(const Reduction *reduction) {
  for (int i = 0; i < reduction->reducer_count; i++)
    if (reduction->reducers[i].fold == FOLD_LOGSUMEXP) return 512;
  return 2048;
}

// Makes the cells of the sums in the piece's `out`: all, or under a condition those that a guard missed.
void add_digest_step(Plan *plan, const Problem *piece, const Cells *cells, Condition condition);

// Folds the cells into the tally. A selection also reads sums, from the piece's `out`.
void add_gather_step(Plan *plan, const Problem *piece, const Tally *tally, const Cells *cells);

// What stands for `out` in a kernel that reduces, whose epilogue finds the edges there.
INLINE MatrixView edges_of(const Problem *piece) {
  return (MatrixView){role_placeholder(ROLE_OUT), piece->m, piece->n, .column_stride = 1, .type = TYPE_UINT8};
}

void define_reducers(Step *step, const Reduction *reduction);

// Its kernels are the same whatever the reduction.
void add_conclude_steps(Plan *plan, const Problem *band, const Tally *tally);
