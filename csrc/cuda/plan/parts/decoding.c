#include "cuda/plan/parts/decoding.h"

#include "cuda/plan/forms.h"
#include "cuda/plan/parts/parts.h"
#include "kernels/quantized/coded_parameters.h"

enum { LEAST_SPAN = 16, LEAST_LEVELS_SPAN = 32, MOST_DEPTH_SHIFT = 30 };

// The real stride of the codes, for one of a coded view's made-up ones.
static int64_t codes_stride(const Coding *coding, int64_t stride) {
  return coding_locate(coding, (const char *)(uintptr_t)(CODED_ORIGIN + stride)).values - coding->values.data;
}

MatrixView decoding_codes(const MatrixView *weights, const Coding *coding) {
  if (!coding) return *weights;
  MatrixView codes = coding->values;
  codes.data = (char *)coding_locate(coding, weights->data).values;
  codes.rows = weights->rows, codes.columns = weights->columns * FORMAT_BITS(coding->format) / 8;
  codes.row_stride = codes_stride(coding, weights->row_stride);
  for (int axis = 0; axis < BATCH_RANK; axis++)
    codes.batch_strides[axis] = codes_stride(coding, weights->batch_strides[axis]);
  return codes;
}

static int block_shift(const Coding *coding) {
  return coding->block_columns >= coding->columns ? MOST_DEPTH_SHIFT : __builtin_ctzll(coding->block_columns);
}

static bool is_streamable(const MatrixView *blocks) {
  return !blocks->flags && TYPE_BYTES(blocks->type) <= 4 &&
         blocks->column_stride == (uint32_t)blocks->column_stride;
}

static bool blocks_suit(const MatrixView *weights, const Coding *coding) {
  const int64_t block = (int64_t)1 << block_shift(coding);
  return coded_view_runs_along(weights) && !coding->places &&
         coded_coordinate(coding, weights->data, 0) == 0 &&
         block >= MAXIMUM(coding->block_columns, LEAST_SPAN) && weights->columns % LEAST_SPAN == 0 &&
         is_streamable(&coding->scales) && is_streamable(&coding->zeros);
}

bool decoding_suits(const MatrixView *weights, const Coding *coding) {
  if (coding ? !blocks_suit(weights, coding) : weights->type == TYPE_BOOL) return false;
  const MatrixView codes = decoding_codes(weights, coding);
  return view_has_vectors_of(&codes, codes.type) && codes.columns > 1;
}

// The longest stretches of the depth, up to `most`, that each lie within a block and are all whole.
static int span_of(const Coding *coding, int64_t depth, int most) {
  const int64_t depths = most | (coding ? depth | (int64_t)1 << block_shift(coding) : 0);
  return (int)(depths & -depths);
}

// Whether codes are integers that, less any zero, need no more than bfloat16's 8 bits.
static bool has_whole_levels(const Coding *coding) {
  const ElementType zeros = coding->zeros.data ? coding->zeros.type : TYPE_INT8;
  return (coding->format == FORMAT_INT4 && zeros <= TYPE_UINT8) ||
         (coding->format == FORMAT_INT8 && zeros == TYPE_INT8);
}

bool decoding_has_levels(const Coding *coding, int64_t depth) {
  return has_whole_levels(coding) && span_of(coding, depth, LEAST_LEVELS_SPAN) == LEAST_LEVELS_SPAN;
}

static const Coding *weights_coding(const Problem *problem) {
  return problem_coding(problem, &problem->a);
}

static int decoding_of(const Multiply *multiply) {
  const Coding *coding = weights_coding(multiply->problem);
  if (multiply->source == &levels_source) return DECODING_LEVELS;
  if (!coding) return TYPE_IS_INTEGER(multiply->a.type) ? DECODING_PAIRS : DECODING_FLOATS;
  const ElementType scales = coding->scales.type, type = multiply->a_type;
  const bool holds_levels =
      has_whole_levels(coding) || (coding->format == FORMAT_FLOAT4 && type == TYPE_BFLOAT16);
  const bool holds_scales =
      scales == type || TYPE_IS_FLOAT8(scales) || (scales == TYPE_UINT8 && type == TYPE_BFLOAT16);
  return holds_levels && holds_scales ? DECODING_PAIRS : DECODING_FLOATS;
}

// As measured on an H100, with blocks of 128 and of 32.
double decoding_cycles(const Multiply *multiply) {
  const Coding *coding = weights_coding(multiply->problem);
  const int decoding = decoding_of(multiply), span = span_of(coding, multiply->problem->k, 128);
  if (decoding == DECODING_LEVELS) return 0.028 + (0.35 + 0.008 * multiply->tile->columns) / span;
  const bool is_short = decoding == DECODING_PAIRS && !(coding && coding->format == FORMAT_FLOAT4);
  return (is_short ? 0.04 : 0.056) + 0.35 / span;
}

// Of scales or zeros, as block_stream.h takes it.
static int alignment_of(const MatrixView *blocks, const Multiply *multiply, int span) {
  const int bytes = TYPE_BYTES(blocks->type);
  if (!blocks->data || blocks->column_stride != bytes ||
      weights_coding(multiply->problem)->block_columns != span)
    return 0;
  int64_t offsets =
      16 | (int64_t)(uintptr_t)blocks->data | blocks->row_stride | multiply->problem->k / span * bytes;
  for (int axis = 0; axis < BATCH_RANK; axis++) offsets |= blocks->batch_strides[axis];
  return (int)(offsets & -offsets);
}

// Only the Hopper kernel has room between its sections to mend large scales.
static bool folds_powers(const Multiply *multiply, bool on_hopper) {
  const Coding *coding = weights_coding(multiply->problem);
  return on_hopper && coding && coding->format == FORMAT_FLOAT4 && coding->scales.type == TYPE_UINT8 &&
         decoding_of(multiply) == DECODING_PAIRS;
}

void decoding_attach(Step *step, void *parameters, const Hardware *hardware, const Multiply *multiply) {
  static_assert(sizeof(CodedSource) <= SOURCE_WORDS * sizeof(uint64_t), "they fit");
  (void)hardware;
  const Problem *problem = multiply->problem;
  const Coding *coding = weights_coding(problem);
  const ElementType type = multiply->a.type;
  const bool on_hopper = strcmp(step->name, hopper_family.name) == 0;
  // The spans of levels decide a sum's bits, so they fit every stage of the main loop.
  const int most = multiply->source != &levels_source ? 256 : on_hopper ? 128 : 64;
  if (coding) *(CodedSource *)parameters = (CodedSource){problem->a, *coding, block_shift(coding)};
  step_define(step, "FORMAT", coding ? coding->format : TYPE_IS_INTEGER(type) ? FORMAT_INT8 : FORMAT_FLOAT8);
  step_define(step, "DECODING", folds_powers(multiply, on_hopper) ? DECODING_POWERS : decoding_of(multiply));
  step_define(step, "CODE_TYPE", type);
  step_define(step, "SCALE_TYPE", coding ? coding->scales.type : FORM_ABSENT);
  step_define(step, "ZERO_TYPE", coding && coding->zeros.data ? coding->zeros.type : FORM_ABSENT);
  const int span = span_of(coding, multiply_common_depth(multiply), most);
  step_define(step, "LONGEST_SPAN", span);
  // A general kernel serves every alignment.
  const bool known = coding && !step->general;
  step_define(step, "SCALE_ALIGNMENT", known ? alignment_of(&coding->scales, multiply, span) : 0);
  step_define(step, "ZERO_ALIGNMENT", known ? alignment_of(&coding->zeros, multiply, span) : 0);
}
