#include "cuda/plan/cost/costs.h"

// tools/fit_costs.py writes each value. It starts from the guess in the comment, and from nothing else.
const Costs costs = {
    .launch_seconds = 9.45e-07,                  // From 9.1e-07.
    .cold_seconds = 4.93e-07,                    // From 5.4e-07.
    .overlap_loss = 0.318,                       // From 0.31.
    .code_seconds = 6.83e-10,                    // From 7.2e-10.
    .l2_power_share = 0.0211,                    // From 0.021.
    .tail_loss = 0.42,                           // From 0.44.
    .later_crowding_loss = 0.576,                // From 0.57.
    .l1_flight_share = 0.128,                    // From 0.11.
    .l1_wanted_bytes = 1.81e+04,                 // From 20000.
    .split_result_bytes = 74.3,                  // From 72.
    .carried_result_cycles = 0.0782,             // From 0.069.
    .scattered_result_cycles = 0.0595,           // From 0.061.
    .guard_result_cycles = 0.163,                // From 0.17.
    .portable = {.load_latency = 475,            // From 460.
                 .bytes_per_cycle = 44.4,        // From 40.
                 .l2_bytes_per_cycle = 73.4,     // From 75.
                 .split_line_factor = 2.06,      // From 2.2.
                 .flight_latency = 345,          // From 320.
                 .result_byte_cycles = 0.00501,  // From 0.0047.
                 .lone_result_factor = 4.43,     // From 3.8.
                 .serial_share = 0.763,          // From 0.56.
                 .crowding_loss = 0.0792},       // From 0.08.
    .hopper = {.load_latency = 714,              // From 970.
               .bytes_per_cycle = 104,           // From 91.
               .l2_bytes_per_cycle = 65.7,       // From 80.
               .split_line_factor = 1.41,        // From 1.8.
               .flight_latency = 171,            // From 180.
               .result_byte_cycles = 0.0343,     // From 0.041.
               .lone_result_factor = 0.729,      // From 0.78.
               .serial_share = 0.232,            // From 0.25.
               .crowding_loss = 0.132},          // From 0.14.
    .warp_efficiency = 1.29,                     // From 1.3.
    .piece_bytes = 30.6,                         // From 31.
    .overhang_bytes = 18.8,                      // From 18.
    .filling_share = 0.515,                      // From 0.52.
    .element_load_cycles = 2.48,                 // From 2.2.
    .converted_load_cycles = 3.36,               // From 4.
    .widening_cycles = 0.0161,                   // From 0.017.
    .rounding_cycles = 0.0436,                   // From 0.04.
    .reading_factor = 1,                         // From 1.
    .scalar_reading_factor = 4.76,               // From 4.9.
    .complex_wait = 0.068,                       // From 0.069.
    .barrier_wait = 0.116,                       // From 0.11.
    .warp_tile_cycles = 161,                     // From 150.
    .spilling_loss = 0.156,                      // From 0.15.
    .step_latency = 9.4,                         // From 9.4.
    .pass_latency = 19.5,                        // From 20.
    .carried_latency = 417,                      // From 400.
    .warpgroup_efficiency = 0.919,               // From 0.93.
    .integer_efficiency = 0.945,                 // From 0.96.
    .float8_efficiency = 0.783,                  // From 0.87.
    .tile_cycles = 637,                          // From 900.
    .late_seconds = 9.93e-07,                    // From 1.3e-06.
    .cluster_seconds = 2.3e-07,                  // From 2.3e-07.
    .turning_cycles = 155,                       // From 150.
    .lookahead_l2 = 0.721,                       // From 0.8.
    .merged_share = 0.307,                       // From 0.3.
    .shared_intake = 0.454,                      // From 0.42.
    .lone_consumer_cycles = 6.72,                // From 7.2.
    .cluster_run_cycles = 297,                   // From 300.
    .short_ring_loss = 0.0426,                   // From 0.04.
    .lockstep_loss = 0.0852,                     // From 0.07.
    .split_sector_intake = 2.18,                 // From 2.2.
    .split_sector_l2 = 2,                        // From 2.3.
    .short_row_factor = 2.77,                    // From 3.4.
    .reader_cycles = 8.9,                        // From 9.4.
    .copied_intake = 1.73,                       // From 1.6.
    .copied_stage_cycles = 24.4,                 // From 25.
    .run_latency = 427,                          // From 410.
    .run_thread_cycles = 46.6,                   // From 33.
    .run_lone_factor = 5.97,                     // From 6.2.
    .direct_byte_factor = 1.37,                  // From 1.6.
    .dot_byte_factor = 1.5,                      // From 1.3.
    .direct_product_cycles = 4.64,               // From 4.9.
    .direct_load_cycles = 0.525,                 // From 0.53.
    .outer_row_cycles = 2.53,                    // From 2.5.
    .outer_product_factor = 3.42,                // From 3.5.
    .outer_byte_factor = 1.37,                   // From 1.4.
    .outer_line_cycles = 0.325,                  // From 0.32.
    .finish_round_cycles = 95.2,                 // From 110.
    .finish_lane_cycles = 22.6,                  // From 22.
    .pack_factor = 1.26,                         // From 1.3.
    .transposing_factor = 2.21,                  // From 2.2.
    .split_factor = 2.09,                        // From 2.2.
    .plane_factor = 0.467,                       // From 0.45.
    .slim_load_cycles = 4.67,                    // From 4.4.
    .slim_warp_cycles = 39.6,                    // From 39.
    .slim_round_cycles = 372,                    // From 360.
    .slim_lone_factor = 6.67,                    // From 6.9.
    .slim_pass_cycles = 107,                     // From 100.
    .slim_join_cycles = 54,                      // From 52.
    .slim_cluster_cycles = 595,                  // From 620.
    .slim_crowding_loss = 0.393,                 // From 0.38.
    .slim_start_cycles = 1.78e+03,               // From 1.8e+03.
    .slim_byte_cycles = 0.0101,                  // From 0.0099.
    .slim_piece_cycles = 0.17,                   // From 0.17.
    .slim_byte_factor = 1.39,                    // From 1.2.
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
