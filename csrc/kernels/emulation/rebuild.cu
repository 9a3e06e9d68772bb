// Rebuilds sums from their residues by the Chinese remainder theorem, undoes the scales and runs the
// epilogue.
//
// The sum is found exactly, in integers, and only then rounded.
//
// Macro: SUM_TYPE.
#include "kernels/emulation/line_survey.h"
#include "kernels/instructions/bytes.h"
#include "kernels/sink/epilogue.h"
#include "kernels/step.h"

enum { PAIRS = RESIDUE_PLANES(SUM_TYPE) / 2 };

// One part of a sum, from the upper or lower halves of `pairs`, each with the residues of two planes.
INLINE double rebuild(const Remainders *remainders, int part, const uint32_t *pairs, bool upper) {
  uint32_t limbs[LIMBS];  // Under 2^29, with their carries still in them.
  UNROLL (limb, LIMBS) {
    limbs[limb] = 0;
    UNROLL (pair, PAIRS)
      limbs[limb] = bytes_dot_pair(remainders->weights[part][limb][pair], pairs[pair], upper, limbs[limb]);
  }
  // The quotient is under 2^13, so it errs by under 2^-9: less than the scales keep it away from a half.
  const float top = fmaf((float)limbs[LIMBS - 1], 0x1p16f, (float)limbs[LIMBS - 2]);
  const uint32_t quotient = float_bits(fmaf(top, remainders->reciprocal, 0x1p23f)) - float_bits(0x1p23f);
  int64_t digits[LIMBS];
  UNROLL (limb, LIMBS) digits[limb] = (int32_t)(limbs[limb] - quotient * remainders->product[limb]);

  const int64_t low = digits[0] + digits[1] * 0x10000;
  const int64_t middle = digits[2] + digits[3] * 0x10000 + (low >> 32);
  const int64_t high = digits[4] + digits[5] * 0x10000 + digits[6] * 0x100000000 + (middle >> 32);
  // If the sum fits a float64, so does the inner term, and nothing is rounded.
  return fma(fma((double)high, 0x1p32, (double)(uint32_t)middle), 0x1p32, (double)(uint32_t)low);
}

INLINE void rebuild_run(const RebuildParameters *parameters, int64_t block) {
  Work work;
  if (!schedule_run_in(&work, &parameters->grid, block, REBUILD_RUN, 0, 0)) return;
  // Rows of sums and of shifts are padded to whole runs.
  const MatrixView planes = matrix_select(&parameters->sums, work.batch);
  const char *address = planes.data + work.row * planes.row_stride + work.column;
  uint32_t pairs[REBUILD_RUN / 2][PAIRS];
  UNROLL (pair, PAIRS) {
    uint32_t words[2];
    UNROLL (i, 2) vector_load(&words[i], address, 4), address += parameters->plane_stride;
    pairs[0][pair] = bytes_permute(words[0], words[1], 0x5140);
    pairs[1][pair] = bytes_permute(words[0], words[1], 0x7362);
  }
  const int row_shift = *line_shift(&parameters->a_shifts, work.batch, work.row);
  const int16_t *column_shifts = line_shift(&parameters->b_shifts, work.batch, work.column);

  EpilogueState epilogue;
  epilogue_open(&epilogue, &parameters->epilogue, &work, work.row, work.column);
  Scalar values[REBUILD_RUN];
  UNROLL (i, REBUILD_RUN) {
    const double scale = double_power_of_two(-row_shift - column_shifts[i]);
    double parts[2] = {0, 0};
    UNROLL (part, TYPE_IS_COMPLEX(SUM_TYPE) ? 2 : 1)
      parts[part] = rebuild(&parameters->remainders, part, pairs[i / 2], i % 2) * scale;
    values[i] = epilogue_apply(&epilogue, scalar_double(parts[0], parts[1]), SUM_TYPE, 0, i);
  }
  epilogue_store(&epilogue, values, REBUILD_RUN, 0, 0);
}

KERNEL(256, 1) cgemm_rebuild(PARAMETERS RebuildParameters parameters) {
  if (!step_begin(&parameters.condition)) return;
  FOR_RUN_BLOCKS(block, &parameters.grid) rebuild_run(&parameters, block);
}
