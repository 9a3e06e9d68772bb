#include "cuda/plan/arithmetic.h"

const Arithmetic arithmetics[ARITHMETIC_COUNT] = {
    [ARITHMETIC_SCALAR] = {"scalar", "kernels/multiply_add/scalar.h", NULL, 1},
    [ARITHMETIC_DOUBLE] = {"double", "kernels/multiply_add/double.h", NULL, 1},
    [ARITHMETIC_HALF] = {"half", "kernels/multiply_add/warp.h", "kernels/multiply_add/warpgroup.h", 1},
    [ARITHMETIC_INTEGER] = {"integer", "kernels/multiply_add/warp.h", "kernels/multiply_add/warpgroup.h", 1},
    [ARITHMETIC_FLOAT8] = {"float8", NULL, "kernels/multiply_add/float8.h", 1},
    [ARITHMETIC_TF32] = {"tf32", "kernels/multiply_add/warp.h", "kernels/multiply_add/warpgroup.h", 1},
    [ARITHMETIC_SPLIT] = {"split", "kernels/multiply_add/warp_split.h",
                          "kernels/multiply_add/warpgroup_split.h", 2},
};

// float16 and bfloat16 each hold every 8-bit value.
static bool fits_half(ElementType type, ElementType half) {
  return type == half || TYPE_BYTES(type) == 1;
}

static ElementType half_type(const Problem *problem) {
  return problem->a.type == TYPE_BFLOAT16 || problem->b.type == TYPE_BFLOAT16 ? TYPE_BFLOAT16 : TYPE_FLOAT16;
}

static bool halves_serve(const Hardware *hardware, const Problem *problem) {
  const ElementType half = half_type(problem);
  return problem->sum_type == TYPE_FLOAT32 && fits_half(problem->a.type, half) &&
         fits_half(problem->b.type, half) && (half == TYPE_FLOAT16 || hardware->generation >= 80);
}

static bool is_float8(const Problem *problem, const MatrixView *factor) {
  const Coding *coding = problem_coding(problem, factor);
  return coding ? coding->format == FORMAT_FLOAT8 : TYPE_IS_FLOAT8(factor->type);
}

bool arithmetic_serves(int arithmetic, const Hardware *hardware, const Problem *problem) {
  const ElementType a = problem->a.type, b = problem->b.type, sum = problem->sum_type;
  const bool ampere = hardware->generation >= 80, halves = halves_serve(hardware, problem);
  const bool singles = ampere && !halves && TYPE_REAL_PART(sum) == TYPE_FLOAT32;
  switch (arithmetic) {
    case ARITHMETIC_DOUBLE:
      return (ampere && TYPE_IS_DOUBLE(sum)) || (singles && hardware->float64_slowdown <= 2);
    case ARITHMETIC_HALF: return halves;
    case ARITHMETIC_INTEGER: return TYPE_IS_INTEGER(sum) && TYPE_BYTES(a) == 1 && TYPE_BYTES(b) == 1;
    case ARITHMETIC_FLOAT8:
      return sum == TYPE_FLOAT32 && is_float8(problem, &problem->a) && is_float8(problem, &problem->b);
    case ARITHMETIC_TF32: return singles && sum == TYPE_FLOAT32 && problem->precision == PRECISION_TF32;
    case ARITHMETIC_SPLIT: return singles && problem->precision != PRECISION_NATIVE;
    default: return true;
  }
}

ElementType arithmetic_shared_type(int arithmetic, const Problem *problem, ElementType type) {
  switch (arithmetic) {
    case ARITHMETIC_SCALAR: return arithmetic_sum_type(arithmetic, problem);
    case ARITHMETIC_DOUBLE:
      return type >= TYPE_FLOAT32 ? type : TYPE_BYTES(type) <= 2 ? TYPE_FLOAT32 : TYPE_FLOAT64;
    case ARITHMETIC_HALF: return half_type(problem);
    case ARITHMETIC_FLOAT8: return TYPE_IS_FLOAT8(type) ? type : TYPE_FLOAT8_E4M3;  // A quantised factor's.
    case ARITHMETIC_TF32: return TYPE_FLOAT32;
    case ARITHMETIC_SPLIT: return TYPE_FLOAT16;
    default: return type;
  }
}

ElementType arithmetic_sum_type(int arithmetic, const Problem *problem) {
  const ElementType type = problem->sum_type;
  if (arithmetic == ARITHMETIC_DOUBLE) return TYPE_IS_COMPLEX(type) ? TYPE_COMPLEX128 : TYPE_FLOAT64;
  return arithmetic == ARITHMETIC_INTEGER || (TYPE_IS_INTEGER(type) && problem_sums_fit_32_bits(problem))
             ? TYPE_INT32
             : type;
}

int64_t arithmetic_deepest_part(int arithmetic, const Problem *problem) {
  if (arithmetic != ARITHMETIC_INTEGER || problem_sums_fit_32_bits(problem)) return INT64_MAX;
  return 32768;  // 255 * 255 times this is just under 2^31.
}
