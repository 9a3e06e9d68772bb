// The Hopper kernel's global load stream. One thread has the copy engine load the stages.
//
// The copy engine is slow on rows that share sectors with their neighbours. Threads can copy one such operand
// instead, a thread to each line of its tile, and the L1 then fetches each sector once.
//
// Macros: A_COPIED and B_COPIED; MAP_RANK.
#pragma once
#define TILE_DEPTH (SWIZZLE_BYTES / TYPE_BYTES(A_TYPE))
#define LOADERS 64     // Of one box of lines.
#define MOST_PASSES 1  // Nothing passes through registers.
#include "kernels/instructions/tensor_copy.h"
#include "kernels/stage_ring.h"
#include "kernels/tile_iterator.h"

enum { COPIERS = A_COPIED * TILE_ROWS + B_COPIED * TILE_COLUMNS };
static_assert(!B_COPIED || (!A_COPIED && CLUSTER == 1), "threads copy one operand, for their own block");
static_assert(!COPIERS || COLUMN_SPREAD == 1, "a copier's lines are the result's");

INLINE Work block_work(const Schedule *schedule, int64_t unit) {
  Work work = schedule_unit(schedule, unit, CLUSTER * TILE_ROWS, TILE_COLUMNS / COLUMN_SPREAD, TRIANGLE);
  work.row += block_index() % CLUSTER * TILE_ROWS;
  return work;
}

// The copy engine's tile iterator: loads this block's share of one stage of an operand, for `blocks` blocks.
INLINE void load_tile(char *tile, const TensorMap *map, const MatrixView *view, const Work *work,
                      Barrier *full, int line, int depth, int lines, bool depth_major, int blocks) {
  const int share = block_index() % blocks;
  int at[5];
  UNROLL (axis, BATCH_RANK) at[2 + axis] = view->batch_strides[axis] ? (int)work->batch.along[axis] : 0;
  if (depth_major) {
    at[0] = depth, at[1] = line + share * (lines / blocks);
    tensor_load(tile + share * (lines / blocks) * SWIZZLE_BYTES, map, at, MAP_RANK, full, blocks);
    return;
  }
  UNROLL (box, DIVIDE_UP(lines, 64)) {
    at[0] = line + 64 * box, at[1] = depth;
    if (box % blocks == share) tensor_load(tile + box * 64 * SWIZZLE_BYTES, map, at, MAP_RANK, full, blocks);
  }
}

INLINE void load_stage(const HopperParameters *parameters, const Ring *ring, const Work *work, int depth) {
  const MultiplyParameters *multiply = &parameters->multiply;
  Barrier *full = ring_full(ring);
  barrier_arrive_expecting(full, parameters->stage_bytes);
  if (!A_COPIED)
    load_tile(ring_tile(ring), &parameters->a, &multiply->a, work, full, (int)work->row, depth, TILE_ROWS,
              A_DEPTH_MAJOR, 1);
  if (!B_COPIED)
    load_tile(ring_tile(ring) + A_STAGE_BYTES, &parameters->b, &multiply->b, work, full,
              (int)work->column * COLUMN_SPREAD, depth, TILE_COLUMNS, B_DEPTH_MAJOR, CLUSTER);
}

// A box of 64 lines, as the copy engine would lay it out.
INLINE Layout copied_layout(void) {
  Layout layout;
  layout.lines = 64, layout.pitch = SWIZZLE_BYTES;
  layout.type = A_COPIED ? A_TYPE : B_TYPE;
  layout.depth_major = layout.source_depth_major = A_COPIED ? A_DEPTH_MAJOR : B_DEPTH_MAJOR;
  layout.source = layout.type | FORM_CONTIGUOUS | FORM_VECTORS;
  layout.run = 16 / TYPE_BYTES(layout.type);
  layout.whole_runs = false, layout.asynchronous = layout.cached = true;
  return layout;
}

// Every thread that is not a consumer calls this, with its `index` among them.
INLINE void produce(const HopperParameters *parameters, Ring ring, int index) {
  const MultiplyParameters *multiply = &parameters->multiply;
  const int first_line = index / LOADERS * 64;
  for (int64_t unit = block_index() / CLUSTER; unit < multiply->schedule.units;
       unit += block_count() / CLUSTER) {
    Work work = block_work(&multiply->schedule, unit);
    TileIterator copier;
    iterator_open(&copier, copied_layout(), A_COPIED ? &multiply->a : &multiply->b, &work,
                  (A_COPIED ? work.row : work.column) + first_line);
    if (COPIERS) iterator_pin(&copier);
    work_pin(&work);
    follow_previous_kernel();
    if (index >= MAXIMUM(COPIERS, 1)) return;
    ROLLED
    for (int depth = (int)work.depth_begin; depth < (int)work.depth_end; depth += TILE_DEPTH) {
      ring_wait_empty(&ring);
      if (index == 0) load_stage(parameters, &ring, &work, depth);
      if (COPIERS) {
        iterator_fetch(&copier, copied_layout(),
                       ring_tile(&ring) + B_COPIED * A_STAGE_BYTES + first_line * SWIZZLE_BYTES);
        barrier_arrive_after_copies(ring_full(&ring));
      }
      ring_increment_stage(&ring);
    }
  }
  if (CLUSTER > 1 || COPIERS) ring_drain(&ring);
}
