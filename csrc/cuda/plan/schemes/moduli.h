// The moduli of the residue method, and every constant that follows from them.
#pragma once
#include "kernels/emulation/scheme_parameters.h"

typedef struct {
  Modulus moduli[COMPLEX_MODULI];
  ResidueDivisor reducers[MOST_PLANES];
  Remainders remainders;
} Moduli;

// For float64 or complex128.
const Moduli *moduli_for(ElementType sum_type);
