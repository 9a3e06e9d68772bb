// The operands as they are. A source says what the stages hold, and what their sums mean. Each has these
// verbs:
//   source_open      Before a warp's first stage of a tile, readies what its multiply-add reads beside them.
//   source_step      Before each step of a stage. The Hopper loop has only the first, before it waits.
//   source_begin     What a warp learns about its share of a tile, from (row, column), before multiplying.
//   source_end       Turns the warp's sums into true ones. False if it has none to give.
//   source_has_tile  Whether it gives any result in the block's tile,
//   source_has       and whether it gives this one. The macro SELECTIVE is 0 if it gives them all.
#pragma once

#define source_open(state, parameters, work, row, column)
#define source_step(state, step)
#define source_begin(parameters, work, row, column) false
#define source_end(parameters, work, sums, row, column, learnt) ((void)(learnt), true)
#if !SELECTIVE
#define source_has_tile(parameters, work) true
#define source_has(parameters, work, row, column) true
#endif
