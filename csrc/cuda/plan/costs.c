#include "cuda/plan/costs.h"

const Costs costs = {
    .launch_seconds = 1.35e-06,
    .cluster_seconds = 2.59e-07,
    .overlap_loss = 0.465,
    .clock_share = 1.06,
    .memory_share = 0.934,
    .idle_power_share = 0.102,
    .result_byte_factor = 1.47,
    .scattered_byte_factor = 1.64,
    .unstaged_result_cycles = 1.07,
    .guard_result_cycles = 0.262,
    .element_load_cycles = 4.93,
    .converted_load_cycles = 6.06,
    .warp_tile_cycles = 169,
    .step_latency = 30.2,
    .pass_latency = 15.5,
    .run_latency = 259,
    .run_thread_cycles = 66.5,
    .run_lone_factor = 11,
    .direct_product_cycles = 3.49,
    .direct_load_cycles = 0.345,
    .pack_factor = 0.851,
    .transposing_factor = 2.59,
    .split_factor = 1.53,
    .portable = {.efficiency = {0.418, 0.904, 0.942, 0.738, 1, 0.8, 0.8},
                 .load_latency = 113,
                 .stage_cycles = 16.7,
                 .tile_cycles = 38.7,
                 .lone_warp_factor = 0.882,
                 .lone_result_factor = 0.762,
                 .bytes_per_cycle = 49.6,
                 .l2_bytes_per_cycle = 46.4,
                 .straddled_line_factor = 1.14,
                 .straddled_sector_factor = 1.59,
                 .short_row_bytes = 5.55,
                 .result_cycles = 0.0154,
                 .result_byte_cycles = 0.00276,
                 .scattered_result_cycles = 0.194,
                 .start_seconds = 5.26e-07,
                 .code_seconds = 7.02e-09},
    .hopper = {.efficiency = {1, 1, 0.93, 0.935, 0.812, 0.898, 0.83},
               .load_latency = 450,
               .stage_cycles = 21.5,
               .tile_cycles = 68.5,
               .lone_warp_factor = 1.05,
               .lone_result_factor = 0.967,
               .bytes_per_cycle = 746,
               .l2_bytes_per_cycle = 50.2,
               .straddled_line_factor = 1.42,
               .straddled_sector_factor = 2.25,
               .short_row_bytes = 1.14e+03,
               .result_cycles = 0.0103,
               .result_byte_cycles = 0.0445,
               .scattered_result_cycles = 0.152,
               .start_seconds = 1.76e-07,
               .code_seconds = 2.34e-09},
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
