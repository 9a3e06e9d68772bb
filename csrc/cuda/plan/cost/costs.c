#include "cuda/plan/cost/costs.h"

const Costs costs = {
    .launch_seconds = 9.12e-07,
    .cluster_seconds = 6.14e-07,
    .cold_seconds = 6.73e-07,
    .cluster_stage_cycles = 94.5,
    .shared_intake_factor = 0.0221,
    .copied_stage_cycles = 17.9,
    .overlap_loss = 0.327,
    .memory_share = 1.01,
    .l2_power_share = 0.114,
    .split_result_bytes = 50.7,
    .unstaged_result_cycles = 0.103,
    .guard_result_cycles = 0.308,
    .element_load_cycles = 2.9,
    .converted_load_cycles = 4.31,
    .widening_cycles = 0.00994,
    .rounding_cycles = 0.0385,
    .reading_factor = 0.541,
    .scalar_reading_factor = 4.27,
    .complex_wait = 0.0512,
    .barrier_wait = 0.142,
    .l1_flight_share = 0.0918,
    .tail_loss = 0.418,
    .direct_byte_factor = 1.92,
    .dot_byte_factor = 1.16,
    .warp_tile_cycles = 122,
    .step_latency = 16,
    .pass_latency = 14.6,
    .run_latency = 415,
    .run_thread_cycles = 50.6,
    .run_lone_factor = 5.65,
    .direct_product_cycles = 3.89,
    .direct_load_cycles = 0.452,
    .outer_row_cycles = 5.3,
    .outer_product_factor = 4.97,
    .outer_byte_factor = 1.27,
    .finish_round_cycles = 74.4,
    .finish_lane_cycles = 26.2,
    .pack_factor = 0.438,
    .transposing_factor = 2.06,
    .split_factor = 2.26,
    .tile_factors = {1.17, 1.25, 1.02, 1.07, 1.01, 1.05, 1.14, 1.11, 1.17, 1.26, 1.05, 1.08, 1.12, 1.09, 1.29,
                     1.29},
    .copied_rows = {1.95, 0.326, 0.055, 0.0734},
    .portable = {.efficiency = {1.14, 1.3, 1.3, 1.3, 1, 1.3, 1.3},
                 .load_latency = 419,
                 .tile_cycles = 5.44,
                 .filling_share = 1.02,
                 .lone_filling_share = 0.216,
                 .lone_result_factor = 3.94,
                 .bytes_per_cycle = 40.6,
                 .l2_bytes_per_cycle = 108,
                 .l1_wanted_bytes = 9.38e+03,
                 .piece_bytes = 23.9,
                 .overhang_bytes = 16.5,
                 .split_lines = {0.838, 2.27, 0.0137, 0.188},
                 .split_sectors = {0.747, 0.956, 0.244, 0.203},
                 .result_cycles = 0.000595,
                 .result_byte_cycles = 0.00541,
                 .carried_result_cycles = 0.0584,
                 .scattered_result_cycles = 0.00185,
                 .serial_share = 0.823,
                 .flight_latency = 270,
                 .code_seconds = 5.25e-09,
                 .late_seconds = 9.19e-09,
                 .crowding_loss = 0.2,
                 .later_crowding_loss = 0.291},
    .hopper = {.efficiency = {1, 1, 1.1, 1.17, 0.888, 1.08, 0.976},
               .load_latency = 1.01e+03,
               .tile_cycles = 437,
               .filling_share = 0.0303,
               .lone_filling_share = 0.0414,
               .lone_result_factor = 0.601,
               .bytes_per_cycle = 65.2,
               .l2_bytes_per_cycle = 62.9,
               .l1_wanted_bytes = 7.02e+03,
               .piece_bytes = 3.71,
               .overhang_bytes = 1.95,
               .split_lines = {0.877, 1.63, 4.93, 2.86},
               .split_sectors = {1.53, 2.25, 3.8, 13.4},
               .result_cycles = 0.0178,
               .result_byte_cycles = 0.0273,
               .carried_result_cycles = 0.114,
               .scattered_result_cycles = 0.113,
               .serial_share = 0.225,
               .flight_latency = 85.7,
               .code_seconds = 3.14e-09,
               .late_seconds = 6.71e-07,
               .crowding_loss = 0.0508,
               .later_crowding_loss = 0.739},
};

static double scalar_rate(const Hardware *hardware, ElementType type) {
  const double singles = hardware->generation <= 80 ? 64 : 128;
  if (TYPE_IS_INTEGER(type)) return TYPE_BYTES(type) == 8 ? 16 : 64;
  return TYPE_IS_DOUBLE(type) ? singles / hardware->float64_slowdown : singles;
}

enum { BLACKWELL_ULTRA = 103 };  // The B300: large tensor cores, with little int8 and float64.

static double half_rate(const Hardware *hardware, bool by_warpgroups) {
  if (by_warpgroups) return 2048;
  // The float32 units then add the products, beside the work of unpacking them.
  if (hardware->lacks_tensor_cores) return scalar_rate(hardware, TYPE_FLOAT32) / 2;
  // The chips with fast float64 also have the large tensor cores. On Hopper, mma.sync gets only part of them.
  if (hardware->float64_slowdown > 2 && hardware->generation != BLACKWELL_ULTRA) return 384;
  return hardware->generation < 90 ? 1024 : 1280;
}

double peak_rate(const Hardware *hardware, int arithmetic, ElementType sum_type, bool by_warpgroups) {
  const double halves = half_rate(hardware, by_warpgroups);
  const double products = TYPE_IS_COMPLEX(sum_type) ? 4 : 1;
  switch (arithmetic) {
    case ARITHMETIC_SCALAR: return scalar_rate(hardware, sum_type) / products;
    case ARITHMETIC_DOUBLE:
      return scalar_rate(hardware, TYPE_FLOAT64) * (hardware->float64_slowdown <= 2 ? 2 : 1) / products;
    case ARITHMETIC_HALF: return halves;
    case ARITHMETIC_TF32: return halves / 2;
    case ARITHMETIC_SPLIT: return halves * 2 / 3;
    case ARITHMETIC_INTEGER: return hardware->generation == BLACKWELL_ULTRA ? 256 : halves * 2;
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
