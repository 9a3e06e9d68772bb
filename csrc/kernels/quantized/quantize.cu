// The quantize kernel for any blocks: lanes share a unit, and read it a second time from the cache.
//
// Macros: FORMAT, X_FORM.
#include "core/quantize.h"
#include "kernels/quantized/coded_parameters.h"
#include "kernels/run.h"
#include "kernels/schedule/runs.h"

KERNEL(256, 1) cgemm_quantize(PARAMETERS QuantizeParameters parameters) {
  const RunGrid *grid = &parameters.grid;
  Work work;
  const bool present = schedule_run(&work, grid, 1, 0, 0);
  QuantizedUnit unit = unit_open(&parameters.coding, &parameters.x, work.batch, work.row, work.column,
                                 unit_blocks(&parameters.coding), run_lane(grid), run_lanes(grid));
  unit.x.type = FORM_TYPE(X_FORM), unit.x.flags = FORM_FLAGS(X_FORM);
  unit.x.column_stride = form_column_stride(&parameters.x, X_FORM);
  follow_previous_kernel();

  uint32_t largest[2];
  UNROLL (block, 2) {
    largest[block] = unit_largest(&unit, block);
    ROLLED
    for (int mask = 1; mask < unit.lanes; mask *= 2) {
      const uint32_t other = warp_exchange(largest[block], mask);
      largest[block] = MAXIMUM(largest[block], other);
    }
  }
  if (!present) return;
  const float scales[2] = {unit_scale(&unit, 0, largest[0], FORMAT),
                           unit_scale(&unit, 1, largest[1], FORMAT)};
  unit_encode(&unit, scales, FORMAT);
}
