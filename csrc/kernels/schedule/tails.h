// The grid's tiles in one wave that would leave multiprocessors idle. Those run the first blocks, the
// helpers, which sum the tail of every tile's depth and park the sums in the workspace. Each other block owns
// a tile: it sums the head, and the parked sums follow its last stage through the ring.
//
// Helpers wait for nobody, and GPUs start blocks in their order. So these need not all be resident together.
#pragma once
#include "kernels/instructions/handover.h"
#include "kernels/loops/stage_ring.h"
#include "kernels/schedule/grid.h"

// Sums are parked as they lie in the registers, and come back in pieces that each take a stage's place.
enum {
  WARPGROUPS = CONSUMER_WARPS / 4,
  PARKED_WARP_BYTES = WARP_ROWS * WARP_COLUMNS * 4,
  PARKED_VECTORS = PARKED_WARP_BYTES / 32 / 16,  // Of a thread.
  PIECE_WARPS = 4 * PARKED_WARP_BYTES <= STAGE_BYTES ? 4 : 2,
  PIECE_BYTES = PIECE_WARPS * PARKED_WARP_BYTES,
};
static_assert(CLUSTER == 1 && SHARES == 1 && (int)PIECE_BYTES <= STAGE_BYTES, "the planner offers no other");

INLINE bool is_helper(const Tails *tails) {
  return block_index() < tails->helpers;
}

// A block's first unit is its own number.
INLINE int tails_first_unit(const Tails *tails) {
  return is_helper(tails) ? 0 : tails->helpers;
}

INLINE Work tails_work(const ScheduleParameters *schedule, int64_t unit, int rows, int columns) {
  Work work = schedule_work(schedule, unit - tails_first_unit(&schedule->tails), rows, columns);
  if (is_helper(&schedule->tails))
    work.depth_begin = schedule->part_depth;
  else
    work.depth_end = schedule->part_depth;
  return work;
}

// A wide tile takes as long to park as a short tail to multiply, so the warpgroups of a helper with several
// relay: one parks while the other multiplies. They cannot where the ring would let the first come round
// twice.
INLINE int tails_relay(const ScheduleParameters *schedule, const Ring *ring, int stages) {
  const bool has_several = is_helper(&schedule->tails) && schedule->units > schedule->tails.helpers;
  if (TILE_COLUMNS < 128 || !has_several || 2 * stages <= ring->stages) return 0;
  return stages <= ring->stages ? stages : ring->stages - 1;
}

INLINE char *parked_sums(const Tails *tails, int tile, int warp) {
  return tails->sums + (int64_t)(tile * CONSUMER_WARPS + warp) * PARKED_WARP_BYTES;
}

// The workspace may hold anything, and to clear it would take a launch. So a mark is 64 bits that depend on
// their own address, and whoever has seen one erases it.
INLINE uint64_t mark_for(const uint64_t *place) {
  return (uint64_t)place ^ 0xFFC9E3779B97F4A7;
}

// No owner needs its sums before the helpers end, so all their marks share one wait for the stores.
INLINE void tails_park(const ScheduleParameters *schedule, int tile, const float *sums) {
  const Tails *tails = &schedule->tails;
  char *own = parked_sums(tails, tile, thread_index() / 32) + thread_index() % 32 * 16;
  UNROLL (vector, PARKED_VECTORS) {
    uint32_t words[4];
    UNROLL (i, 4) words[i] = float_bits(sums[4 * vector + i] + 0);  // Like the finish kernel, give no -0.
    vector_store(own + vector * 32 * 16, words, 16);
  }
  if (tile + tails->helpers < schedule->units) return;
  warpgroup_synchronize();
  ROLLED
  for (tile -= thread_index() % 128 * tails->helpers; tile >= 0; tile -= 128 * tails->helpers) {
    uint64_t *place = tails->marks + tile * WARPGROUPS + thread_index() / 128;
    mark_set(place, mark_for(place));
  }
}

// The owner's producer, after its last stage.
INLINE void tails_fetch(const Tails *tails, Ring *ring) {
  if (is_helper(tails)) return;
  const int tile = block_index() - tails->helpers;
  UNROLL (piece, CONSUMER_WARPS / PIECE_WARPS) {
    const int warp = piece * PIECE_WARPS;
    uint64_t *place = tails->marks + tile * WARPGROUPS + warp / 4;
    if (warp % 4 == 0) mark_await(place, mark_for(place)), *place = 0;
    ring_wait_empty(ring);
    barrier_arrive_expecting(ring_full(ring), PIECE_BYTES);
    marked_load(ring_tile(ring), parked_sums(tails, tile, warp), PIECE_BYTES, ring_full(ring));
    ring_increment_stage(ring);
  }
}

// Nobody releases a piece: there are two, or four where stages are so small that a ring has as many.
INLINE bool tails_join(const ScheduleParameters *schedule, int64_t unit, Ring ring, int warp, float *sums) {
  if (is_helper(&schedule->tails)) return tails_park(schedule, (int)unit, sums), false;
  UNROLL (piece, CONSUMER_WARPS / PIECE_WARPS)
    if (piece < warp / PIECE_WARPS) ring_increment_stage(&ring);
  ring_wait_full(&ring);
  const char *own = ring_tile(&ring) + warp % PIECE_WARPS * PARKED_WARP_BYTES + thread_index() % 32 * 16;
  UNROLL (vector, PARKED_VECTORS) {
    uint32_t words[4];
    vector_load(words, own + vector * 32 * 16, 16);
    UNROLL (i, 4) sums[4 * vector + i] += float_from_bits(words[i]);
  }
  return true;
}

#define SHARES_DEPTH 1
#define schedule_units(schedule) ((schedule)->units + tails_first_unit(&(schedule)->tails))
#define schedule_work tails_work
#define schedule_team(schedule) (is_helper(&(schedule)->tails) ? (schedule)->tails.helpers : block_count())
#define schedule_relay tails_relay
#define schedule_fetch(schedule, ring) tails_fetch(&(schedule)->tails, ring)
#define schedule_join tails_join
