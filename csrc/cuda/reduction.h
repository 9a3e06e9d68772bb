// Reductions on a GPU, in panels. Any method multiplies one into plain sums, and the fold kernel runs the
// epilogue on those; or the multiply reduces it itself, as in condenser.h. Work is queued on `stream`,
// without waiting, and the device's context must be current.
#pragma once
#include "core/reduction.h"
#include "cuda/gpu.h"

// The memory of a band's tally, and after it that of one panel. It also serves any smaller band.
typedef struct {
  int64_t panel[AXES], span[AXES], parts;
  int64_t probe;  // 0, or the first columns, which go ahead of the panels to give a selection its threshold.
  int64_t tally_bytes, bytes;
  bool condenses;  // Whether panels are too large for the L2, and so worth a multiply that reduces them
                   // itself.
  bool spans;      // Whether that stores no sums, and so can take a span of several panels at once.
  char *memory;    // The caller's to set.
} ReductionRoom;

// It leaves some of `limit` to the panels' own workspace.
Status reduction_room(ReductionRoom *room, const Hardware *hardware, const Problem *band, int64_t limit);

// Makes a band's results. The options' limit counts the room.
Status gpu_reduce(const Device *device, CUstream stream, const Problem *band, const ReductionRoom *room,
                  const PlanOptions *options, const Allocator *allocator);

// The plan of the first panel, with the steps and the memory that reduce it.
Status gpu_explain_reduction(Explanation *explanation, const Hardware *hardware, const Problem *band,
                             const PlanOptions *options);

// For a caller that makes its own panels: an empty tally in `memory`; and the fold of a piece whose sums are
// given or zero.
Status gpu_open_tally(Tally *tally, CUstream stream, char *memory, const Problem *band, int64_t parts);
Status gpu_fold(const Device *device, CUstream stream, const Problem *piece, const Tally *tally);
