// The stand-in for every expand kernel: a thread writes one element, whose coding it reads at run time.
#include "kernels/quantized/coded_parameters.h"
#include "kernels/run.h"
#include "kernels/schedule/runs.h"

KERNEL(256, 1) cgemm_general_expand(PARAMETERS ExpandParameters parameters) {
  Work work;
  follow_previous_kernel();
  if (!schedule_run(&work, &parameters.grid, 1, 0, 0)) return;
  const MatrixView to = matrix_select(&parameters.to, work.batch),
                   from = matrix_select(&parameters.from, work.batch);
  const CodedRow row = coding_locate(&parameters.coding, matrix_at(&from, work.row, work.column));
  const ElementType type = coding_working_type(&parameters.coding, to.type);
  scalar_store(matrix_at(&to, work.row, work.column), to.type, 0,
               coded_element(&parameters.coding, &row, row.column, type), type);
}
