// The guard's second test, for operands whose spreads settle nothing: holds what rounding could do to each
// sum against the product of the magnitudes. One sum that fails refuses all. verdict.cu has the argument.
#include "kernels/emulation/line_survey.h"
#include "kernels/schedule/runs.h"
#include "kernels/step.h"

// A count that has wrapped is only smaller.
INLINE bool is_in_doubt(LineSurvey row, LineSurvey column, int count, float most_ratio) {
  const float eps_products = (float)count * float_power_of_two(row.unit + column.unit - 52);
  return (row.magnitudes > 0) & (column.magnitudes > 0) &
         ((row.magnitudes + column.magnitudes) / 2 > most_ratio * eps_products);
}

KERNEL(256, 1) cgemm_appeal(PARAMETERS AppealParameters parameters) {
  if (!step_begin(&parameters.condition)) return;
  bool fails = false;
  FOR_RUN_BLOCKS(block, &parameters.grid) {
    Work work;
    if (!schedule_run_in(&work, &parameters.grid, block, APPEAL_RUN, 0, 0)) continue;
    // Rows of sums and of surveys are padded to whole runs, the second with lines of zeros.
    const MatrixView sums = matrix_select(&parameters.sums, work.batch);
    uint32_t counts[APPEAL_ROWS][APPEAL_RUN];
    UNROLL (i, APPEAL_ROWS)
      vector_load(counts[i],
                  matrix_at(&sums, MINIMUM(work.row * APPEAL_ROWS + i, sums.rows - 1), work.column),
                  4 * APPEAL_RUN);
    const LineSurvey *rows = line_survey(&parameters.a_surveys, work.batch, work.row * APPEAL_ROWS),
                     *columns = line_survey(&parameters.b_surveys, work.batch, work.column);
    UNROLL (i, APPEAL_ROWS)
      UNROLL (j, APPEAL_RUN)
        fails |= is_in_doubt(rows[i], columns[j], (int)counts[i][j], parameters.most_ratio);
  }
  if (fails) *parameters.admitted = false;
}
