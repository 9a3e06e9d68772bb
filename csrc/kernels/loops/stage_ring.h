// The Hopper kernel's shared load stream: a ring of stages that producers fill and the consumers empty.
//
// Macros: TILE_ROWS, TILE_COLUMNS, TILE_DEPTH, CLUSTER, ABREAST, SHARES; A_BITS, that an element of a takes
// there; NOTE_BYTES, that a source keeps beside each stage.
#pragma once
#include "kernels/instructions/barrier.h"
#include "kernels/parameters.h"

enum {
  A_SHARERS = MAXIMUM(ABREAST, 1),  // The blocks that load an operand's tile together.
  B_SHARERS = CLUSTER / A_SHARERS,
  CONSUMER_WARPS = TILE_ROWS / SHARES / 16,
  A_LINE_BYTES = TILE_DEPTH * A_BITS / 8,
  A_STAGE_BYTES = TILE_ROWS * A_LINE_BYTES,
  // Beside a narrower a, b may be deeper than a box.
  SLICE_DEPTH = SWIZZLE_BYTES / TYPE_BYTES(B_TYPE),
  B_SLICES = TILE_DEPTH / SLICE_DEPTH,
  B_SLICE_BYTES = HELD_LINES(TILE_COLUMNS, B_DEPTH_MAJOR, B_SHARERS) * SWIZZLE_BYTES,
  STAGE_BYTES = A_STAGE_BYTES + B_SLICES * B_SLICE_BYTES,
};

typedef struct {
  char *tiles;
  Barrier *full, *empty;  // One of each for every stage.
  int stages, stage;
  uint32_t parity;  // Of the laps made.
} Ring;

INLINE Ring ring_open(char *memory, int stages) {
  Barrier *barriers = (Barrier *)(memory + stages * STAGE_BYTES);
  const Ring ring = {memory, barriers, barriers + HOPPER_MOST_STAGES, stages, 0, 0};
  return ring;
}

// The whole cluster calls this, with the `arrivals` that fill a stage. Its blocks fill each other's stages,
// so all their consumers empty each one.
INLINE void ring_initialize(const Ring *ring, int warp, int arrivals) {
  // Lanes would take turns, with a fence each. The first warp is busy prefetching.
  if ((warp == 1 || warp == 2) && warp_elect()) {
    Barrier *barriers = warp == 1 ? ring->full : ring->empty;
    UNROLL (stage, HOPPER_MOST_STAGES)
      barrier_initialize(barriers + stage, warp == 1 ? arrivals : CONSUMER_WARPS * CLUSTER);
    barrier_publish();
  }
  if (CLUSTER > 1)
    cluster_synchronize();
  else
    block_synchronize();
}

INLINE char *ring_tile(const Ring *ring) {
  return ring->tiles + ring->stage * STAGE_BYTES;
}

// The unit that the stage belongs to, where the consumers cannot know it.
INLINE int *ring_unit(const Ring *ring) {
  return (int *)(ring->empty + HOPPER_MOST_STAGES) + ring->stage;
}

INLINE char *ring_notes(const Ring *ring) {
  return (char *)ring->full + RING_CONTROL_BYTES + ring->stage * NOTE_BYTES;
}

INLINE void ring_increment_stage(Ring *ring) {
  if (++ring->stage == ring->stages) ring->stage = 0, ring->parity ^= 1;
}

INLINE void ring_wait_empty(const Ring *ring) {
  barrier_wait(ring->empty + ring->stage, ring->parity ^ 1);
}

// The barrier that counts what lands in the stage.
INLINE Barrier *ring_full(const Ring *ring) {
  return ring->full + ring->stage;
}

// A producer stays until its copies have landed, and other blocks have made their last arrivals at its
// barriers.
INLINE void ring_drain(Ring *ring) {
  ROLLED
  for (int i = 0; i < ring->stages; i++, ring_increment_stage(ring)) ring_wait_empty(ring);
}

INLINE void ring_wait_full(const Ring *ring) {
  barrier_wait(ring_full(ring), ring->parity);
}

// A consumer waits until the others too have finished with every stage so far.
INLINE void ring_wait_idle(const Ring *ring) {
  barrier_wait(ring->empty + (ring->stage ? ring->stage : ring->stages) - 1, ring->parity ^ !ring->stage);
}

// A consumer warp has finished reading `stage`.
INLINE void ring_release(const Ring *ring, int stage) {
  const int lane = thread_index() % 32;
  if (lane >= CLUSTER) return;
  if (CLUSTER > 1)
    barrier_arrive_in_block(ring->empty + stage, lane);
  else
    barrier_arrive(ring->empty + stage);
}
