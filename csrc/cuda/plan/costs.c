#include "cuda/plan/costs.h"

const Costs costs = {
    .launch_seconds = 8.15e-07,
    .cluster_seconds = 1.41e-07,
    .cold_seconds = 6.76e-07,
    .cluster_stage_cycles = 102,
    .shared_intake_factor = 0.0222,
    .copied_stage_cycles = 13.9,
    .overlap_loss = 0.377,
    .memory_share = 1.05,
    .l2_power_share = 0.118,
    .split_result_bytes = 30.9,
    .unstaged_result_cycles = 0.104,
    .guard_result_cycles = 0.247,
    .element_load_cycles = 2.87,
    .converted_load_cycles = 3.41,
    .widening_cycles = 0.0112,
    .reading_factor = 0.462,
    .complex_wait = 0.0497,
    .barrier_wait = 0.176,
    .l1_flight_share = 0.0939,
    .tail_loss = 0.509,
    .direct_byte_factor = 1.33,
    .warp_tile_cycles = 123,
    .step_latency = 13.4,
    .pass_latency = 12.6,
    .run_latency = 398,
    .run_thread_cycles = 48.3,
    .run_lone_factor = 5.83,
    .direct_product_cycles = 4.97,
    .direct_load_cycles = 0.385,
    .outer_row_cycles = 7.03,
    .outer_product_factor = 4.83,
    .outer_byte_factor = 1.14,
    .finish_round_cycles = 132,
    .finish_lane_cycles = 30.9,
    .pack_factor = 1.04,
    .transposing_factor = 2.75,
    .split_factor = 2.3,
    .tile_factors = {1, 1, 1.05, 1.12, 0.952, 1.05, 1.14, 1.12, 1.12, 1.25, 1.07, 1.14, 1.18, 1.16, 1.35,
                     1.41},
    .copied_rows = {1.66, 0.389, 0.0532, 0.0734},
    .portable = {.efficiency = {0.492, 1.29, 1, 1, 1, 0.7, 1.34},
                 .load_latency = 468,
                 .tile_cycles = 5.52,
                 .filling_share = 1.03,
                 .lone_filling_share = 0.185,
                 .lone_result_factor = 3.82,
                 .bytes_per_cycle = 51.4,
                 .l2_bytes_per_cycle = 108,
                 .l1_wanted_bytes = 7.95e+03,
                 .piece_bytes = 22.4,
                 .overhang_bytes = 23.1,
                 .split_lines = {0.88, 2.12, 0.0141, 0.186},
                 .split_sectors = {0.807, 0.801, 0.249, 0.214},
                 .result_cycles = 0.000616,
                 .result_byte_cycles = 0.00622,
                 .carried_result_cycles = 0.0715,
                 .scattered_result_cycles = 0.00187,
                 .serial_share = 0.968,
                 .flight_latency = 248,
                 .code_seconds = 4.36e-09,
                 .late_seconds = 9.82e-09,
                 .crowding_loss = 0.221,
                 .later_crowding_loss = 0.24},
    .hopper = {.efficiency = {1, 1, 1.06, 1.12, 0.904, 1.05, 0.968},
               .load_latency = 1.06e+03,
               .tile_cycles = 381,
               .filling_share = 0.0307,
               .lone_filling_share = 0.0395,
               .lone_result_factor = 0.593,
               .bytes_per_cycle = 84.1,
               .l2_bytes_per_cycle = 73.6,
               .l1_wanted_bytes = 1.03e+04,
               .piece_bytes = 4.35,
               .overhang_bytes = 1.97,
               .split_lines = {0.528, 1.68, 5.51, 3.59},
               .split_sectors = {1.25, 2.78, 5.2, 12.8},
               .result_cycles = 0.02,
               .result_byte_cycles = 0.0385,
               .carried_result_cycles = 0.0966,
               .scattered_result_cycles = 0.0964,
               .serial_share = 0.163,
               .flight_latency = 137,
               .code_seconds = 5.47e-09,
               .late_seconds = 8.42e-07,
               .crowding_loss = 0.0634,
               .later_crowding_loss = 0.737},
};

static double scalar_rate(const Hardware *hardware, ElementType type) {
  const double singles = hardware->generation <= 80 ? 64 : 128;
  if (TYPE_IS_INTEGER(type)) return TYPE_BYTES(type) == 8 ? 16 : 64;
  return TYPE_IS_DOUBLE(type) ? singles / hardware->float64_slowdown : singles;
}

double peak_rate(const Hardware *hardware, int arithmetic, ElementType sum_type, bool by_warpgroups) {
  // The chips with fast float64 also have the large tensor cores. On Hopper, mma.sync gets only part of them.
  const bool large = hardware->float64_slowdown <= 2;
  const double halves = by_warpgroups ? 2048 : !large ? 384 : hardware->generation < 90 ? 1024 : 1280;
  const double products = TYPE_IS_COMPLEX(sum_type) ? 4 : 1;
  switch (arithmetic) {
    case ARITHMETIC_SCALAR: return scalar_rate(hardware, sum_type) / products;
    case ARITHMETIC_DOUBLE: return scalar_rate(hardware, TYPE_FLOAT64) * (large ? 2 : 1) / products;
    case ARITHMETIC_HALF: return halves;
    case ARITHMETIC_TF32: return halves / 2;
    case ARITHMETIC_SPLIT: return halves * 2 / 3;
    default: return halves * 2;
  }
}

double cycles_to_seconds(const Hardware *hardware, double cycles) {
  return cycles / hardware->clock_hertz;
}

double memory_seconds(const Hardware *hardware, double bytes) {
  return bytes / (hardware->memory_bandwidth * costs.memory_share);
}

double overlapped(double first, double second) {
  const double larger = MAXIMUM(first, second), ratio = larger > 0 ? MINIMUM(first, second) / larger : 0;
  return larger * (1 + costs.overlap_loss * ratio * ratio * ratio);
}
