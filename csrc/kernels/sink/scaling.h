// alpha * sum + beta * c, with the same roundings in every kernel.
#pragma once
#include "core/coefficient.h"

typedef struct {
  ElementType type;
  bool scaled, has_c, c_scaled;  // Whether alpha, c and beta are there at all.
  bool alpha_on_gpu, beta_on_gpu;
} Scaling;

// The host drops a term whose coefficient it knows to be 0, so only one on the GPU is tested for that.
INLINE Scalar scaling_term(Scalar coefficient, bool on_gpu, Scalar term, ElementType type) {
  return on_gpu ? scale_term(coefficient, term, type) : scale_parts(coefficient, term, type);
}

// sum + coefficient * term, in one instruction where it can be.
INLINE Scalar scaling_add(Scalar sum, Scalar coefficient, bool on_gpu, Scalar term, ElementType type) {
  return on_gpu || TYPE_IS_COMPLEX(type)
             ? scalar_add(sum, scaling_term(coefficient, on_gpu, term, type), type)
             : scalar_multiply_add(sum, coefficient, term, type);
}

// alpha's product is the one to fuse, since the rows that a bias is broadcast along can share beta's.
INLINE Scalar linear_scaling(Scaling how, Scalar alpha, Scalar sum, Scalar beta, Scalar c) {
  if (!how.has_c) return how.scaled ? scaling_term(alpha, how.alpha_on_gpu, sum, how.type) : sum;
  if (!how.scaled) return scaling_add(sum, beta, how.beta_on_gpu, c, how.type);
  if (how.c_scaled) c = scaling_term(beta, how.beta_on_gpu, c, how.type);
  return scaling_add(c, alpha, how.alpha_on_gpu, sum, how.type);
}
