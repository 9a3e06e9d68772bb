// The guard's second test, for operands whose spreads settle nothing: holds what rounding could do to each
// sum against the product of the magnitudes. One sum that fails refuses all. verdict.cu has the argument.
#include "kernels/emulation/line_survey.h"
#include "kernels/schedule/runs.h"
#include "kernels/step.h"

KERNEL(256, 1) cgemm_appeal(PARAMETERS AppealParameters parameters) {
  if (!step_begin(&parameters.condition)) return;
  bool fails = false;
  FOR_RUN_BLOCKS(block, &parameters.grid) {
    Work work;
    if (!schedule_run_in(&work, &parameters.grid, block, APPEAL_RUN, 0, 0)) continue;
    // Rows of sums and of surveys are padded to whole runs, the second with lines of zeros.
    const MatrixView sums = matrix_select(&parameters.sums, work.batch);
    uint32_t counts[APPEAL_RUN];
    vector_load(counts, sums.data + work.row * sums.row_stride + 4 * work.column, 4 * APPEAL_RUN);
    const LineSurvey row = *line_survey(&parameters.a_surveys, work.batch, work.row);
    UNROLL (i, APPEAL_RUN) {
      const LineSurvey column = *line_survey(&parameters.b_surveys, work.batch, work.column + i);
      // A sum that has wrapped is only smaller.
      const float eps_products = (float)(int)counts[i] * float_power_of_two(row.unit + column.unit - 52);
      fails |= row.magnitudes > 0 && column.magnitudes > 0 &&
               (row.magnitudes + column.magnitudes) / 2 > parameters.most_ratio * eps_products;
    }
  }
  if (fails) *parameters.admitted = false;
}
