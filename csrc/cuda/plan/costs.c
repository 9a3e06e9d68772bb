#include "cuda/plan/costs.h"

const Costs costs = {
    .launch_seconds = 1.3e-06,
    .cluster_seconds = 2.77e-07,
    .overlap_loss = 0.447,
    .clock_share = 0.912,
    .memory_share = 0.915,
    .idle_power_share = 0.114,
    .result_byte_factor = 1.44,
    .scattered_byte_factor = 1.64,
    .unstaged_result_cycles = 1.03,
    .guard_result_cycles = 0.226,
    .element_load_cycles = 5.44,
    .converted_load_cycles = 5.11,
    .warp_tile_cycles = 147,
    .step_latency = 29.1,
    .pass_latency = 9.79,
    .run_latency = 289,
    .run_thread_cycles = 52.5,
    .run_lone_factor = 9.16,
    .direct_product_cycles = 3.47,
    .direct_load_cycles = 0.349,
    .pack_factor = 0.98,
    .transposing_factor = 1.72,
    .split_factor = 1.7,
    .portable = {.efficiency = {0.441, 1.18, 0.946, 0.85, 1, 0.8, 0.8},
                 .load_latency = 134,
                 .stage_cycles = 16.3,
                 .tile_cycles = 54.6,
                 .lone_warp_factor = 0.878,
                 .lone_result_factor = 0.524,
                 .bytes_per_cycle = 63.2,
                 .l2_bytes_per_cycle = 70.7,
                 .straddled_line_factor = 1.26,
                 .straddled_sector_factor = 1.55,
                 .short_row_bytes = 4.47,
                 .result_cycles = 0.0186,
                 .result_byte_cycles = 0.00399,
                 .scattered_result_cycles = 0.16,
                 .start_seconds = 4.89e-07,
                 .code_seconds = 8.2e-09},
    .hopper = {.efficiency = {1, 1, 1.1, 1.04, 0.954, 1.02, 1},
               .load_latency = 400,
               .stage_cycles = 21.3,
               .tile_cycles = 82.4,
               .lone_warp_factor = 1.01,
               .lone_result_factor = 0.814,
               .bytes_per_cycle = 724,
               .l2_bytes_per_cycle = 55.4,
               .straddled_line_factor = 1.4,
               .straddled_sector_factor = 2.49,
               .short_row_bytes = 1.11e+03,
               .result_cycles = 0.01,
               .result_byte_cycles = 0.0428,
               .scattered_result_cycles = 0.122,
               .start_seconds = 2.12e-07,
               .code_seconds = 2.67e-09},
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
