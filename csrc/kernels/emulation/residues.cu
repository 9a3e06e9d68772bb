// Scales a float64 or complex128 operand, rounds it to whole numbers, and cuts those into int8 residues.
//
// A complex modulus has a square root j of -1, so x + iy -> x + jy and x + iy -> x - jy both preserve sums
// and products. Their two planes stand for the complex one, in two real products where four would be usual.
//
// Macro: SUM_TYPE.
#include "kernels/emulation/cut.h"
#include "kernels/emulation/line_survey.h"

// A whole number under MOST_SCALED_VALUE, and its low word.
typedef struct {
  double value;
  uint32_t low;
} Whole;

INLINE Whole whole_of(double scaled) {
  const Whole whole = {rint(scaled), (uint32_t)llrint(scaled)};
  return whole;
}

// Adding 1.5 * 2^52 rounds the quotient, and leaves it in the low word, which is all that so small a
// remainder needs. The reciprocal's error may take that past half the modulus, but under 2^54 and for our
// moduli never out of [-128, 128); except that 256 may leave 128, whose byte is as good.
INLINE uint32_t residue_of(Whole whole, const Modulus *modulus) {
  const uint32_t quotient = (uint32_t)double_bits(fma(whole.value, modulus->reciprocal, 0x1.8p52));
  return whole.low + quotient * (uint32_t)-modulus->value;
}

// The same for a number under 2^14 in magnitude.
INLINE uint32_t residue_of_small(int number, const Modulus *modulus) {
  return (uint32_t)(number + ((number * modulus->near_reciprocal + (1 << 21)) >> 22) * -modulus->value);
}

// Larger numbers are rare, and need a second step.
INLINE void residues_of(uint32_t *residues, const Whole *wholes, const Modulus *modulus, bool has_large) {
  UNROLL (i, RUN) residues[i] = residue_of(wholes[i], modulus);
  if (!has_large) return;
  (void)disguised(0);  // Keeps this a branch.
  UNROLL (i, RUN) residues[i] = residue_of_small((int)residues[i], modulus);
}

KERNEL(256, TYPE_IS_COMPLEX(SUM_TYPE) ? 2 : 3) cgemm_residues(PARAMETERS ResiduesParameters parameters) {
  const SurveyedOperand *operand = &parameters.operand;
  Cut cut;
  if (!step_begin(&parameters.cut.condition) || !cut_open(&cut, &parameters.cut, block_index())) return;
  const double scale = double_power_of_two(*line_shift(&operand->shifts, cut.batch, cut.line));
  Scalar values[RUN];
  UNROLL (i, RUN) values[i] = run_value(cut.fetched, i, FROM_FORM, SUM_TYPE);
  if (forecast_of(&operand->balance).balanced)
    balance_values(values, &operand->balance, cut.first, parameters.cut.from.columns, RUN);
  Whole reals[RUN], imaginaries[RUN];
  bool has_large = false;
  UNROLL (i, RUN) {
    reals[i] = whole_of(values[i].real64 * scale), imaginaries[i] = whole_of(values[i].imaginary64 * scale);
    has_large |= magnitude_word(reals[i].value) >= magnitude_word(0x1p54);
    if (TYPE_IS_COMPLEX(SUM_TYPE))
      has_large |= magnitude_word(imaginaries[i].value) >= magnitude_word(0x1p54);
  }
  ROLLED
  for (int index = 0; index < (TYPE_IS_COMPLEX(SUM_TYPE) ? COMPLEX_MODULI : REAL_MODULI); index++) {
    const Modulus *modulus = &parameters.moduli[index];
    uint32_t first[RUN], second[RUN];
    residues_of(first, reals, modulus, has_large);
    if (TYPE_IS_COMPLEX(SUM_TYPE)) {
      residues_of(second, imaginaries, modulus, has_large);
      UNROLL (i, RUN) {
        const int x = (int)first[i], jy = modulus->root * (int)second[i];
        first[i] = residue_of_small(x + jy, modulus), second[i] = residue_of_small(x - jy, modulus);
      }
    }
    cut_write(&cut, &parameters.cut, first, 0);
    if (TYPE_IS_COMPLEX(SUM_TYPE)) cut_write(&cut, &parameters.cut, second, 0);
  }
}
