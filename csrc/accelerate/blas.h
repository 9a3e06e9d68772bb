// BLAS's gemm and syrk, whichever interface they were called through.
#pragma once
#include "accelerate/host.h"

// The arguments of either. For syrk, `b` is `a` in the other form.
typedef struct {
  Offer offer;
  bool by_rows;         // C's order, in which `beta` must be 0 and `triangle` too.
  char a_form, b_form;  // 'N', 'T' or 'C'.
  char triangle;        // syrk's: 'U' or 'L', or 0 if the caller lets both be written.
  const void *alpha, *a, *b, *beta;
  void *c;
  int64_t a_stride, b_stride, c_stride;  // Between columns, or rows, in elements.
} BlasCall;

// Whether the call is too small to be worth describing. If so, it has been counted.
INLINE bool blas_passes_over(const Offer *offer) {
  enum { FEWEST_MULTIPLY_ADDS = 1 << 24 };  // BLAS has finished with fewer before a GPU has the data.
  if (offer_multiply_adds(offer) >= (settings.is_forced ? 1 : FEWEST_MULTIPLY_ADDS)) return false;
  ledger_add_small(offer);
  return true;
}

// False leaves the call to the library, with everything that it reads intact.
bool blas_offer(const BlasCall *call);
