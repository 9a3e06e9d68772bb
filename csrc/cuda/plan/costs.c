#include "cuda/plan/costs.h"

const Costs costs = {
    .launch_seconds = 1.32e-06,
    .cluster_seconds = 2.43e-07,
    .cluster_stage_cycles = 20.8,
    .overlap_loss = 0.621,
    .clock_share = 1.06,
    .memory_share = 0.91,
    .idle_power_share = 0.086,
    .result_byte_factor = 1.15,
    .scattered_byte_factor = 1.36,
    .unstaged_result_cycles = 0.923,
    .guard_result_cycles = 0.144,
    .element_load_cycles = 1.63,
    .converted_load_cycles = 5.64,
    .widening_cycles = 0.00177,
    .reading_factor = 0.496,
    .warp_tile_cycles = 197,
    .step_latency = 9.99,
    .pass_latency = 15.8,
    .run_latency = 239,
    .run_thread_cycles = 43.7,
    .run_lone_factor = 12.4,
    .direct_product_cycles = 3.97,
    .direct_load_cycles = 0.36,
    .pack_factor = 0.785,
    .transposing_factor = 2.46,
    .split_factor = 1.83,
    .portable = {.efficiency = {0.501, 0.947, 0.82, 0.789, 1, 0.8, 0.8},
                 .load_latency = 608,
                 .stage_cycles = 60.9,
                 .tile_cycles = 379,
                 .lone_warp_factor = 0.929,
                 .lone_result_factor = 0.482,
                 .bytes_per_cycle = 50.1,
                 .l2_bytes_per_cycle = 40.7,
                 .straddled_line_factor = 1.03,
                 .straddled_sector_factor = 1.01,
                 .short_row_bytes = 6.49,
                 .result_cycles = 0.0107,
                 .result_byte_cycles = 0.00303,
                 .scattered_result_cycles = 0.0833,
                 .serial_share = 0.459,
                 .flight_latency = 221,
                 .start_seconds = 4.23e-07,
                 .code_seconds = 3.85e-09},
    .hopper = {.efficiency = {1, 1, 1.03, 1, 0.861, 0.99, 1.06},
               .load_latency = 674,
               .stage_cycles = 17.8,
               .tile_cycles = 86.8,
               .lone_warp_factor = 0.759,
               .lone_result_factor = 0.856,
               .bytes_per_cycle = 137,
               .l2_bytes_per_cycle = 56.5,
               .straddled_line_factor = 1.35,
               .straddled_sector_factor = 2.01,
               .short_row_bytes = 717,
               .result_cycles = 0.0102,
               .result_byte_cycles = 0.0285,
               .scattered_result_cycles = 0.173,
               .serial_share = 0.0604,
               .flight_latency = 469,
               .start_seconds = 2.29e-07,
               .code_seconds = 3.22e-09},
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
