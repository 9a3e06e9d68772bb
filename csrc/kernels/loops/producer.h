// The Hopper kernel's global load stream. One thread has the copy engine load the stages.
//
// The copy engine is slow on rows that share sectors with their neighbours. Threads can copy one such operand
// instead, a thread to each line of its tile, and the L1 then fetches each sector once.
//
// Macros: A_COPIED and B_COPIED, and WHOLE_RUNS if the copied rows end on a vector; LOOKS_AHEAD; MAP_RANK.
#pragma once
#define LOADERS 64     // Of one box of lines.
#define MOST_PASSES 1  // Nothing passes through registers.
#include "kernels/instructions/tensor_copy.h"
#include "kernels/loops/stage_ring.h"
#include "kernels/loops/tile_iterator.h"
#include "kernels/step.h"

enum { COPIERS = A_COPIED * TILE_ROWS + B_COPIED * TILE_COLUMNS };
// Narrow weights meet narrow tiles where there are few other lines, and are then read once.
enum { A_NARROW = A_BITS < 8 * TYPE_BYTES(A_TYPE), A_STREAMED = A_NARROW && TILE_COLUMNS <= 64 };
static_assert(A_COPIED * A_SHARERS + B_COPIED * B_SHARERS <= 1,
              "threads copy one operand, for their own block");
static_assert(!COPIERS || COLUMN_SPREAD == 1, "a copier's lines are the result's");

// A schedule whose blocks share the depth of a tile has more verbs.
#ifndef SHARES_DEPTH
#define SHARES_DEPTH 0
#define schedule_team(schedule) ((void)(schedule), block_count())  // The blocks that take units in turn.
#define schedule_relay(schedule, ring, stages) 0                   // The stages of a relay of its own.
#define schedule_fetch(schedule, ring) (void)0                     // Loads what others have summed,
#define schedule_join(schedule, unit, ring, warp, sums) true  // and adds it. False if the tile is another's.
#endif

// Groups make uneven units. Dealt out in turn, those would leave some blocks idle, and carry others so far
// apart that they no longer share operands in the L2. So a lone producer asks for each, and tells the
// consumers.
enum { ON_DEMAND = CUT && CLUSTER == 1 && !NOTE_BYTES, NO_UNIT = 0x7FFFFFFF };

INLINE int64_t unit_to_load(const ScheduleParameters *schedule, int64_t last) {
  return ON_DEMAND ? block_count() + global_increment(schedule->cuts.claimed)
                   : last + schedule_team(schedule) / CLUSTER;
}

INLINE int64_t unit_to_multiply(const ScheduleParameters *schedule, const Ring *ring, int64_t last) {
  if (!ON_DEMAND) return last + schedule_team(schedule) / CLUSTER;
  ring_wait_full(ring);
  return warp_read(*ring_unit(ring), 0);
}

// The blocks that load an operand's tile together, a power of two. Their ranks in the cluster are `step`
// apart.
typedef struct {
  int blocks, step;
} Sharers;

INLINE Sharers a_sharers(void) {
  const Sharers sharers = {A_SHARERS, 1};
  return sharers;
}
INLINE Sharers b_sharers(void) {
  const Sharers sharers = {B_SHARERS, A_SHARERS};
  return sharers;
}

INLINE int own_place(Sharers sharers) {
  return (int)((uint32_t)block_index() / sharers.step % sharers.blocks);
}

// One bit for each of their ranks.
INLINE int sharers_mask(Sharers sharers) {
  const int first =
      sharers.blocks == CLUSTER ? 0 : block_index() % CLUSTER & ~((sharers.blocks - 1) * sharers.step);
  return ((1 << sharers.blocks * sharers.step) - 1) / ((1 << sharers.step) - 1) << first;
}

INLINE Work block_work(const ScheduleParameters *schedule, int64_t unit) {
  const BatchCoordinate first = {{0, 0, 0}};
  Work work = schedule_work(schedule, unit, B_SHARERS * TILE_ROWS, A_SHARERS * TILE_COLUMNS / COLUMN_SPREAD);
  if (SWEEPS) work.column *= schedule->sweep, work.depth_begin = 0, work.depth_end = schedule->depth;
  if (SWEEPS && MAP_RANK == 2) work.batch = work.out_batch = first, work.slab = 0;  // Addresses then fold.
  // A group's last rows are dealt out evenly, by warpgroups.
  const int share =
      CUT == CUT_ROWS ? ROUND_UP(DIVIDE_UP((int)(work.group_end - work.row), B_SHARERS), 64) : TILE_ROWS;
  work.row += own_place(b_sharers()) * share;
  work.column += own_place(a_sharers()) * TILE_COLUMNS / COLUMN_SPREAD;
  if (CUT == CUT_ROWS) work.group_end = MINIMUM(work.group_end, work.row + share);
  if (CUT == CUT_DEPTH && work.depth_end == work.depth_begin) work.depth_end++;  // A stage of zeros.
  // TMA's coordinates fit 32 bits. Saying so frees two registers, without which NVRTC 12.6 spills the
  // split's.
  work.depth_begin = (int)work.depth_begin, work.depth_end = (int)work.depth_end;
  return work;
}

