#include "cuda/plan/cost/costs.h"

// tools/fit_costs.py writes each value. It starts from the guess in the comment, and from nothing else.
const Costs costs = {
    .launch_seconds = 9.23e-07,                 // From 9.1e-07.
    .cold_seconds = 4.78e-07,                   // From 5.4e-07.
    .overlap_loss = 0.314,                      // From 0.31.
    .code_seconds = 6.88e-10,                   // From 7.2e-10.
    .l2_power_share = 0.021,                    // From 0.021.
    .tail_loss = 0.422,                         // From 0.44.
    .later_crowding_loss = 0.573,               // From 0.57.
    .l1_flight_share = 0.114,                   // From 0.11.
    .l1_wanted_bytes = 1.81e+04,                // From 20000.
    .split_result_bytes = 71.6,                 // From 72.
    .carried_result_cycles = 0.0732,            // From 0.069.
    .scattered_result_cycles = 0.059,           // From 0.061.
    .guard_result_cycles = 0.164,               // From 0.17.
    .portable = {.load_latency = 463,           // From 460.
                 .bytes_per_cycle = 44.4,       // From 40.
                 .l2_bytes_per_cycle = 74.1,    // From 75.
                 .split_line_factor = 2.03,     // From 2.2.
                 .flight_latency = 360,         // From 320.
                 .result_byte_cycles = 0.0051,  // From 0.0047.
                 .lone_result_factor = 4.35,    // From 3.8.
                 .serial_share = 0.8,           // From 0.56.
                 .crowding_loss = 0.0796},      // From 0.08.
    .hopper = {.load_latency = 732,             // From 970.
               .bytes_per_cycle = 103,          // From 91.
               .l2_bytes_per_cycle = 65.4,      // From 80.
               .split_line_factor = 1.48,       // From 1.8.
               .flight_latency = 179,           // From 180.
               .result_byte_cycles = 0.0361,    // From 0.041.
               .lone_result_factor = 0.709,     // From 0.78.
               .serial_share = 0.226,           // From 0.25.
               .crowding_loss = 0.137},         // From 0.14.
    .warp_efficiency = 1.29,                    // From 1.3.
    .piece_bytes = 29.6,                        // From 31.
    .overhang_bytes = 18.6,                     // From 18.
    .filling_share = 0.486,                     // From 0.52.
    .element_load_cycles = 2.44,                // From 2.2.
    .converted_load_cycles = 3.83,              // From 4.
    .widening_cycles = 0.0159,                  // From 0.017.
    .rounding_cycles = 0.0441,                  // From 0.04.
    .reading_factor = 0.953,                    // From 1.
    .scalar_reading_factor = 4.8,               // From 4.9.
    .complex_wait = 0.0685,                     // From 0.069.
    .barrier_wait = 0.115,                      // From 0.11.
    .warp_tile_cycles = 171,                    // From 150.
    .spilling_loss = 0.154,                     // From 0.15.
    .step_latency = 9.34,                       // From 9.4.
    .pass_latency = 19.2,                       // From 20.
    .carried_latency = 404,                     // From 400.
    .warpgroup_efficiency = 0.93,               // From 0.93.
    .integer_efficiency = 0.97,                 // From 0.96.
    .float8_efficiency = 0.782,                 // From 0.87.
    .tile_cycles = 766,                         // From 900.
    .late_seconds = 1.05e-06,                   // From 1.3e-06.
    .cluster_seconds = 2.76e-07,                // From 2.8e-07.
    .turning_cycles = 151,                      // From 150.
    .lookahead_l2 = 0.722,                      // From 0.8.
    .merged_share = 0.294,                      // From 0.3.
    .shared_intake = 0.425,                     // From 0.42.
    .lone_consumer_cycles = 6.59,               // From 7.2.
    .cluster_run_cycles = 297,                  // From 300.
    .split_sector_intake = 2.28,                // From 2.2.
    .split_sector_l2 = 2.07,                    // From 2.3.
    .short_row_factor = 3.22,                   // From 3.4.
    .reader_cycles = 9.31,                      // From 9.4.
    .copied_intake = 1.73,                      // From 1.6.
    .copied_stage_cycles = 24.3,                // From 25.
    .run_latency = 427,                         // From 410.
    .run_thread_cycles = 38.3,                  // From 33.
    .run_lone_factor = 5.33,                    // From 6.2.
    .direct_byte_factor = 1.36,                 // From 1.6.
    .dot_byte_factor = 1.44,                    // From 1.3.
    .direct_product_cycles = 4.78,              // From 4.9.
    .direct_load_cycles = 0.503,                // From 0.53.
    .outer_row_cycles = 3.3,                    // From 4.2.
    .outer_product_factor = 5.57,               // From 6.3.
    .outer_byte_factor = 1.14,                  // From 1.1.
    .finish_round_cycles = 95.7,                // From 110.
    .finish_lane_cycles = 22,                   // From 22.
    .pack_factor = 1.33,                        // From 1.3.
    .transposing_factor = 2.21,                 // From 2.2.
    .split_factor = 2.1,                        // From 2.2.
    .plane_factor = 0.465,                      // From 0.45.
    .slim_load_cycles = 4.28,                   // From 4.4.
    .slim_warp_cycles = 38.9,                   // From 39.
    .slim_round_cycles = 356,                   // From 360.
    .slim_lone_factor = 6.84,                   // From 6.9.
    .slim_pass_cycles = 102,                    // From 100.
    .slim_join_cycles = 51.6,                   // From 52.
    .slim_cluster_cycles = 607,                 // From 620.
    .slim_crowding_loss = 0.37,                 // From 0.38.
    .slim_byte_cycles = 0.00986,                // From 0.0099.
    .slim_piece_cycles = 0.17,                  // From 0.17.
    .slim_byte_factor = 1.27,                   // From 1.2.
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
