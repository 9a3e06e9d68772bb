// The cost model: how long the hardware takes over a step. docs/performance.md says how it was fitted.
#pragma once
#include "cuda/hardware.h"
#include "kernels/parameters.h"

// What differs between the two main loops. Cycles are one multiprocessor's.
typedef struct {
  double efficiency[ARITHMETIC_COUNT];  // The share of the unit's peak that a stage reaches.
  double load_latency;                  // Cycles, which the stages in flight share.
  double stage_cycles;                  // That one block spends on a stage beside its arithmetic.
  double tile_cycles;                   // That one block spends filling its pipeline, once a tile.
  double bytes_per_cycle;               // Into one multiprocessor.
  double result_cycles;                 // For each result.
  double result_byte_cycles;            // And for each of its bytes,
  double scattered_result_cycles;       // and more when it is stored by itself.
  double start_seconds;
} LoopCosts;

typedef struct {
  double launch_seconds;
  double clock_share;           // Of the peak clock, under load.
  double memory_share;          // Of the peak bandwidth.
  double l2_bytes_per_cycle;    // For each multiprocessor, when all pull at once.
  double unaligned_row_factor;  // On the traffic of rows that straddle cache lines.
  double idle_power_share;      // Of an idle multiprocessor's time, which the others win back in clock.
  double cluster_seconds;
  double element_load_cycles, converted_load_cycles;  // For a warp's load of single elements.
  double warp_tile_cycles;                            // For a warp to find, begin and end a tile.
  double run_latency;                                 // Cycles for one round of a thread's loads.
  double run_thread_cycles;                           // For a warp to find its runs.
  double direct_product_cycles, direct_load_cycles;
  double pack_factor, transposing_factor, split_factor;  // On the time of a plain copy.
  double guard_result_cycles;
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
