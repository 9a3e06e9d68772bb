// The cost model of the two tiled kernels.
#pragma once
#include "cuda/plan/multiply.h"

// What a family knows of one block's work.
typedef struct {
  const LoopCosts *loop;
  int depth, stages, residents;
  double stage_cycles;      // For which a stage occupies the multiprocessor's busiest unit.
  double tile_cycles;       // Likewise, once a tile, beside the epilogue.
  double stage_latency;     // The cycles that a warp's own chain of instructions adds to a stage.
  int shared_bytes;         // That a multiprocessor's blocks take together.
  bool a_cached, b_cached;  // Whether each comes through the L1.
  int warps;                // That multiply.
  bool loads_boxes;         // Whether the copy engine loads what does not come through the L1.
  double put_off;           // The share of a tile's results that leave while the next one is multiplied.
  bool staged;              // Whether results leave through shared memory.
  bool by_copy_engine;      // And whether they go on from there without the warps.
  bool turned;              // Whether a tile's columns are rows in memory.
  bool looks_ahead;         // Whether the L2 fetches stages before they are loaded.
  bool scattered;           // Whether results are stored one by one.
  bool stores_together;     // Whether its results leave through the ring, so that no warpgroup can go ahead.
} BlockWork;

// As the next step of `plan`. Only weighing needs it, so a plan that is being launched gets 0.
double multiply_seconds(const Plan *plan, const Multiply *multiply, const BlockWork *block);
