// The cost model: how long the hardware takes over a step. docs/performance.md says how it was fitted.
#pragma once
#include "cuda/hardware.h"
#include "kernels/parameters.h"

enum { PORTABLE_TILES = 16 };

// The cost of an operand's rows that do not start on cache lines.
typedef struct {
  double intake_factor, l2_factor;  // On their bytes, into a multiprocessor and out of the L2.
  double short_factor;              // More on the first, for each further row in a line.
  double reader_cycles;             // For each block that wants the same stage of them.
} RowCosts;

// What differs between the two main loops. Cycles are one multiprocessor's, at the peak clock.
typedef struct {
  double efficiency[ARITHMETIC_COUNT];       // The share of the unit's peak that a stage reaches.
  double load_latency;                       // Cycles, which the stages in flight share.
  double tile_cycles;                        // That one block waits, once a tile.
  double filling_share, lone_filling_share;  // Of the first stages' time, lost by all blocks and by one.
  double lone_result_factor;                 // On an epilogue that nothing else overlaps.
  double bytes_per_cycle;                    // Into one multiprocessor,
  double l2_bytes_per_cycle;                 // and into each when all pull at once.
  double l1_wanted_bytes;                    // With only so much L1, loads through it take twice as long.
  double piece_bytes;                        // That memory loses on each piece of a row,
  double overhang_bytes;                     // and the caches on each that is not aligned.
  RowCosts split_lines, split_sectors;
  double result_cycles, result_byte_cycles;  // For each result and each of its bytes,
  double carried_result_cycles;              // more when warps carry them on from shared memory,
  double scattered_result_cycles;            // and more when they are stored one by one.
  double serial_share;    // Of the time of results in memory, for a block that has no other beside it.
  double flight_latency;  // Cycles in which a multiprocessor gets the bytes that it has asked for.
  double code_seconds;    // For each of a thread's results.
  double late_seconds;    // For blocks that have no room to start before the previous kernel ends.
  // Where those that do double up while multiprocessors idle: in a plan's first step, and in a later one.
  double crowding_loss, later_crowding_loss;
} LoopCosts;

// Every field is a double, and costs.c sets them all in order: tools/fit_costs.py relies on it.
typedef struct {
  double launch_seconds, cluster_seconds;
  double cold_seconds;          // For a kernel whose first loads come from memory.
  double cluster_stage_cycles;  // For which the blocks of a cluster wait for each other.
  double shared_intake_factor;  // On the bytes of b, of which each block of a cluster asks for a share.
  double copied_stage_cycles;   // Where threads copy an operand for the Hopper kernel.
  double overlap_loss;          // When two equal times overlap.
  double memory_share;          // Of the peak bandwidth.
  double l2_power_share;        // Of the L2's time, which a long product loses in clock.
  double split_result_bytes;    // Lost on each piece of a row of results that does not start on a sector.
  double unstaged_result_cycles, guard_result_cycles;
  double element_load_cycles, converted_load_cycles;  // For a warp's load of single elements.
  double widening_cycles;                             // For each float32 that a warp gives the float64 units,
  double rounding_cycles;                             // or rounds to TF32.
  double reading_factor;                              // On reads of shared memory,
  double scalar_reading_factor;  // and on those in which several lanes take the same value.
  double complex_wait;           // On a complex stage, whose shallow instructions wait for their operands.
  double barrier_wait;           // On any stage, divided among a multiprocessor's blocks.
  double l1_flight_share;        // Of the L1, for loads on their way through it.
  double tail_loss;              // Of memory's speed, in a last wave that is not full.
  double direct_byte_factor;     // On the direct kernel's time in memory,
  double dot_byte_factor;        // and on that of its runs of one result.
  double warp_tile_cycles;       // For a warp to find, begin and end a tile.
  double step_latency, pass_latency;  // Of the portable kernel's load streams.
  double run_latency;                 // Cycles for one round of a thread's loads.
  double run_thread_cycles;           // For a warp to find its runs.
  double run_lone_factor;             // On a warp's cycles when it runs alone.
  double direct_product_cycles, direct_load_cycles;
  double outer_row_cycles, outer_product_factor, outer_byte_factor;
  double finish_round_cycles, finish_lane_cycles;        // For a round of parts, and each doubling of lanes.
  double pack_factor, transposing_factor, split_factor;  // On the time of a plain copy.
  double tile_factors[PORTABLE_TILES];  // On its cycles, since the compiler schedules each tile differently.
  RowCosts copied_rows;
  LoopCosts portable, hopper;
} Costs;

extern const Costs costs;

// The peak multiply-adds of one multiprocessor in a cycle, counting a complex one once. For the split, a
// value counts as two, like its depth.
double peak_rate(const Hardware *hardware, int arithmetic, ElementType sum_type, bool by_warpgroups);

double cycles_to_seconds(const Hardware *hardware, double cycles);
double memory_seconds(const Hardware *hardware, double bytes);

// The time of two things that overlap, though never perfectly.
double overlapped(double first, double second);
