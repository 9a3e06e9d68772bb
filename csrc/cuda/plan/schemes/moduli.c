#include "cuda/plan/schemes/moduli.h"

#include <pthread.h>

// Coprime, with products of 2^110.2 and 2^111.1: one fewer would lose to a native sum. The complex ones have
// only prime factors of the form 4n + 1, so that -1 is a square.
static const int real_values[REAL_MODULI] = {256, 255, 253, 251, 247, 241, 239,
                                             233, 229, 227, 223, 217, 211, 199};
static const int complex_values[COMPLEX_MODULI] = {241, 233, 229, 221, 205, 197, 193, 181,
                                                   173, 157, 149, 137, 113, 109, 101};
static Moduli real_moduli, complex_moduli;

typedef unsigned __int128 WideUnsigned;

static uint32_t limb_of(WideUnsigned number, int limb) {
  return (uint32_t)(number >> 16 * limb) & 0xFFFF;
}

// The x for which x * divisor is `number`, modulo `modulus`.
static int divide_modulo(int number, WideUnsigned divisor, int modulus) {
  const int small = (int)(divisor % modulus);
  int x = 0;
  while ((x * small - number) % modulus != 0) x++;
  return x;
}

// The square root of -1 that lies under half the modulus.
static int root_modulo(int modulus) {
  int root = 1;
  while ((root * root + 1) % modulus != 0) root++;
  return root;
}

// An odd number is its own inverse modulo 8, and each of Newton's steps doubles the bits that are right.
static uint32_t inverse_modulo_word(uint32_t odd) {
  uint32_t inverse = odd;
  for (int step = 0; step < 4; step++) inverse *= 2 - odd * inverse;
  return inverse;
}

static void set_weight(Remainders *remainders, int part, int plane, WideUnsigned weight) {
  for (int limb = 0; limb < LIMBS; limb++)
    remainders->weights[part][limb][plane / 2] |= limb_of(weight, limb) << plane % 2 * 16;
}

static void derive(Moduli *moduli, const int *values, int count, bool is_complex) {
  Remainders *remainders = &moduli->remainders;
  WideUnsigned product = 1;
  for (int i = 0; i < count; i++) product *= values[i];
  for (int limb = 0; limb < LIMBS; limb++) remainders->product[limb] = limb_of(product, limb);
  remainders->reciprocal = (float)(ldexp(1, 16 * (LIMBS - 2)) / (double)product);

  for (int i = 0; i < count; i++) {
    const int modulus = values[i], root = is_complex ? root_modulo(modulus) : 0;
    moduli->moduli[i] = (Modulus){1.0 / modulus, modulus, root, ((1 << 22) + modulus / 2) / modulus};
    // OPERATION_RESIDUE divides by -2^32, which the weights undo. For 256, it is made to keep the low byte.
    const int factor = modulus == 256 ? 1 : -(int)(((int64_t)1 << 32) % modulus);
    const uint32_t inverse = modulus == 256 ? 1 << 24 : inverse_modulo_word(modulus);
    const int planes = is_complex ? 2 : 1;
    const WideUnsigned others = product / modulus;
    // From u = x + jy and v = x - jy come x = (u + v) / 2 and y = (u - v) / 2j.
    for (int side = 0; side < planes; side++) {
      const int plane = planes * i + side;
      moduli->reducers[plane] = (ResidueDivisor){inverse, modulus};
      set_weight(remainders, 0, plane, others * divide_modulo(factor, others * planes, modulus));
      if (is_complex)
        set_weight(remainders, 1, plane,
                   others * divide_modulo(side ? -factor : factor, others * 2 * root, modulus));
    }
  }
}

static void derive_both(void) {
  derive(&real_moduli, real_values, REAL_MODULI, false);
  derive(&complex_moduli, complex_values, COMPLEX_MODULI, true);
}

const Moduli *moduli_for(ElementType sum_type) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, derive_both);
  return TYPE_IS_COMPLEX(sum_type) ? &complex_moduli : &real_moduli;
}
