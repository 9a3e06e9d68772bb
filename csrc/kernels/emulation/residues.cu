// Scales a float64 or complex128 operand, rounds it to whole numbers, and cuts those into int8 residues.
//
// A complex modulus has a square root j of -1, so x + iy -> x + jy and x + iy -> x - jy both preserve sums
// and products. Their two planes stand for the complex one, in two real products where four would be usual.
//
// Macro: SUM_TYPE.
#include "kernels/emulation/cut.h"
#include "kernels/emulation/line_survey.h"

// A whole number under 2^54, and its low word.
typedef struct {
  double value;
  uint32_t low;
} Whole;

INLINE Whole whole_of(double scaled) {
  const Whole whole = {rint(scaled), (uint32_t)llrint(scaled)};
  return whole;
}

// Adding 1.5 * 2^52 rounds the quotient, and leaves it in the low word, which is all that so small a
// remainder needs. The reciprocal's error may take that past half the modulus, but for our moduli never out
// of [-128, 128); except that 256 may leave 128, whose byte is as good.
INLINE uint32_t residue_of(Whole whole, const Modulus *modulus) {
  const uint32_t quotient = (uint32_t)double_bits(fma(whole.value, modulus->reciprocal, 0x1.8p52));
  return whole.low + quotient * (uint32_t)-modulus->value;
}

// The same for a number under 2^14 in magnitude.
INLINE uint32_t residue_of_small(int number, const Modulus *modulus) {
  return (uint32_t)(number + ((number * modulus->near_reciprocal + (1 << 21)) >> 22) * -modulus->value);
}

KERNEL(256, 1) cgemm_residues(PARAMETERS ResiduesParameters parameters) {
  Cut cut;
  if (!cut_open(&cut, &parameters.cut)) return;
  const double scale = double_power_of_two(line_survey(&parameters.surveys, cut.batch, cut.line)->shift);
  Whole reals[RUN], imaginaries[RUN];
  UNROLL (i, RUN) {
    const Scalar value = run_value(cut.fetched, i, FROM_FORM, SUM_TYPE);
    reals[i] = whole_of(value.real64 * scale), imaginaries[i] = whole_of(value.imaginary64 * scale);
  }
  ROLLED
  for (int index = 0; index < (TYPE_IS_COMPLEX(SUM_TYPE) ? COMPLEX_MODULI : REAL_MODULI); index++) {
    const Modulus *modulus = &parameters.moduli[index];
    uint32_t first[RUN], second[RUN];
    UNROLL (i, RUN) {
      first[i] = residue_of(reals[i], modulus);
      if (!TYPE_IS_COMPLEX(SUM_TYPE)) continue;
      const int x = (int)first[i], jy = modulus->root * (int)residue_of(imaginaries[i], modulus);
      first[i] = residue_of_small(x + jy, modulus), second[i] = residue_of_small(x - jy, modulus);
    }
    cut_write(&cut, &parameters.cut, first, 0);
    if (TYPE_IS_COMPLEX(SUM_TYPE)) cut_write(&cut, &parameters.cut, second, 0);
  }
}
