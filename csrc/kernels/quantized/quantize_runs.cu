// The quantize kernel for blocks that are made of whole runs. Up to 256 lanes share a block.
//
// Macros: FORMAT, X_FORM, VALUES_FORM; HELD, if each lane has at most one run, which then stays in its
// registers. Otherwise lanes read theirs a second time from the cache.
#include "core/quantize.h"
#include "kernels/quantized/coded_parameters.h"
#include "kernels/run.h"
#include "kernels/schedule/runs.h"

enum { IN_BYTE = 8 / FORMAT_BITS(FORMAT), CODE_WORDS = QUANTIZED_RUN / IN_BYTE / 4 };

INLINE void values_fetch(float *values, const QuantizedUnit *unit, int64_t row, int64_t column) {
  uint32_t words[RUN_WORDS(QUANTIZED_RUN, FORM_TYPE(X_FORM))];
  run_fetch_from(words, &unit->x, row, column, unit->columns[1], QUANTIZED_RUN, X_FORM);
  UNROLL (i, QUANTIZED_RUN) values[i] = run_value(words, i, X_FORM, TYPE_FLOAT32).real32;
}

// The whole block of threads asks.
INLINE uint32_t lanes_largest(uint32_t largest, int lanes) {
  ROLLED
  for (int mask = 1; mask < MINIMUM(lanes, 32); mask *= 2) {
    const uint32_t other = warp_exchange(largest, mask);
    largest = MAXIMUM(largest, other);
  }
  if (lanes <= 32) return largest;
  uint32_t *warps = (uint32_t *)shared_memory();
  if (thread_index() % 32 == 0) warps[thread_index() / 32] = largest;
  block_synchronize();
  ROLLED
  for (int i = 0; i < lanes / 32; i++) largest = MAXIMUM(largest, warps[(thread_index() & -lanes) / 32 + i]);
  return largest;
}

// The correctly rounded quotient, as a division finds it, but with one reciprocal for all. Nothing that
// matters may overflow or underflow.
INLINE float quotient(float value, float scale, float reciprocal) {
  const float estimate = value * reciprocal;
  if (FORMAT == FORMAT_FLOAT4) return estimate;  // Its scales are powers of two.
  return fmaf(-fmaf(estimate, scale, -value), reciprocal, estimate);
}

INLINE void values_encode(uint32_t *words, const float *values, float scale) {
  enum { IN_WORD = 4 * IN_BYTE };
  float levels[QUANTIZED_RUN];
  if (scale > 0x1p-60f && scale < 0x1p60f) {
    const float reciprocal = 1 / scale;
    UNROLL (i, QUANTIZED_RUN) levels[i] = quotient(values[i], scale, reciprocal);
  } else {
    UNROLL (i, QUANTIZED_RUN) levels[i] = level_of(values[i], scale, FORMAT);
  }
  UNROLL (i, CODE_WORDS) words[i] = 0;
  UNROLL (pair, QUANTIZED_RUN / 2) {
    const float first = levels[2 * pair], second = levels[2 * pair + 1];
    const uint32_t codes = FORMAT == FORMAT_FLOAT8
                               ? round_to_float8_pair(first, second)
                               : code_of(first, FORMAT) | code_of(second, FORMAT) << FORMAT_BITS(FORMAT);
    words[2 * pair / IN_WORD] |= codes << 2 * pair % IN_WORD * FORMAT_BITS(FORMAT);
  }
}

typedef struct {
  int64_t row, column;
} RunPlace;

// The lane's next run. After its last, the row is past the block.
INLINE RunPlace place_after(RunPlace place, RunPlace first, const QuantizedUnit *unit, int row_lane_shift) {
  place.column += QUANTIZED_RUN << row_lane_shift;
  if (place.column >= unit->columns[1])
    place.column = first.column, place.row += unit->lanes >> row_lane_shift;
  if (HELD) place.row = unit->row_end;
  return place;
}

KERNEL(256, 1) cgemm_quantize_runs(PARAMETERS QuantizeParameters parameters) {
  const RunGrid *grid = &parameters.grid;
  Work work;
  const bool present = schedule_run(&work, grid, 1, 0, 0);
  const QuantizedUnit unit = unit_open(&parameters.coding, &parameters.x, work.batch, work.row, work.column,
                                       1, run_lane(grid), run_lanes(grid));
  const int shift = parameters.row_lane_shift;
  RunPlace first = {unit.row + (unit.lane >> shift),
                    unit.columns[0] + (unit.lane & ((1 << shift) - 1)) * QUANTIZED_RUN};
  if (first.column >= unit.columns[1]) first.row = unit.row_end;
  follow_previous_kernel();

  float values[QUANTIZED_RUN];
  uint32_t largest = 0;
  ROLLED
  for (RunPlace at = first; at.row < unit.row_end; at = place_after(at, first, &unit, shift)) {
    values_fetch(values, &unit, at.row, at.column);
    UNROLL (i, QUANTIZED_RUN) largest = MAXIMUM(largest, float_bits(values[i]) & ~FLOAT_SIGN);
  }
  largest = lanes_largest(largest, unit.lanes);
  if (!present) return;

  const float scale = unit_scale(&unit, 0, largest, FORMAT);
  ROLLED
  for (RunPlace at = first; at.row < unit.row_end; at = place_after(at, first, &unit, shift)) {
    if (!HELD) values_fetch(values, &unit, at.row, at.column);
    uint32_t words[CODE_WORDS];
    values_encode(words, values, scale);
    const int64_t stride = form_column_stride(&unit.values, VALUES_FORM);
    run_store(unit.values.data + at.row * unit.values.row_stride + (uint64_t)at.column / IN_BYTE * stride,
              stride, words, 4 * CODE_WORDS, shortened(unit.columns[1] - at.column) / IN_BYTE, VALUES_FORM);
  }
}
