// Cuts a float64 or complex128 operand's magnitudes down to 7 bits, in its lines' own units. Each is rounded
// down, so that the product of two such operands bounds |a| @ |b| from below.
//
// Macro: SUM_TYPE.
#include "kernels/emulation/cut.h"
#include "kernels/emulation/line_survey.h"

KERNEL(256, 1) cgemm_magnitudes(PARAMETERS MagnitudesParameters parameters) {
  if (!step_begin(&parameters.cut.condition)) return;
  FOR_RUN_BLOCKS(block, &parameters.cut.grid) {
    Cut cut;
    if (!cut_open(&cut, &parameters.cut, block)) continue;
    Scalar values[RUN];
    UNROLL (i, RUN) values[i] = run_value(cut.fetched, i, FROM_FORM, SUM_TYPE);
    if (forecast_of(&parameters.operand.balance).balanced)
      balance_values(values, &parameters.operand.balance, cut.first, parameters.cut.from.columns, RUN);
    const double scale =
        double_power_of_two(*line_shift(&parameters.operand.shifts, cut.batch, cut.line) -
                            line_survey(&parameters.operand.surveys, cut.batch, cut.line)->unit);
    uint32_t counts[RUN];
    UNROLL (i, RUN) {
      const double magnitude = TYPE_IS_COMPLEX(SUM_TYPE)
                                   ? fmax(fabs(values[i].real64), fabs(values[i].imaginary64))
                                   : fabs(values[i].real64);
      counts[i] = lesser((uint32_t)(magnitude * scale), 127);
    }
    cut_write(&cut, &parameters.cut, counts, 0);
  }
}