INLINE int sweep_tiles(const MultiplyParameters *multiply, const Work *work) {
  return SWEEPS ? MINIMUM(multiply->schedule.sweep,
                          DIVIDE_UP((int)(multiply->b.rows - work->column), TILE_COLUMNS))
                : 1;
}

// Moves to the unit's next tile, if one is left.
INLINE bool sweep_on(Work *work, int *tiles) {
  work->column += TILE_COLUMNS;
  return SWEEPS && --*tiles > 0;
}

// The copy engine's tile iterator.
typedef struct {
  const TensorMap *map;
  int at[5];       // Of the tile's first line.
  int lines_left;  // From there on.
  int lines;       // That land in each stage, from all the blocks.
} BoxIterator;

INLINE BoxIterator boxes_open(const TensorMap maps[2], const MatrixView *view, const Work *work, int64_t line,
                              int lines, bool depth_major, Sharers sharers, bool cut_lines) {
  const int blocks = sharers.blocks;
  BoxIterator boxes;
  UNROLL (axis, BATCH_RANK) boxes.at[2 + axis] = view->batch_strides[axis] ? (int)work->batch.along[axis] : 0;
  boxes.at[depth_major] = (int)line, boxes.at[!depth_major] = 0;
  if (CUT == CUT_DEPTH && !depth_major) work_clip(boxes.at, work);
  if (cut_lines) {
    boxes.lines_left = shortened(work->group_end - line);
    const bool low = blocks == 1 && boxes.lines_left <= cut_edge_lines(lines);
    boxes.lines = boxes.lines_left <= 0 ? 0 : low ? cut_edge_lines(lines) : lines;
    if (boxes.lines_left > 0) boxes.lines_left = lines;
    boxes.map = maps + low;
    return boxes;
  }
  boxes.lines_left = shortened(view->rows - line);
  const int most = depth_major ? HELD_LINES(lines, true, blocks) : lines, share = most / blocks;
  if (blocks > 2 && depth_major && boxes.lines_left > lines)
    boxes.lines_left = most;  // Only the last tile has an edge.
  boxes.lines = MINIMUM(loaded_lines(MAXIMUM(boxes.lines_left, 0), depth_major), most);
  const int own_left = boxes.lines_left - own_place(sharers) * share;
  boxes.map = maps + (depth_major && own_left > 0 && loaded_lines(own_left, true) < share);
  return boxes;
}

// This block's share of a stage is some of the rows of each box: lines of a depth-major operand, which has
// one box, or else some of the depth of every 64 lines.
INLINE int own_row(int lines, bool depth_major, Sharers sharers) {
  return own_place(sharers) * ((depth_major ? HELD_LINES(lines, true, sharers.blocks) : 64) / sharers.blocks);
}

// Moves to a stage's `index`th box. It lies outside the operand if no lines are left.
INLINE BoxIterator boxes_at(BoxIterator box, int index, int depth, int lines, bool depth_major,
                            Sharers sharers) {
  const int row = own_row(lines, depth_major, sharers), line = depth_major ? row : 64 * index;
  box.at[depth_major] += line, box.at[!depth_major] += depth + (depth_major ? 0 : row);
  box.map += !depth_major && line + 64 > lines;
  box.lines_left -= line;
  return box;
}

INLINE void boxes_load(const BoxIterator *boxes, char *tile, Barrier *full, int depth, int lines,
                       bool depth_major, Sharers sharers, bool streamed) {
  UNROLL (i, depth_major ? 1 : DIVIDE_UP(lines, 64)) {
    const BoxIterator box = boxes_at(*boxes, i, depth, lines, depth_major, sharers);
    char *destination = tile + (64 * i + own_row(lines, depth_major, sharers)) * SWIZZLE_BYTES;
    if (box.lines_left <= 0) continue;
    if (streamed)
      tensor_load_streamed(destination, box.map, box.at, MAP_RANK, full);
    else
      tensor_load(destination, box.map, box.at, MAP_RANK, full, sharers.blocks > 1, sharers_mask(sharers));
  }
}

