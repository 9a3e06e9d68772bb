#include "cuda/plan/cost/costs.h"

// tools/fit_costs.py writes each value. It starts from the guess in the comment, and from nothing else.
const Costs costs = {
    .launch_seconds = 9.71e-07,                  // From 9.1e-07.
    .cold_seconds = 5.01e-07,                    // From 5.4e-07.
    .overlap_loss = 0.312,                       // From 0.31.
    .code_seconds = 7.1e-10,                     // From 7.2e-10.
    .l2_power_share = 0.021,                     // From 0.021.
    .tail_loss = 0.413,                          // From 0.44.
    .later_crowding_loss = 0.59,                 // From 0.57.
    .l1_flight_share = 0.125,                    // From 0.11.
    .l1_wanted_bytes = 1.85e+04,                 // From 20000.
    .split_result_bytes = 78.1,                  // From 72.
    .carried_result_cycles = 0.0757,             // From 0.069.
    .scattered_result_cycles = 0.0569,           // From 0.061.
    .guard_result_cycles = 0.158,                // From 0.17.
    .portable = {.load_latency = 460,            // From 460.
                 .bytes_per_cycle = 45.1,        // From 40.
                 .l2_bytes_per_cycle = 73.5,     // From 75.
                 .split_line_factor = 2.04,      // From 2.2.
                 .flight_latency = 333,          // From 320.
                 .result_byte_cycles = 0.00495,  // From 0.0047.
                 .lone_result_factor = 4.58,     // From 3.8.
                 .serial_share = 0.733,          // From 0.56.
                 .crowding_loss = 0.0798},       // From 0.08.
    .hopper = {.load_latency = 455,              // From 460.
               .bytes_per_cycle = 121,           // From 120.
               .l2_bytes_per_cycle = 53.1,       // From 54.
               .split_line_factor = 1.29,        // From 1.3.
               .flight_latency = 131,            // From 130.
               .result_byte_cycles = 0.0306,     // From 0.031.
               .lone_result_factor = 1.03,       // From 1.
               .serial_share = 0.239,            // From 0.24.
               .crowding_loss = 0.132},          // From 0.14.
    .warp_efficiency = 1.29,                     // From 1.3.
    .piece_bytes = 30.5,                         // From 31.
    .overhang_bytes = 19.1,                      // From 18.
    .filling_share = 0.51,                       // From 0.52.
    .element_load_cycles = 2.51,                 // From 2.2.
    .converted_load_cycles = 3.34,               // From 4.
    .widening_cycles = 0.016,                    // From 0.017.
    .rounding_cycles = 0.0439,                   // From 0.04.
    .reading_factor = 1,                         // From 1.
    .scalar_reading_factor = 4.62,               // From 4.9.
    .complex_wait = 0.068,                       // From 0.069.
    .barrier_wait = 0.114,                       // From 0.11.
    .warp_tile_cycles = 159,                     // From 150.
    .spilling_loss = 0.154,                      // From 0.15.
    .step_latency = 9.37,                        // From 9.4.
    .pass_latency = 19.2,                        // From 20.
    .carried_latency = 418,                      // From 400.
    .warpgroup_efficiency = 0.955,               // From 0.93.
    .integer_efficiency = 0.893,                 // From 0.96.
    .float8_efficiency = 0.756,                  // From 0.87.
    .tile_cycles = 525,                          // From 530.
    .late_seconds = 8.1e-07,                     // From 8.3e-07.
    .cluster_seconds = 8.38e-08,                 // From 8.2e-08.
    .turning_cycles = 233,                       // From 230.
    .together_loss = 0.805,                      // From 0.79.
    .lookahead_l2 = 0.554,                       // From 0.56.
    .merged_share = 0.265,                       // From 0.27.
    .lone_consumer_cycles = 9.21,                // From 9.4.
    .cluster_run_cycles = 308,                   // From 300.
    .short_ring_loss = 0.105,                    // From 0.1.
    .lockstep_loss = 0.129,                      // From 0.13.
    .split_sector_intake = 1.89,                 // From 1.9.
    .split_sector_l2 = 1.83,                     // From 1.8.
    .short_row_factor = 2.36,                    // From 2.4.
    .reader_cycles = 7.39,                       // From 7.3.
    .copied_intake = 1.9,                        // From 1.9.
    .copied_stage_cycles = 25.6,                 // From 26.
    .run_latency = 410,                          // From 410.
    .run_thread_cycles = 46.6,                   // From 33.
    .run_lone_factor = 5.78,                     // From 6.2.
    .direct_byte_factor = 1.3,                   // From 1.6.
    .dot_byte_factor = 1.5,                      // From 1.3.
    .direct_product_cycles = 4.63,               // From 4.9.
    .direct_load_cycles = 0.496,                 // From 0.53.
    .outer_row_cycles = 2.56,                    // From 2.5.
    .outer_product_factor = 3.56,                // From 3.5.
    .outer_byte_factor = 1.31,                   // From 1.4.
    .outer_line_cycles = 0.325,                  // From 0.32.
    .finish_round_cycles = 92.7,                 // From 110.
    .finish_lane_cycles = 22.3,                  // From 22.
    .pack_factor = 1.28,                         // From 1.3.
    .transposing_factor = 2.21,                  // From 2.2.
    .split_factor = 2.05,                        // From 2.2.
    .plane_factor = 0.478,                       // From 0.45.
    .slim_load_cycles = 4.6,                     // From 4.4.
    .slim_warp_cycles = 39.3,                    // From 39.
    .slim_round_cycles = 367,                    // From 360.
    .slim_lone_factor = 6.62,                    // From 6.9.
    .slim_pass_cycles = 108,                     // From 100.
    .slim_join_cycles = 52.5,                    // From 52.
    .slim_cluster_cycles = 597,                  // From 620.
    .slim_crowding_loss = 0.395,                 // From 0.38.
    .slim_start_cycles = 1.77e+03,               // From 1800.
    .slim_byte_cycles = 0.0102,                  // From 0.0099.
    .slim_piece_cycles = 0.17,                   // From 0.17.
    .slim_byte_factor = 1.34,                    // From 1.2.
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
