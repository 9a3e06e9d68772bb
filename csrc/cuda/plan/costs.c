#include "cuda/plan/costs.h"

const Costs costs = {
    .launch_seconds = 1.34e-06,
    .cluster_seconds = 2.37e-07,
    .cluster_stage_cycles = 26.5,
    .overlap_loss = 0.603,
    .clock_share = 1.05,
    .memory_share = 0.918,
    .idle_power_share = 0.0843,
    .result_byte_factor = 1.04,
    .scattered_byte_factor = 1.24,
    .unstaged_result_cycles = 0.899,
    .guard_result_cycles = 0.075,
    .element_load_cycles = 1.35,
    .converted_load_cycles = 6.42,
    .widening_cycles = 0.00176,
    .reading_factor = 0.349,
    .complex_wait = 0.259,
    .tail_loss = 0.397,
    .direct_byte_factor = 1.18,
    .warp_tile_cycles = 189,
    .step_latency = 7.98,
    .pass_latency = 15.6,
    .run_latency = 203,
    .run_thread_cycles = 60.4,
    .run_lone_factor = 11,
    .direct_product_cycles = 3.42,
    .direct_load_cycles = 0.474,
    .pack_factor = 0.834,
    .transposing_factor = 2.93,
    .split_factor = 2.03,
    .portable = {.efficiency = {0.508, 0.939, 0.82, 0.905, 1, 0.8, 0.8},
                 .load_latency = 651,
                 .stage_cycles = 77.7,
                 .tile_cycles = 197,
                 .lone_warp_factor = 1,
                 .lone_result_factor = 0.489,
                 .bytes_per_cycle = 51.9,
                 .l2_bytes_per_cycle = 37.3,
                 .straddled_line_factor = 1.13,
                 .straddled_sector_factor = 1.08,
                 .short_row_bytes = 8.21,
                 .result_cycles = 0.00926,
                 .result_byte_cycles = 0.00267,
                 .scattered_result_cycles = 0.078,
                 .serial_share = 0.5,
                 .flight_latency = 155,
                 .start_seconds = 4.19e-07,
                 .code_seconds = 6.58e-09},
    .hopper = {.efficiency = {1, 1, 1.01, 1.04, 0.841, 0.968, 1.04},
               .load_latency = 815,
               .stage_cycles = 15,
               .tile_cycles = 124,
               .lone_warp_factor = 0.745,
               .lone_result_factor = 0.729,
               .bytes_per_cycle = 148,
               .l2_bytes_per_cycle = 58.8,
               .straddled_line_factor = 1.4,
               .straddled_sector_factor = 2.22,
               .short_row_bytes = 1.03e+03,
               .result_cycles = 0.0106,
               .result_byte_cycles = 0.0264,
               .scattered_result_cycles = 0.199,
               .serial_share = 0.103,
               .flight_latency = 409,
               .start_seconds = 1.87e-07,
               .code_seconds = 3.63e-09},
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
  return cycles / (hardware->clock_hertz * costs.clock_share);
}

double memory_seconds(const Hardware *hardware, double bytes) {
  return bytes / (hardware->memory_bandwidth * costs.memory_share);
}

double overlapped(double first, double second) {
  const double larger = MAXIMUM(first, second), ratio = larger > 0 ? MINIMUM(first, second) / larger : 0;
  return larger * (1 + costs.overlap_loss * ratio * ratio * ratio);
}
