// The bounds here follow the measurements in docs/performance.md.
#include "accelerate/cublas.h"

#include "cuda/plan/cost/costs.h"

enum { TUNED_GENERATION = 90 };

// The GPU is done with such a product before the host has made the next call. Then the cheaper call wins, and
// declining would make cuBLAS's dearer.
static const double BRIEF_SECONDS = 6e-6;

static bool is_brief(const Offer *offer, const Hardware *hardware, int arithmetic) {
  const double m = (double)offer->m, n = (double)offer->n, k = (double)offer->k;
  const double bytes = (double)offer->batch * (m * k + k * n + m * n) * TYPE_BYTES(offer->type);
  const double rate = peak_rate(hardware, arithmetic, offer->type, hardware->generation == TUNED_GENERATION);
  const double cycles = offer_multiply_adds(offer) / (rate * hardware->multiprocessors);
  return fmax(cycles_to_seconds(hardware, cycles), memory_seconds(hardware, bytes)) < BRIEF_SECONDS;
}

// cuBLAS has only old, slow kernels for rows that do not start on 16 bytes.
static bool is_ragged(const TensorView *view) {
  return MAXIMUM(view->strides[view->rank - 2], view->strides[view->rank - 1]) % 16 != 0;
}

static bool wins_when_tuned(const Offer *offer, const Product *product, const Hardware *hardware) {
  const Sides sides = offer_sides(offer);
  if (sides.greatest <= 32) return true;
  if (TYPE_IS_DOUBLE(offer->type)) return sides.least >= 4096 || is_brief(offer, hardware, ARITHMETIC_DOUBLE);
  if (TYPE_BYTES(offer->type) == 2)
    return is_brief(offer, hardware, ARITHMETIC_HALF) ||
           (MINIMUM(offer->m, offer->n) <= 16 && sides.middle >= 256) ||
           (sides.least >= 64 && (is_ragged(product->a) || is_ragged(product->b) || offer->n % 8 != 0));
  if (product->precision == PRECISION_TF32) return is_brief(offer, hardware, ARITHMETIC_TF32);
  return sides.least > 1 || sides.middle >= 64 || is_brief(offer, hardware, ARITHMETIC_SCALAR);
}

// Only large products of wide types, where the tensor cores outrun the type's own units many times over.
static bool wins_anywhere(const Offer *offer, const Product *product, const Hardware *hardware) {
  const ElementType real = TYPE_REAL_PART(offer->type);
  const int64_t least = offer_sides(offer).least;
  if (real == TYPE_FLOAT64)
    return least >= 2048 && peak_rate(hardware, ARITHMETIC_INTEGER, real, false) >=
                                100 * peak_rate(hardware, ARITHMETIC_DOUBLE, real, false);
  return real == TYPE_FLOAT32 && product->precision != PRECISION_TF32 && least >= 768 &&
         peak_rate(hardware, ARITHMETIC_HALF, real, false) >=
             8 * peak_rate(hardware, ARITHMETIC_SCALAR, real, false);
}

Verdict cublas_judge(const Offer *offer, const Product *product, const Hardware *hardware) {
  if (hardware->generation == TUNED_GENERATION)
    return wins_when_tuned(offer, product, hardware) ? TAKEN_ON_GPU : DECLINED_NO_FASTER;
  return wins_anywhere(offer, product, hardware) ? TAKEN_ON_GPU : DECLINED_UNTUNED;
}
