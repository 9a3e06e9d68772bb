#include "cuda/plan/costs.h"

const Costs costs = {
    .launch_seconds = 1.33e-06,
    .cluster_seconds = 2.35e-07,
    .cluster_stage_cycles = 22.7,
    .overlap_loss = 0.582,
    .clock_share = 1.04,
    .memory_share = 0.891,
    .idle_power_share = 0.0849,
    .result_byte_factor = 1.07,
    .scattered_byte_factor = 1.31,
    .unstaged_result_cycles = 0.903,
    .guard_result_cycles = 0.098,
    .element_load_cycles = 1.75,
    .converted_load_cycles = 5.84,
    .widening_cycles = 0.00176,
    .reading_factor = 0.442,
    .warp_tile_cycles = 191,
    .step_latency = 8.7,
    .pass_latency = 17.5,
    .run_latency = 219,
    .run_thread_cycles = 52.8,
    .run_lone_factor = 11.8,
    .direct_product_cycles = 3.83,
    .direct_load_cycles = 0.439,
    .pack_factor = 0.839,
    .transposing_factor = 2.81,
    .split_factor = 2.02,
    .portable = {.efficiency = {0.498, 0.949, 0.822, 0.861, 1, 0.8, 0.8},
                 .load_latency = 644,
                 .stage_cycles = 75.3,
                 .tile_cycles = 221,
                 .lone_warp_factor = 0.958,
                 .lone_result_factor = 0.525,
                 .bytes_per_cycle = 51.3,
                 .l2_bytes_per_cycle = 35.8,
                 .straddled_line_factor = 1.1,
                 .straddled_sector_factor = 1,
                 .short_row_bytes = 7.81,
                 .result_cycles = 0.00976,
                 .result_byte_cycles = 0.00276,
                 .scattered_result_cycles = 0.0662,
                 .serial_share = 0.466,
                 .flight_latency = 196,
                 .start_seconds = 4.07e-07,
                 .code_seconds = 5.41e-09},
    .hopper = {.efficiency = {1, 1, 1.01, 1.02, 0.846, 0.966, 1.09},
               .load_latency = 785,
               .stage_cycles = 16.4,
               .tile_cycles = 106,
               .lone_warp_factor = 0.759,
               .lone_result_factor = 0.796,
               .bytes_per_cycle = 141,
               .l2_bytes_per_cycle = 57.8,
               .straddled_line_factor = 1.32,
               .straddled_sector_factor = 2.11,
               .short_row_bytes = 901,
               .result_cycles = 0.0104,
               .result_byte_cycles = 0.0269,
               .scattered_result_cycles = 0.186,
               .serial_share = 0.0751,
               .flight_latency = 413,
               .start_seconds = 2.26e-07,
               .code_seconds = 3.49e-09},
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