INLINE void load_stage(const BoxIterator *a, const BoxIterator *b, const Ring *ring, int depth,
                       bool streams_a) {
  Barrier *full = ring_full(ring);
  barrier_arrive_expecting(
      full, !A_COPIED * a->lines * A_LINE_BYTES + !B_COPIED * b->lines * B_SLICES * SWIZZLE_BYTES);
  if (!A_COPIED)
    boxes_load(a, ring_tile(ring), full, A_BITS == 4 ? depth >> 1 : depth, TILE_ROWS, A_DEPTH_MAJOR,
               a_sharers(), streams_a);
  if (!B_COPIED)
    UNROLL (slice, B_SLICES)
      boxes_load(b, ring_tile(ring) + A_STAGE_BYTES + slice * B_SLICE_BYTES, full,
                 depth + slice * SLICE_DEPTH, TILE_COLUMNS, B_DEPTH_MAJOR, b_sharers(), false);
}

// In a grid of one wave, the blocks that want an operand's tile take turns to start its stages on their way
// to the L2. These are the depths at which a block next does so.
typedef struct {
  int a, b;
} Lookahead;

enum { STAGES_AHEAD = 7, FIRST_STAGES = 3 };

INLINE Lookahead lookahead_open(const Work *work) {
  const Lookahead next = {(int)((uint32_t)work->column / (A_SHARERS * TILE_COLUMNS)) * TILE_DEPTH,
                          (int)((uint32_t)work->row / (B_SHARERS * TILE_ROWS)) * TILE_DEPTH};
  return next;
}

INLINE void boxes_prefetch(const BoxIterator *boxes, int depth, int lines, bool depth_major,
                           Sharers sharers) {
  UNROLL (i, depth_major ? 1 : DIVIDE_UP(lines, 64)) {
    const BoxIterator box = boxes_at(*boxes, i, depth, lines, depth_major, sharers);
    if (box.lines_left > 0) tensor_prefetch(box.map, box.at, MAP_RANK);
  }
}

INLINE void look_ahead(Lookahead *next, const BoxIterator *a, const BoxIterator *b,
                       const ScheduleParameters *schedule, int depth) {
  const int end = MINIMUM(depth + STAGES_AHEAD * TILE_DEPTH, (int)schedule->depth);
  ROLLED
  for (; next->a < end; next->a += (int)schedule->columns * TILE_DEPTH)
    boxes_prefetch(a, next->a, TILE_ROWS, A_DEPTH_MAJOR, a_sharers());
  ROLLED
  for (; next->b < end; next->b += (int)schedule->rows * TILE_DEPTH)
    boxes_prefetch(b, next->b, TILE_COLUMNS, B_DEPTH_MAJOR, b_sharers());
}

// All blocks start at once, and their first stages would queue behind each other's later ones. So they wait
// for the first when they come to this depth, if any. Stages of narrow weights are deep, and one is enough.
INLINE int first_pause(const HopperParameters *parameters, const Ring *ring, const Work *work, int64_t unit) {
  if (A_NARROW) return unit == block_index() / CLUSTER ? (int)work->depth_begin + TILE_DEPTH : -1;
  return RELAYS && parameters->waits_for_first && ring->stages > FIRST_STAGES ? FIRST_STAGES * TILE_DEPTH
                                                                              : -1;
}

// Memory has little else to do while the previous kernel ends.
INLINE void prefetch_first_stages(BoxIterator a, int depth) {
  a.at[0] = A_BITS == 4 ? depth >> 1 : depth;
  UNROLL (stage, 3) tensor_prefetch(a.map, a.at, MAP_RANK), a.at[0] += A_LINE_BYTES;
}

// A box of 64 lines, as the copy engine would lay it out.
INLINE StageLayout copied_layout(void) {
  StageLayout layout;
  layout.lines = 64, layout.pitch = SWIZZLE_BYTES;
  layout.type = A_COPIED ? A_TYPE : B_TYPE;
  layout.depth_major = layout.source_depth_major = A_COPIED ? A_DEPTH_MAJOR : B_DEPTH_MAJOR;
  layout.source = layout.type | FORM_CONTIGUOUS | FORM_VECTORS;
  layout.run = 16 / TYPE_BYTES(layout.type);
  layout.whole_runs = WHOLE_RUNS, layout.asynchronous = layout.cached = true;
  layout.packing = 1;
  return layout;
}

