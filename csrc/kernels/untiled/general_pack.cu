// The stand-in for every pack kernel: a thread copies one element, whose types it reads at run time.
#include "kernels/run.h"
#include "kernels/schedule/runs.h"
#include "kernels/step.h"

KERNEL(256, 1) cgemm_general_pack(PARAMETERS PackParameters parameters) {
  Work work;
  if (!step_begin(&parameters.condition) || !schedule_run(&work, &parameters.grid, 1, 0, 0)) return;
  const MatrixView to = matrix_select(&parameters.to, work.batch),
                   from = matrix_select(&parameters.from, work.batch);
  const int64_t row = work.row * run_lanes(&parameters.grid) + run_lane(&parameters.grid);
  if (row >= to.rows) return;
  Bits bits = bits_load(matrix_at(&from, row, work.column), from.type, from.flags);
  if (from.type != to.type || (from.flags ^ to.flags) & (ELEMENT_CONJUGATED | ELEMENT_NEGATED)) {
    const Scalar value = scalar_resolve(scalar_decode(bits, from.type), from.type, from.flags);
    bits =
        scalar_encode(scalar_resolve(scalar_convert(value, from.type, to.type), to.type, to.flags), to.type);
  }
  bits_store(matrix_at(&to, row, work.column), bits, to.type, to.flags);
}
