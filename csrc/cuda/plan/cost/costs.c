#include "cuda/plan/cost/costs.h"

const Costs costs = {
    .launch_seconds = 9.1e-07,
    .cold_seconds = 5.39e-07,
    .overlap_loss = 0.31,
    .code_seconds = 7.22e-10,
    .l2_power_share = 0.0215,
    .tail_loss = 0.439,
    .later_crowding_loss = 0.568,
    .l1_flight_share = 0.113,
    .l1_wanted_bytes = 2.05e+04,
    .split_result_bytes = 71.9,
    .carried_result_cycles = 0.0689,
    .scattered_result_cycles = 0.0607,
    .guard_result_cycles = 0.174,
    .portable = {.load_latency = 465,
                 .bytes_per_cycle = 39.8,
                 .l2_bytes_per_cycle = 74.6,
                 .split_line_factor = 2.23,
                 .flight_latency = 318,
                 .result_byte_cycles = 0.00472,
                 .lone_result_factor = 3.77,
                 .serial_share = 0.559,
                 .crowding_loss = 0.0802},
    .hopper = {.load_latency = 972,
               .bytes_per_cycle = 91.4,
               .l2_bytes_per_cycle = 80.2,
               .split_line_factor = 1.79,
               .flight_latency = 182,
               .result_byte_cycles = 0.0411,
               .lone_result_factor = 0.779,
               .serial_share = 0.248,
               .crowding_loss = 0.138},
    .warp_efficiency = 1.3,
    .piece_bytes = 30.6,
    .overhang_bytes = 18.5,
    .filling_share = 0.518,
    .element_load_cycles = 2.24,
    .converted_load_cycles = 4,
    .widening_cycles = 0.0165,
    .rounding_cycles = 0.0403,
    .reading_factor = 1.04,
    .scalar_reading_factor = 4.91,
    .complex_wait = 0.069,
    .barrier_wait = 0.111,
    .warp_tile_cycles = 153,
    .spilling_loss = 0.15,
    .step_latency = 9.43,
    .pass_latency = 20.4,
    .warpgroup_efficiency = 0.933,
    .integer_efficiency = 0.958,
    .float8_efficiency = 0.866,
    .tile_cycles = 904,
    .late_seconds = 1.27e-06,
    .cluster_seconds = 2.75e-07,
    .shared_intake = 0.422,
    .lone_consumer_cycles = 7.16,
    .cluster_run_cycles = 296,
    .split_sector_intake = 2.17,
    .split_sector_l2 = 2.34,
    .short_row_factor = 3.39,
    .reader_cycles = 9.42,
    .copied_intake = 1.6,
    .copied_stage_cycles = 25.1,
    .run_latency = 413,
    .run_thread_cycles = 33.2,
    .run_lone_factor = 6.19,
    .direct_byte_factor = 1.63,
    .dot_byte_factor = 1.34,
    .direct_product_cycles = 4.88,
    .direct_load_cycles = 0.527,
    .outer_row_cycles = 4.2,
    .outer_product_factor = 6.32,
    .outer_byte_factor = 1.14,
    .finish_round_cycles = 108,
    .finish_lane_cycles = 21.8,
    .pack_factor = 1.32,
    .transposing_factor = 2.22,
    .split_factor = 2.17,
    .plane_factor = 0.454,
    .slim_load_cycles = 4.42,
    .slim_warp_cycles = 39.4,
    .slim_round_cycles = 355,
    .slim_lone_factor = 6.87,
    .slim_pass_cycles = 102,
    .slim_join_cycles = 51.9,
    .slim_cluster_cycles = 622,
    .slim_crowding_loss = 0.382,
    .slim_byte_cycles = 0.00987,
    .slim_piece_cycles = 0.175,
    .slim_byte_factor = 1.19,
};

static double scalar_rate(const Hardware *hardware, ElementType type) {
  const double singles = hardware->generation <= 80 ? 64 : 128;
  if (TYPE_IS_INTEGER(type)) return TYPE_BYTES(type) == 8 ? 16 : 64;
  return TYPE_IS_DOUBLE(type) ? singles / hardware->float64_slowdown : singles;
}

enum { BLACKWELL_ULTRA = 103 };  // The B300: large tensor cores, with little int8 and float64.

static double half_rate(const Hardware *hardware, bool by_warpgroups) {
  if (by_warpgroups) return 2048;
  // The float32 units then add the products, beside the work of unpacking them.
  if (hardware->lacks_tensor_cores) return scalar_rate(hardware, TYPE_FLOAT32) / 2;
  // The chips with fast float64 also have the large tensor cores. On Hopper, mma.sync gets only part of them.
  if (hardware->float64_slowdown > 2 && hardware->generation != BLACKWELL_ULTRA) return 384;
  return hardware->generation < 90 ? 1024 : 1280;
}

double peak_rate(const Hardware *hardware, int arithmetic, ElementType sum_type, bool by_warpgroups) {
  const double halves = half_rate(hardware, by_warpgroups);
  const double products = TYPE_IS_COMPLEX(sum_type) ? 4 : 1;
  switch (arithmetic) {
    case ARITHMETIC_SCALAR: return scalar_rate(hardware, sum_type) / products;
    case ARITHMETIC_DOUBLE:
      return scalar_rate(hardware, TYPE_FLOAT64) * (hardware->float64_slowdown <= 2 ? 2 : 1) / products;
    case ARITHMETIC_HALF: return halves;
    case ARITHMETIC_TF32: return halves / 2;
    case ARITHMETIC_SPLIT: return halves * 2 / 3;
    case ARITHMETIC_INTEGER: return hardware->generation == BLACKWELL_ULTRA ? 256 : halves * 2;
    default: return halves * 2;
  }
}

double cycles_to_seconds(const Hardware *hardware, double cycles) {
  return cycles / hardware->clock_hertz;
}

double memory_seconds(const Hardware *hardware, double bytes) {
  return bytes / hardware->memory_bandwidth;
}

double overlapped(double first, double second) {
  const double larger = MAXIMUM(first, second), ratio = larger > 0 ? MINIMUM(first, second) / larger : 0;
  return larger * (1 + costs.overlap_loss * ratio * ratio * ratio);
}
