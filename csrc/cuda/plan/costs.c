#include "cuda/plan/costs.h"

const Costs costs = {
    .launch_seconds = 8.98e-07,
    .cluster_seconds = 5.46e-07,
    .cold_seconds = 6.65e-07,
    .cluster_stage_cycles = 101,
    .shared_intake_factor = 0.0221,
    .copied_stage_cycles = 15.9,
    .overlap_loss = 0.333,
    .memory_share = 1.01,
    .l2_power_share = 0.118,
    .split_result_bytes = 38.9,
    .unstaged_result_cycles = 0.102,
    .guard_result_cycles = 0.279,
    .element_load_cycles = 2.48,
    .converted_load_cycles = 4.19,
    .widening_cycles = 0.0121,
    .reading_factor = 0.714,
    .complex_wait = 0.0516,
    .barrier_wait = 0.18,
    .l1_flight_share = 0.0965,
    .tail_loss = 0.456,
    .direct_byte_factor = 1.92,
    .dot_byte_factor = 1.15,
    .warp_tile_cycles = 114,
    .step_latency = 16.2,
    .pass_latency = 11.7,
    .run_latency = 399,
    .run_thread_cycles = 48.9,
    .run_lone_factor = 5.64,
    .direct_product_cycles = 4.2,
    .direct_load_cycles = 0.453,
    .outer_row_cycles = 5.46,
    .outer_product_factor = 4.95,
    .outer_byte_factor = 1.23,
    .finish_round_cycles = 89.5,
    .finish_lane_cycles = 27.6,
    .pack_factor = 0.69,
    .transposing_factor = 2.25,
    .split_factor = 2.22,
    .tile_factors = {0.886, 1.16, 1.18, 1.19, 1.05, 1.12, 1.18, 1.18, 1.18, 1.32, 1.14, 1.12, 1.16, 1.15,
                     1.38, 1.4},
    .copied_rows = {1.86, 0.358, 0.0538, 0.0734},
    .portable = {.efficiency = {0.406, 1.5, 1.01, 0.888, 1, 0.563, 1.55},
                 .load_latency = 400,
                 .tile_cycles = 5.47,
                 .filling_share = 1.11,
                 .lone_filling_share = 0.222,
                 .lone_result_factor = 4.1,
                 .bytes_per_cycle = 47.9,
                 .l2_bytes_per_cycle = 105,
                 .l1_wanted_bytes = 8.89e+03,
                 .piece_bytes = 21.4,
                 .overhang_bytes = 20.3,
                 .split_lines = {0.863, 2.3, 0.0139, 0.187},
                 .split_sectors = {0.742, 0.836, 0.257, 0.208},
                 .result_cycles = 0.000606,
                 .result_byte_cycles = 0.00564,
                 .carried_result_cycles = 0.0639,
                 .scattered_result_cycles = 0.00184,
                 .serial_share = 0.885,
                 .flight_latency = 259,
                 .code_seconds = 4.57e-09,
                 .late_seconds = 9.52e-09,
                 .crowding_loss = 0.208,
                 .later_crowding_loss = 0.267},
    .hopper = {.efficiency = {1, 1, 1.11, 1.21, 0.907, 1.09, 0.984},
               .load_latency = 978,
               .tile_cycles = 401,
               .filling_share = 0.0303,
               .lone_filling_share = 0.04,
               .lone_result_factor = 0.645,
               .bytes_per_cycle = 62.9,
               .l2_bytes_per_cycle = 68.4,
               .l1_wanted_bytes = 8.26e+03,
               .piece_bytes = 4.03,
               .overhang_bytes = 1.97,
               .split_lines = {0.835, 1.76, 5.13, 3.14},
               .split_sectors = {1.38, 2.47, 4.07, 14.2},
               .result_cycles = 0.0188,
               .result_byte_cycles = 0.0311,
               .carried_result_cycles = 0.112,
               .scattered_result_cycles = 0.111,
               .serial_share = 0.192,
               .flight_latency = 104,
               .code_seconds = 3.67e-09,
               .late_seconds = 6.88e-07,
               .crowding_loss = 0.0571,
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
