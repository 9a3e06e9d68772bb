// A Folder: the few lanes, or where it selects the whole warp or block, that fold one part of a row into a
// tally.
//
// Macros: those of reduction/values.h; SUMS_FORM, absent for sums of zero; RUNS; WIDE, if its one reducer is
// a wide selection.
#pragma once
#include "kernels/reduction/holding.h"
#include "kernels/reduction/lanes.h"
#include "kernels/reduction/values.h"

typedef struct {
  Work work;
  bool present;
  int64_t begin;  // The part's first column,
  int length;     // and how many it has.
  Partial *partials, running[MOST_REDUCERS][2];
  Selection selections[MOST_REDUCERS];
} Folder;

INLINE int folder_lanes(const FoldParameters *parameters) {
  return SELECTS ? SELECTION_LANES : run_lanes(&parameters->grid);
}

// Waits for the previous kernel. False if the whole warp has nothing to do.
INLINE bool folder_open(Folder *folder, const FoldParameters *parameters) {
  const Work *work = &folder->work;
  folder->present = schedule_run(&folder->work, &parameters->grid, 1, 0, 0);
  folder->begin = work->column * parameters->stretch;
  folder->length = folder->present
                       ? (int)MINIMUM(parameters->stretch, parameters->epilogue.out.columns - folder->begin)
                       : 0;
  folder->partials = (Partial *)(matrix_at(&parameters->partials, work->row, work->column) +
                                 matrix_batch_offset(&parameters->partials, work->batch));
  follow_previous_kernel();
  if (SELECTS && !folder->present) return false;
#define OPEN(i, fold, type, position, selects)                                         \
  if (selects)                                                                         \
    selection_open(&folder->selections[i], folder->partials, &parameters->reducers[i], \
                   parameters->waiting_room, i);                                       \
  folder->running[i][0] = folder->running[i][1] = partial_empty();
  REDUCERS(OPEN)
  return true;
}

// The index of the element at a column of the panel.
INLINE int64_t folder_index(const Folder *folder, const FoldParameters *parameters, int64_t column) {
  return parameters->first_index + folder->work.row * parameters->row_step + column * parameters->column_step;
}

INLINE void load_sums(Scalar sums[HELD], const MatrixView *view, const Work *work, const Holding *holding,
                      int64_t column) {
#if SUMS_FORM == FORM_ABSENT
  (void)view, (void)work, (void)holding, (void)column;
  UNROLL (slot, HELD) sums[slot] = scalar_zero();
#else
  const Window window = window_open(view, SUMS_FORM, work->batch, work->row, column);
  uint32_t words[RUNS][RUN_WORDS(FOLD_RUN, PRODUCT_TYPE)];
  UNROLL (run, RUNS) {
    const int first = run * holding->run_spacing;
    run_fetch(words[run], window_at(&window, 0, first), window.column_stride, FOLD_RUN,
              holding->columns - first, SUMS_FORM);
  }
  UNROLL (slot, HELD)
    sums[slot] = run_value(words[slot / FOLD_RUN], slot % FOLD_RUN, SUMS_FORM, PRODUCT_TYPE);
#endif
}

// The lane's values of runs from column `first` of the part on, as far as they lie before `end`.
INLINE Holding folder_hold(Scalar held[MOST_REDUCERS][HELD], const Folder *folder,
                           const FoldParameters *parameters, int first, int run_spacing, int end) {
  const int64_t column = folder->begin + first;
  const Holding holding = {run_spacing, end - first, folder_index(folder, parameters, column),
                           parameters->column_step};
  Scalar sums[HELD];
  load_sums(sums, &parameters->sums, &folder->work, &holding, column);
  EpilogueState epilogue;
  epilogue_open(&epilogue, &parameters->epilogue, &folder->work, folder->work.row, column);
  UNROLL (slot, HELD) {
    Scalar reduced[MOST_REDUCERS];
    epilogue_values(reduced, &epilogue, sums[slot], PRODUCT_TYPE, 0, held_column(&holding, slot));
#define HOLD(i, fold, type, position, selects) held[i][slot] = reduced[i];
    REDUCERS(HOLD)
  }
  return holding;
}

INLINE void folder_take(Folder *folder, const FoldParameters *parameters, int first, int run_spacing, int end,
                        bool only_selects) {
  Scalar held[MOST_REDUCERS][HELD];
  const Holding holding = folder_hold(held, folder, parameters, first, run_spacing, end);
#define FOLD(i, fold, type, position, selects)                          \
  if (selects)                                                          \
    select_held(&folder->selections[i], &holding, held[i], fold, type); \
  else if (!only_selects)                                               \
    fold_held(folder->running[i], &holding, held[i], fold, type);
  REDUCERS(FOLD)
}

INLINE void end_fold(Partial *partials, const Partial running[2], const RunGrid *grid, bool present, int fold,
                     ElementType type) {
  UNROLL (i, 1 + TYPE_IS_COMPLEX(type)) {
    const Partial merged = lanes_merge(running[i], fold, type, run_lanes(grid));
    if (present && run_lane(grid) == 0) partials[i] = partial_merge(partials[i], merged, fold, type);
  }
}

INLINE void folder_close(Folder *folder, const FoldParameters *parameters) {
#define END(i, fold, type, position, selects)                                                          \
  if (selects)                                                                                         \
    selection_settle(&folder->selections[i]);                                                          \
  else                                                                                                 \
    end_fold(folder->partials + parameters->reducers[i].offset, folder->running[i], &parameters->grid, \
             folder->present, fold, type);
  REDUCERS(END)
}
