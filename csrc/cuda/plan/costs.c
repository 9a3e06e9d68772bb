#include "cuda/plan/costs.h"

const Costs costs = {
    .launch_seconds = 1.31e-06,
    .cluster_seconds = 2.19e-07,
    .overlap_loss = 0.633,
    .clock_share = 1.02,
    .memory_share = 0.944,
    .idle_power_share = 0.0897,
    .result_byte_factor = 1.25,
    .scattered_byte_factor = 1.53,
    .unstaged_result_cycles = 0.911,
    .guard_result_cycles = 0.164,
    .element_load_cycles = 1.63,
    .converted_load_cycles = 4.82,
    .widening_cycles = 0.00178,
    .reading_factor = 0.547,
    .warp_tile_cycles = 204,
    .step_latency = 10.6,
    .pass_latency = 15.2,
    .run_latency = 261,
    .run_thread_cycles = 41.1,
    .run_lone_factor = 12.4,
    .direct_product_cycles = 3.57,
    .direct_load_cycles = 0.334,
    .pack_factor = 0.717,
    .transposing_factor = 2.3,
    .split_factor = 1.56,
    .portable = {.efficiency = {0.504, 0.893, 0.707, 0.803, 1, 0.8, 0.8},
                 .load_latency = 599,
                 .stage_cycles = 58.2,
                 .tile_cycles = 389,
                 .lone_warp_factor = 0.97,
                 .lone_result_factor = 0.514,
                 .bytes_per_cycle = 53.8,
                 .l2_bytes_per_cycle = 36.3,
                 .straddled_line_factor = 0.958,
                 .straddled_sector_factor = 1.02,
                 .short_row_bytes = 6.2,
                 .result_cycles = 0.0113,
                 .result_byte_cycles = 0.00317,
                 .scattered_result_cycles = 0.0929,
                 .serial_share = 0.458,
                 .flight_latency = 227,
                 .start_seconds = 3.3e-07,
                 .code_seconds = 3.75e-09},
    .hopper = {.efficiency = {1, 1, 1.08, 0.904, 0.889, 0.998, 0.975},
               .load_latency = 473,
               .stage_cycles = 19.4,
               .tile_cycles = 85.3,
               .lone_warp_factor = 0.966,
               .lone_result_factor = 0.877,
               .bytes_per_cycle = 159,
               .l2_bytes_per_cycle = 50.4,
               .straddled_line_factor = 1.41,
               .straddled_sector_factor = 1.61,
               .short_row_bytes = 607,
               .result_cycles = 0.0101,
               .result_byte_cycles = 0.0302,
               .scattered_result_cycles = 0.176,
               .serial_share = 0.0573,
               .flight_latency = 503,
               .start_seconds = 2.39e-07,
               .code_seconds = 3.07e-09},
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
