#include "cuda/plan/costs.h"

const Costs costs = {
    .launch_seconds = 1.01e-06,
    .cluster_seconds = 7.68e-08,
    .cluster_stage_cycles = 122,
    .shared_intake_factor = 0.279,
    .copied_stage_cycles = 26,
    .copied_line_cycles = 4.13,
    .overlap_loss = 0.472,
    .memory_share = 0.95,
    .idle_power_share = 0.062,
    .l2_power_share = 0.05,
    .result_byte_factor = 1.04,
    .scattered_byte_factor = 1.1,
    .unstaged_result_cycles = 0.139,
    .guard_result_cycles = 0.101,
    .element_load_cycles = 3.71,
    .converted_load_cycles = 5.31,
    .widening_cycles = 0.0066,
    .reading_factor = 0.756,
    .complex_wait = 0.13,
    .barrier_wait = 0.0818,
    .l1_flight_share = 0.205,
    .tail_loss = 0.458,
    .direct_byte_factor = 1.36,
    .warp_tile_cycles = 180,
    .step_latency = 20.9,
    .pass_latency = 13.9,
    .run_latency = 278,
    .run_thread_cycles = 56.3,
    .run_lone_factor = 5.19,
    .direct_product_cycles = 3.82,
    .direct_load_cycles = 0.293,
    .outer_row_cycles = 0.397,
    .outer_load_cycles = 1.5,
    .outer_product_factor = 5.53,
    .outer_byte_factor = 1.19,
    .pack_factor = 0.951,
    .transposing_factor = 2.68,
    .split_factor = 1.97,
    .copied_rows = {2.45, 0.927, 0.0731, 0.0899},
    .portable = {.efficiency = {0.418, 1.02, 1.16, 0.997, 1, 0.614, 1.34},
                 .load_latency = 563,
                 .stage_cycles = 8.32,
                 .tile_cycles = 13.7,
                 .lone_warp_factor = 0.945,
                 .lone_result_factor = 2.78,
                 .bytes_per_cycle = 53.4,
                 .l2_bytes_per_cycle = 37,
                 .split_lines = {1.09, 1.08, 0.0744, 0.51},
                 .split_sectors = {1.08, 1.39, 0.571, 0.25},
                 .result_cycles = 0.00231,
                 .result_byte_cycles = 0.00199,
                 .carried_result_cycles = 0.0393,
                 .scattered_result_cycles = 0.00542,
                 .serial_share = 0.733,
                 .flight_latency = 103,
                 .start_seconds = 8.74e-09,
                 .code_seconds = 9.42e-09,
                 .late_seconds = 2.31e-07,
                 .crowding_loss = 0.185},
    .hopper = {.efficiency = {1, 1, 1.11, 1.26, 0.971, 1.33, 1.01},
               .load_latency = 818,
               .stage_cycles = 8.54,
               .tile_cycles = 185,
               .lone_warp_factor = 0.958,
               .lone_result_factor = 0.812,
               .bytes_per_cycle = 189,
               .l2_bytes_per_cycle = 47.6,
               .split_lines = {1.79, 1.24, 0.762, 1.85},
               .split_sectors = {3.8, 1.55, 4.06, 6.04},
               .result_cycles = 0.0233,
               .result_byte_cycles = 0.0246,
               .carried_result_cycles = 0.0607,
               .scattered_result_cycles = 0.0623,
               .serial_share = 0.415,
               .flight_latency = 587,
               .start_seconds = 7.14e-08,
               .code_seconds = 2.54e-09,
               .late_seconds = 5.43e-07,
               .crowding_loss = 0.0277},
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
