#include "cuda/plan/costs.h"

const Costs costs = {
    .launch_seconds = 1.31e-06,
    .cluster_seconds = 2.3e-07,
    .overlap_loss = 0.613,
    .clock_share = 1.05,
    .memory_share = 0.893,
    .idle_power_share = 0.0873,
    .result_byte_factor = 1.14,
    .scattered_byte_factor = 1.38,
    .unstaged_result_cycles = 0.921,
    .guard_result_cycles = 0.152,
    .element_load_cycles = 1.63,
    .converted_load_cycles = 5.33,
    .widening_cycles = 0.00177,
    .reading_factor = 0.513,
    .warp_tile_cycles = 202,
    .step_latency = 10.1,
    .pass_latency = 15.4,
    .run_latency = 243,
    .run_thread_cycles = 43,
    .run_lone_factor = 12.3,
    .direct_product_cycles = 3.9,
    .direct_load_cycles = 0.35,
    .pack_factor = 0.779,
    .transposing_factor = 2.41,
    .split_factor = 1.71,
    .portable = {.efficiency = {0.501, 0.917, 0.781, 0.791, 1, 0.8, 0.8},
                 .load_latency = 604,
                 .stage_cycles = 59.6,
                 .tile_cycles = 383,
                 .lone_warp_factor = 0.94,
                 .lone_result_factor = 0.49,
                 .bytes_per_cycle = 48.6,
                 .l2_bytes_per_cycle = 39.9,
                 .straddled_line_factor = 1.01,
                 .straddled_sector_factor = 1.05,
                 .short_row_bytes = 6.36,
                 .result_cycles = 0.0109,
                 .result_byte_cycles = 0.00307,
                 .scattered_result_cycles = 0.086,
                 .serial_share = 0.444,
                 .flight_latency = 223,
                 .start_seconds = 4.07e-07,
                 .code_seconds = 3.83e-09},
    .hopper = {.efficiency = {1, 1, 1.06, 0.965, 0.872, 0.99, 1.02},
               .load_latency = 559,
               .stage_cycles = 18.1,
               .tile_cycles = 86,
               .lone_warp_factor = 0.812,
               .lone_result_factor = 0.862,
               .bytes_per_cycle = 138,
               .l2_bytes_per_cycle = 54.8,
               .straddled_line_factor = 1.4,
               .straddled_sector_factor = 1.86,
               .short_row_bytes = 670,
               .result_cycles = 0.0102,
               .result_byte_cycles = 0.0294,
               .scattered_result_cycles = 0.169,
               .serial_share = 0.0593,
               .flight_latency = 491,
               .start_seconds = 2.26e-07,
               .code_seconds = 3.13e-09},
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
