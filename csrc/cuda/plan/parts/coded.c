// Weights of 4 or 8 bits beside 16-bit floats, decoded in registers. Tensor cores take only their a from
// there, so the product is turned until the weights are a, and a tile's columns are the other factor's lines.
//
// The coded source makes the weights, and the levels source, which has less to do for each, scales sums.
#include "cuda/plan/arithmetic.h"
#include "cuda/plan/forms.h"
#include "cuda/plan/parts/parts.h"
#include "cuda/plan/run_steps.h"
#include "kernels/quantized/coded_parameters.h"

enum {
  HALF = 1 << ARITHMETIC_HALF,
  LEAST_SPAN = 16,
  LEAST_LEVELS_SPAN = 32,
  MOST_LEVELS_COLUMNS = 64,  // Scaling more sums costs as much as scaling the weights.
  MOST_DEPTH_SHIFT = 30,
  DECODER_REGISTERS = 32,  // Of the Hopper kernel's.
};

// Each warp takes all the columns, so that no code is decoded twice.
#define SHAPE(count, width, depth, each_warp)                                         \
  .arithmetics = HALF, .rows = (count), .columns = (width), .warp_rows = (each_warp), \
  .warp_columns = (width), .depth_bytes = 2 * (depth), .layers = 1
#define ALONE .cluster = 1, .residents = 1
#define TWIN .cluster = 1, .residents = 2, .variant = "_twin"
static const Tile hopper_tiles[] = {
    {SHAPE(128, 16, 256, 16), ALONE},

    {SHAPE(64, 16, 256, 16), TWIN},
    {SHAPE(128, 32, 256, 16), ALONE},
    {SHAPE(128, 64, 256, 16), ALONE},
    {SHAPE(64, 32, 256, 16), TWIN},
    {SHAPE(64, 64, 128, 16), TWIN},
    {SHAPE(128, 128, 128, 16), ALONE},

    {SHAPE(128, 256, 64, 16), ALONE},
    {SHAPE(128, 256, 64, 16), .cluster = 2, .residents = 1, .variant = "_cluster"},
};
static const Tile portable_tiles[] = {
    {SHAPE(64, 16, 256, 16), ALONE},
    {SHAPE(64, 32, 128, 16), ALONE},
    {SHAPE(128, 64, 64, 32), ALONE},
};

static void generalize(Method *method) {
  static const Tile hopper = {SHAPE(128, 32, 128, 16), ALONE, .general = true},
                    portable = {SHAPE(64, 32, 64, 16), ALONE, .general = true};
  method->tile = method->family == &hopper_family ? &hopper : &portable;
}

static int tiles(const Tile **found, const Family *family) {
  *found = family == &hopper_family ? hopper_tiles : portable_tiles;
  return family == &hopper_family     ? COUNT_OF(hopper_tiles)
         : family == &portable_family ? COUNT_OF(portable_tiles)
                                      : 0;
}

static bool is_narrow(const MatrixView *factor) {
  return matrix_is_coded(factor) || TYPE_BYTES(factor->type) == 1;
}

static bool turns(const Problem *problem) {
  return is_narrow(&problem->b);
}

// The real stride of the codes, for one of a coded view's made-up ones.
static int64_t codes_stride(const Coding *coding, int64_t stride) {
  return coding_locate(coding, (const char *)(uintptr_t)(CODED_ORIGIN + stride)).values - coding->values.data;
}

