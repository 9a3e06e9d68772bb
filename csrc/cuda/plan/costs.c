#include "cuda/plan/costs.h"

const Costs costs = {
    .launch_seconds = 1.2e-6,
    .clock_share = 0.85,
    .memory_share = 0.9,
    .l2_bytes_per_cycle = 40,
    .unaligned_row_factor = 1.3,
    .idle_power_share = 0.2,
    .cluster_seconds = 0.4e-6,
    .element_load_cycles = 2,
    .converted_load_cycles = 4,
    .warp_tile_cycles = 80,
    .run_latency = 800,
    .run_thread_cycles = 40,
    .direct_product_cycles = 0.5,
    .direct_load_cycles = 2,
    .pack_factor = 1.1,
    .transposing_factor = 1.3,
    .split_factor = 1.3,
    .guard_result_cycles = 0.08,
    .portable = {.efficiency = {0.7, 0.9, 0.8, 0.8, 0.8, 0.7, 0.7},
                 .load_latency = 1000,
                 .stage_cycles = 100,
                 .tile_cycles = 1500,
                 .bytes_per_cycle = 50,
                 .result_cycles = 0.04,
                 .result_byte_cycles = 0.03,
                 .scattered_result_cycles = 0.15,
                 .start_seconds = 0.1e-6},
    .hopper = {.efficiency = {1, 1, 0.95, 0.95, 0.85, 0.95, 0.9},
               .load_latency = 1000,
               .stage_cycles = 20,
               .tile_cycles = 400,
               .bytes_per_cycle = 55,
               .result_cycles = 0.01,
               .result_byte_cycles = 0.02,
               .scattered_result_cycles = 0.12,
               .start_seconds = 0.8e-6},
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
  return sqrt(sqrt(first * first * first * first + second * second * second * second));
}
