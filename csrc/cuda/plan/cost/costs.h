// The cost model: how long the hardware takes over a step. docs/performance.md says how it is fitted.
#pragma once
#include "cuda/hardware.h"
#include "kernels/parameters.h"

// What differs between the two main loops. Cycles are one multiprocessor's, at the peak clock.
typedef struct {
  double load_latency;        // Cycles, which the stages in flight share.
  double bytes_per_cycle;     // Into one multiprocessor,
  double l2_bytes_per_cycle;  // and into each when all pull at once.
  double split_line_factor;   // On the L2's time for rows that start inside a cache line.
  double flight_latency;      // Cycles in which a multiprocessor gets the bytes that it has asked for.
  double result_byte_cycles;
  double lone_result_factor;  // On an epilogue that nothing else overlaps.
  double serial_share;        // Of the time of results in memory, for a block that has no other beside it.
  double crowding_loss;       // Where blocks that start early double up while multiprocessors idle.
} LoopCosts;

// Every field is a double, and costs.c sets them all in order: tools/fit_costs.py relies on it.
typedef struct {
  // Any step.
  double launch_seconds;
  double cold_seconds;  // For a kernel whose first loads come from memory.
  double overlap_loss;  // When two equal times overlap.

  // Both main loops.
  double code_seconds;             // For each of a thread's results.
  double l2_power_share;           // Of the L2's time, which a long product loses in clock.
  double tail_loss;                // Of memory's speed, in a last wave that is not full.
  double later_crowding_loss;      // In place of a loop's own, after a plan's first step.
  double l1_flight_share;          // Of the L1, for loads on their way through it.
  double l1_wanted_bytes;          // With only so much L1, loads through it take twice as long.
  double split_result_bytes;       // Lost on each piece of a row of results that does not start on a sector.
  double carried_result_cycles;    // For each result that warps carry on from shared memory,
  double scattered_result_cycles;  // that they store one by one,
  double guard_result_cycles;      // and that the guard checks.
  LoopCosts portable, hopper;

  // The portable one.
  double warp_efficiency;                             // Of its tensor cores.
  double piece_bytes;                                 // That memory loses on each piece of a row,
  double overhang_bytes;                              // and the caches on each that is not aligned.
  double filling_share;                               // Of the first stages' time, which one block loses.
  double element_load_cycles, converted_load_cycles;  // For a warp's load of single elements.
  double widening_cycles;                             // For each float32 that a warp gives the float64 units,
  double rounding_cycles;                             // or rounds to TF32.
  double reading_factor;                              // On reads of shared memory,
  double scalar_reading_factor;  // and on those in which several lanes take the same value.
  double complex_wait;           // On a complex stage, whose shallow instructions wait for their operands.
  double barrier_wait;           // On any stage, divided among a multiprocessor's blocks.
  double warp_tile_cycles;       // For a warp to find, begin and end a tile.
  double spilling_loss;          // On a short depth, in a tile that has no register to spare.
  double step_latency, pass_latency;  // Of its load streams.
  double carried_latency;  // Of a stage that comes from memory through registers, and so not far ahead.

  // Hopper's.
  double warpgroup_efficiency, integer_efficiency, float8_efficiency;
  double tile_cycles;      // That a block waits, once a tile.
  double late_seconds;     // For blocks that have no room to start before the previous kernel ends.
  double cluster_seconds;  // For each doubling of the blocks that start and end together.
  double turning_cycles;   // For each box that a warpgroup transposes.
  double together_loss;    // On the cycles of results that all warpgroups store at once.
  double lookahead_l2;     // On the bytes of stages that the L2 has fetched ahead.
  double merged_share;     // Of what a cluster saves on rows of whole sectors, what neighbours save anyway.
  double lone_consumer_cycles;  // Between the stages of a warpgroup that has no other beside it.
  double cluster_run_cycles;    // Of a stage, while blocks wait for each other to move out their runs.
  // On a stage's cycles where the ring has only one to spare, and more in a cluster of four.
  double short_ring_loss, lockstep_loss;
  double split_sector_intake;  // On the bytes of rows that start inside a sector, for the copy engine,
  double split_sector_l2;      // and for the L2.
  double short_row_factor;     // More on the first, for each further row in a cache line.
  double reader_cycles;        // For each block that wants the same stage of such rows.
  double copied_intake, copied_stage_cycles;  // Where threads copy them in its place.

  // Kernels without tiles.
  double run_latency;         // Cycles for one round of a thread's loads.
  double run_thread_cycles;   // For a warp to find its runs.
  double run_lone_factor;     // On a warp's cycles when it runs alone.
  double direct_byte_factor;  // On the direct kernel's time in memory,
  double dot_byte_factor;     // and on that of its runs of one result.
  double direct_product_cycles, direct_load_cycles;
  double outer_row_cycles, outer_product_factor, outer_byte_factor;
  double outer_line_cycles;                        // For each cache line of b that a warp asks for.
  double finish_round_cycles, finish_lane_cycles;  // For a round of parts, and each doubling of lanes.
  double pack_factor, transposing_factor, split_factor, plane_factor;  // On the time of a plain copy.

  // The slim kernel.
  double slim_load_cycles, slim_warp_cycles;  // For a warp's load, and for it to find and end a tile.
  double slim_round_cycles;                   // For the steps in flight to come from memory.
  double slim_lone_factor;                    // On a step's cycles when a warp runs alone.
  double slim_pass_cycles,
      slim_join_cycles;  // For a thread to store a result, and for each doubling of its terms.
  double slim_cluster_cycles;
  double slim_crowding_loss;
  double slim_start_cycles;  // Of a block that starts after the first ones, with no kernel to hide behind.
  double slim_byte_cycles, slim_piece_cycles;  // Of the L2, for each byte and each piece of a row.
  double slim_byte_factor;                     // On its time in memory.
} Costs;

extern const Costs costs;

// The peak multiply-adds of one multiprocessor in a cycle, counting a complex one once. For the split, a
// value counts as two, like its depth.
double peak_rate(const Hardware *hardware, int arithmetic, ElementType sum_type, bool by_warpgroups);

double cycles_to_seconds(const Hardware *hardware, double cycles);
double memory_seconds(const Hardware *hardware, double bytes);

// The time of two things that overlap, though never perfectly.
double overlapped(double first, double second);