// The bytes that hold weights of lines by depth.
static MatrixView codes_of(const MatrixView *weights, const Coding *coding) {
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

static bool serves(Method *fallback, const Hardware *hardware, const Problem *problem) {
  (void)fallback;
  if (is_narrow(&problem->a) == is_narrow(&problem->b) || problem->epilogue.reduction || problem->k == 0 ||
      problem->cut.axis == CUT_DEPTH || problem->cut.axis == (turns(problem) ? CUT_COLUMNS : CUT_ROWS) ||
      problem->k > TENSOR_MAP_LARGEST_SIZE || !arithmetic_serves(ARITHMETIC_HALF, hardware, problem))
    return false;
  const MatrixView weights = turns(problem) ? matrix_transpose(&problem->b) : problem->a;
  const Coding *coding = problem_coding(problem, &weights);
  if (coding ? !blocks_suit(&weights, coding) : weights.type == TYPE_BOOL) return false;
  const MatrixView codes = codes_of(&weights, coding);
  return view_has_vectors_of(&codes, codes.type) && codes.columns > 1;
}

static const Coding *weights_coding(const Problem *problem) {
  return problem_coding(problem, turns(problem) ? &problem->b : &problem->a);
}

// The longest stretches of the depth, up to `most`, that each lie within a block and are all whole.
static int span_of(const Problem *problem, int most) {
  const Coding *coding = weights_coding(problem);
  const int64_t depths = most | (coding ? problem->k | (int64_t)1 << block_shift(coding) : 0);
  return (int)(depths & -depths);
}

// Whether codes are integers that, less any zero, need no more than bfloat16's 8 bits.
static bool has_whole_levels(const Coding *coding) {
  const ElementType zeros = coding->zeros.data ? coding->zeros.type : TYPE_INT8;
  return (coding->format == FORMAT_INT4 && zeros <= TYPE_UINT8) ||
         (coding->format == FORMAT_INT8 && zeros == TYPE_INT8);
}

static bool levels_serve(Method *fallback, const Hardware *hardware, const Problem *problem) {
  return problem_is_coded(problem) && serves(fallback, hardware, problem) &&
         has_whole_levels(weights_coding(problem)) &&
         span_of(problem, LEAST_LEVELS_SPAN) == LEAST_LEVELS_SPAN;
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
static double decoding_cycles(const Multiply *multiply) {
  const Coding *coding = weights_coding(multiply->problem);
  const int decoding = decoding_of(multiply), span = span_of(multiply->problem, 128);
  if (decoding == DECODING_LEVELS) return 0.028 + (0.35 + 0.008 * multiply->tile->columns) / span;
  const bool is_short = decoding == DECODING_PAIRS && !(coding && coding->format == FORMAT_FLOAT4);
  return (is_short ? 0.04 : 0.056) + 0.35 / span;
}

// Of scales or zeros, as block_stream.h takes it.
static int alignment_of(const MatrixView *blocks, const Problem *problem, int span) {
  const int bytes = TYPE_BYTES(blocks->type);
  if (!blocks->data || blocks->column_stride != bytes || weights_coding(problem)->block_columns != span)
    return 0;
  int64_t offsets = 16 | (int64_t)(uintptr_t)blocks->data | blocks->row_stride | problem->k / span * bytes;
  for (int axis = 0; axis < BATCH_RANK; axis++) offsets |= blocks->batch_strides[axis];
  return (int)(offsets & -offsets);
}

static void attach(Step *step, void *parameters, const Hardware *hardware, const Multiply *multiply) {
  static_assert(sizeof(CodedSource) <= SOURCE_WORDS * sizeof(uint64_t), "they fit");
  (void)hardware;
  const Problem *problem = multiply->problem;
  const Coding *coding = weights_coding(problem);
  const ElementType type = multiply->a.type;
  const bool on_hopper = strcmp(step->name, hopper_family.name) == 0;
  const int decoding = decoding_of(multiply);
  // The spans of levels decide a sum's bits, so they fit every stage of the main loop.
  const int most = multiply->source != &levels_source ? 256 : on_hopper ? 128 : 64;
  if (coding) *(CodedSource *)parameters = (CodedSource){problem->a, *coding, block_shift(coding)};
  step_define(step, "FORMAT", coding ? coding->format : TYPE_IS_INTEGER(type) ? FORMAT_INT8 : FORMAT_FLOAT8);
  step_define(step, "DECODING",
              on_hopper && decoding == DECODING_PAIRS && coding && coding->format == FORMAT_FLOAT4 &&
                      coding->scales.type == TYPE_UINT8
                  ? DECODING_POWERS
                  : decoding);
  step_define(step, "CODE_TYPE", type);
  step_define(step, "SCALE_TYPE", coding ? coding->scales.type : FORM_ABSENT);
  step_define(step, "ZERO_TYPE", coding && coding->zeros.data ? coding->zeros.type : FORM_ABSENT);
  const int span = span_of(problem, most);
  step_define(step, "LONGEST_SPAN", span);
  // A general kernel serves every alignment.
  const bool known = coding && !step->general;
  step_define(step, "SCALE_ALIGNMENT", known ? alignment_of(&coding->scales, problem, span) : 0);
  step_define(step, "ZERO_ALIGNMENT", known ? alignment_of(&coding->zeros, problem, span) : 0);
}

static bool never(const Problem *problem) {
  (void)problem;
  return false;
}

static void attach_squares(Step *step, void *parameters, const Multiply *multiply) {
  (void)parameters;
  const MatrixView turned = matrix_transpose(&multiply->problem->out);
  step_define(step, "TURNED_OUT_FORM", view_form(&turned));
}

static const Sink squares_sink = {"kernels/sink/squares.h", 1, never, attach_squares};

static bool add_steps(Plan *plan, const Multiply *multiply, const Method *method, const Method *fallback) {
  (void)fallback;
  const Problem turned = source_tiled(method->source, multiply->problem);
  const Coding *coding = problem_coding(&turned, &turned.a);
  Multiply coded = multiply_of(method, &turned);
  coded.a = codes_of(&turned.a, coding), coded.a_bits = coding ? FORMAT_BITS(coding->format) : 8;
  coded.sink = &squares_sink;
  const Family *family = method->family;
  const bool of_levels = method->source == &levels_source;
  coded.source_cycles = decoding_cycles(&coded);
  // The widest tiles run at the power limit, where decoding leaves less for loads that are not shared.
  if (method->tile->cluster == 1 && method->tile->columns > 128) coded.source_cycles *= 1.25;
  coded.source_registers =
      (family == &hopper_family) * DECODER_REGISTERS +
      of_levels * (family == &hopper_family ? 2 : 1) * method->tile->warp_rows * method->tile->columns / 32;
  if (method->copies || method->repacks & 1 || (of_levels && method->tile->columns > MOST_LEVELS_COLUMNS) ||
      family->intake(&coded, &coded.a, coded.a.type) == NOT_TAKEN)
    return false;
  const Intake intake = view_is_row_major(&coded.b) || family != &hopper_family
                            ? family->intake(&coded, &coded.b, coded.b_type)
                            : NOT_TAKEN;
  if (method->repacks && intake != TAKEN_SLOWLY) return false;
  if (method->repacks || intake == NOT_TAKEN) {
    const MatrixView b = coded.b;
    const Batch own = view_own_batch(&b, &turned.batch);
    coded.b = plan_reserve_matrices(plan, b.type, b.rows, b.columns, &turned.batch, &b);
    add_pack_step(plan, &coded.b, &b, &own);
  }
  return family->add_step(plan, &coded);
}

#define CODED_SOURCE                                                                                      \
  .header = "kernels/source/coded.h", .warp_header = "kernels/multiply_add/warp_coded.h",                 \
  .warpgroup_header = "kernels/multiply_add/warpgroup_coded.h", .arithmetics = HALF, .reads_codes = true, \
  .tiles = tiles, .turns = turns, .add_steps = add_steps, .attach = attach
const Source coded_source = {CODED_SOURCE, .suffix = "_coded", .has_dense_bits = true, .serves = serves};
const Source levels_source = {CODED_SOURCE, .suffix = "_levels", .generalize = generalize,
                              .serves = levels_serve};