#if NOTE_BYTES
INLINE void write_notes(const MultiplyParameters *multiply, Ring ring, int warp) {
  for (int64_t unit = block_index() / CLUSTER; unit < schedule_units(&multiply->schedule);
       unit += block_count() / CLUSTER) {
    const Work work = block_work(&multiply->schedule, unit);
    source_write_notes(multiply, &work, &ring, warp);
  }
  ring_drain(&ring);
}
#endif

// Every thread that is not a consumer calls this, with its `index` among them.
INLINE void produce(const HopperParameters *parameters, Ring ring, int index) {
  const MultiplyParameters *multiply = &parameters->multiply;
#if NOTE_BYTES
  if (index >= 32) follow_previous_kernel();
  if (index >= 32 && index < 32 + NOTE_WRITERS) write_notes(multiply, ring, index / 32 - 1);
#endif
  if (!COPIERS && (index >= 32 || !warp_elect())) return;
  if (!COPIERS) index = 0;
  step_touch(multiply->schedule.depth);
  const int first_line = index / LOADERS * 64;
  const bool streams_a = A_STREAMED || (A_NARROW && multiply->b.rows <= TILE_COLUMNS);
  for (int64_t unit = block_index() / CLUSTER; unit < schedule_units(&multiply->schedule);
       unit = unit_to_load(&multiply->schedule, unit)) {
    Work work = block_work(&multiply->schedule, unit);
    work_pin(&work);
    const BoxIterator a = boxes_open(&parameters->maps[MAP_A], &multiply->a, &work, work.row, TILE_ROWS,
                                     A_DEPTH_MAJOR, a_sharers(), CUT == CUT_ROWS);
    int tiles = sweep_tiles(multiply, &work);
    do {
      const BoxIterator b =
          boxes_open(&parameters->maps[MAP_B], &multiply->b, &work, work.column * COLUMN_SPREAD, TILE_COLUMNS,
                     B_DEPTH_MAJOR, b_sharers(), CUT == CUT_COLUMNS);
      TileIterator copier;
      iterator_open(&copier, copied_layout(), A_COPIED ? &multiply->a : &multiply->b, &work,
                    (A_COPIED ? work.row : work.column) + first_line);
      if (COPIERS) iterator_pin(&copier);
      if (index == 0 && !A_COPIED && a.map == &parameters->maps[MAP_A_EDGE]) tensor_map_prefetch(a.map);
      if (index == 0 && !B_COPIED && b.map == &parameters->maps[MAP_B_EDGE]) tensor_map_prefetch(b.map);
      if (A_STREAMED && index == 0 && unit == block_index()) prefetch_first_stages(a, (int)work.depth_begin);
      Lookahead next = lookahead_open(&work);
      if (LOOKS_AHEAD) look_ahead(&next, &a, &b, &multiply->schedule, 0);
      const int pause = first_pause(parameters, &ring, &work, unit);
      // ptxas lifts the wait over all arithmetic since the last branch, and only an edge's map brings one.
      if (COPIERS || !(A_DEPTH_MAJOR || B_DEPTH_MAJOR)) {
        step_touch(work.row | work.column);
      }
      follow_previous_kernel();
      if (COPIERS && index >= COPIERS) return;
      ROLLED
      for (int depth = (int)work.depth_begin; depth < (int)work.depth_end; depth += TILE_DEPTH) {
        if ((RELAYS || A_NARROW) && depth == pause) barrier_wait(ring.full, 0);
        ring_wait_empty(&ring);
        if (ON_DEMAND) *ring_unit(&ring) = (int)unit;
        if (index == 0) load_stage(&a, &b, &ring, depth, streams_a);
        if (LOOKS_AHEAD) look_ahead(&next, &a, &b, &multiply->schedule, depth);
        if (COPIERS) {
          iterator_fetch(&copier, copied_layout(),
                         ring_tile(&ring) + B_COPIED * A_STAGE_BYTES + first_line * SWIZZLE_BYTES);
          barrier_arrive_after_copies(ring_full(&ring));
        }
        ring_increment_stage(&ring);
      }
    } while (sweep_on(&work, &tiles));
  }
  schedule_fetch(&multiply->schedule, &ring);
  if (CLUSTER > 1 || COPIERS) ring_drain(&ring);
  if (!ON_DEMAND || index > 0) return;
  ring_wait_empty(&ring);
  *ring_unit(&ring) = NO_UNIT;
  barrier_arrive(ring_full(&ring));
}
