// Weights of 4 or 8 bits beside 16-bit floats, decoded in registers. Tensor cores take only their a from
// there, so the product is turned until the weights are a, and a tile's columns are the other factor's lines.
//
// The coded source makes the weights, and the levels source, which has less to do for each, scales sums.
#include "cuda/plan/arithmetic.h"
#include "cuda/plan/forms.h"
#include "cuda/plan/parts/decoding.h"
#include "cuda/plan/parts/parts.h"
#include "cuda/plan/run_steps.h"

enum {
  HALF = 1 << ARITHMETIC_HALF,
  MOST_SPAN_SUMS = 32,  // Of a thread. More find no registers, and cost as much to scale as the weights.
  DECODER_REGISTERS = 32,
};

// Each warp takes all the columns, so that no code is decoded twice. With 8-bit codes the deepest and the
// widest tiles have half their depth.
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
    {SHAPE(128, 256, 128, 16), ALONE},
    {SHAPE(128, 256, 128, 16), .cluster = 2, .residents = 1, .variant = "_cluster"},
};
static const Tile portable_tiles[] = {
    {SHAPE(64, 16, 256, 16), ALONE},
    {SHAPE(64, 32, 128, 16), ALONE},
    {SHAPE(64, 64, 64, 16), ALONE},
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

static MatrixView weights_of(const Problem *problem) {
  return turns(problem) ? matrix_transpose(&problem->b) : problem->a;
}

static bool serves(Method *fallback, const Hardware *hardware, const Problem *problem) {
  (void)fallback;
  if (is_narrow(&problem->a) == is_narrow(&problem->b) || problem->epilogue.reduction || problem->k == 0 ||
      problem->cut.axis == CUT_DEPTH || problem->cut.axis == (turns(problem) ? CUT_COLUMNS : CUT_ROWS) ||
      problem->k > TENSOR_MAP_LARGEST_SIZE || !arithmetic_serves(ARITHMETIC_HALF, hardware, problem))
    return false;
  const MatrixView weights = weights_of(problem);
  return decoding_suits(&weights, problem_coding(problem, &weights));
}

static bool levels_serve(Method *fallback, const Hardware *hardware, const Problem *problem) {
  const MatrixView weights = weights_of(problem);
  return matrix_is_coded(&weights) && serves(fallback, hardware, problem) &&
         decoding_has_levels(problem_coding(problem, &weights), problem->k);
}

static bool never(const Problem *problem) {
  (void)problem;
  return false;
}

static void attach_squares(Step *step, void *parameters, const Multiply *multiply) {
  (void)parameters;
  const MatrixView turned = matrix_transpose(&multiply->problem->out);
  step_define(step, "TURNED_OUT_FORM", view_form(&turned));
  step_define(step, "EVEN_ROWS",
              !step->general && view_form(&turned) & FORM_VECTORS && turned.columns % 2 == 0);
}

static const Sink squares_sink = {"kernels/sink/squares.h", 1, never, attach_squares};

// On the decoder's cycles. Twins decode in shorter sections, and one wave of them is spread unevenly. Waves
// of the widest tiles run at the power limit, where decoding leaves less for loads that no cluster shares. A
// single wave loses more by keeping a cluster in step.
static double tile_factor(const Hardware *hardware, const Multiply *multiply) {
  const Tile *tile = multiply->tile;
  const bool has_waves = multiply_units(multiply) > (int64_t)tile_clusters(hardware, tile) * tile->residents;
  if (tile->residents > 1) return has_waves ? 1.08 : 1.25;
  return tile->columns > 128 && has_waves != (tile->cluster > 1) ? 1.3 : 1;
}

static bool add_steps(Plan *plan, const Multiply *multiply, const Method *method, const Method *fallback) {
  (void)fallback;
  const Problem turned = source_tiled(method->source, multiply->problem);
  const Coding *coding = problem_coding(&turned, &turned.a);
  Multiply coded = multiply_of(method, &turned);
  coded.a = decoding_codes(&turned.a, coding), coded.a_bits = coding ? FORMAT_BITS(coding->format) : 8;
  coded.sink = &squares_sink;
  const Family *family = method->family;
  const bool of_levels = method->source == &levels_source;
  coded.source_cycles = decoding_cycles(&coded) * tile_factor(plan->hardware, &coded);
  const int span_sums = of_levels * method->tile->warp_rows * method->tile->columns / 32;
  coded.source_registers = DECODER_REGISTERS + (family == &hopper_family ? 2 : 1) * span_sums;
  if (method->copies || method->repacks & 1 || span_sums > MOST_SPAN_SUMS ||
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
  .tiles = tiles, .turns = turns, .add_steps = add_steps, .attach = decoding_attach
const Source coded_source = {CODED_SOURCE, .suffix = "_coded", .has_dense_bits = true, .serves = serves};
const Source levels_source = {CODED_SOURCE, .suffix = "_levels", .generalize = generalize,
                              .serves = levels_serve};
