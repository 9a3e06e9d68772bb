// Two quantised float8 factors, whose codes go to the tensor cores as they are.
#include "cuda/plan/arithmetic.h"
#include "cuda/plan/forms.h"
#include "cuda/plan/parts/parts.h"
#include "kernels/quantized/scaled_parameters.h"

enum { STAGE_DEPTH = 128, SHARING_COLUMNS = 128, WHOLE_DEPTH_SHIFT = 30 };

// What one of a coded view's made-up strides stands for.
typedef struct {
  int64_t codes, scales;  // The real strides.
  int64_t block, first;   // The elements that share a scale, and those of them that come before the view.
} CodedAxis;

static CodedAxis coded_axis(const Coding *coding, const MatrixView *view, int64_t stride) {
  const MatrixView *codes = &coding->values, *scales = &coding->scales;
  const CodedAxis fields[] = {{codes->column_stride, scales->column_stride, coding->block_columns, 0},
                              {codes->row_stride, scales->row_stride, coding->block_rows, 0},
                              {codes->batch_strides[0], scales->batch_strides[0], 1, 0},
                              {codes->batch_strides[1], scales->batch_strides[1], 1, 0},
                              {codes->batch_strides[2], scales->batch_strides[2], 1, 0}};
  for (int i = 0; i < COUNT_OF(fields); i++) {
    CodedAxis axis = fields[i];
    axis.first = coded_coordinate(coding, view->data, i) % axis.block;
    if (stride == (int64_t)1 << coding->shifts[i]) return axis;
  }
  return (CodedAxis){.block = INT32_MAX};
}

// Takes an operand of lines by depth apart. False unless each stage lies within one block.
static bool operand_open(MatrixView *codes, BlockScales *scales, const Problem *problem,
                         const MatrixView *view) {
  const Coding *coding = problem_coding(problem, view);
  const CodedRow row = coding_locate(coding, view->data);
  const CodedAxis lines = coded_axis(coding, view, view->row_stride),
                  depth = coded_axis(coding, view, view->column_stride);
  const bool whole = depth.first + view->columns <= depth.block;
  *codes = (MatrixView){(char *)row.values + row.column * coding->values.column_stride,
                        view->rows,
                        view->columns,
                        lines.codes,
                        depth.codes,
                        .type = coding->values.type};
  *scales = (BlockScales){
      .view = {(char *)row.scales + row.column / coding->block_columns * coding->scales.column_stride,
               .row_stride = lines.scales, .column_stride = depth.scales, .type = coding->scales.type},
      .lines = divisor_of(lines.block),
      .first_line = lines.first,
      .last_line = lines.first + view->rows - 1,
      .depth_shift = whole ? WHOLE_DEPTH_SHIFT : __builtin_ctzll(depth.block)};
  for (int axis = 0; axis < BATCH_RANK; axis++) {
    const CodedAxis batch = coded_axis(coding, view, view->batch_strides[axis]);
    if (view->batch_strides[axis] && batch.block > 1) return false;
    codes->batch_strides[axis] = batch.codes, scales->view.batch_strides[axis] = batch.scales;
  }
  return !coding->places && !coding->scales.flags && TYPE_BYTES(coding->scales.type) <= 4 &&
         (whole ||
          (depth.first == 0 && depth.block >= STAGE_DEPTH && __builtin_popcountll(depth.block) == 1));
}

static bool operands_open(MatrixView codes[2], ScaledSource *scales, const Problem *problem) {
  const MatrixView b = matrix_transpose(&problem->b);
  return operand_open(&codes[0], &scales->a, problem, &problem->a) &&
         operand_open(&codes[1], &scales->b, problem, &b);
}

static bool serves(Method *fallback, const Hardware *hardware, const Problem *problem) {
  (void)fallback;
  MatrixView codes[2];
  ScaledSource scales;
  return matrix_is_coded(&problem->a) && matrix_is_coded(&problem->b) && problem->k > 0 &&
         problem->cut.axis != CUT_DEPTH && !problem->epilogue.reduction &&
         hopper_family.offers(hardware, problem) && arithmetic_serves(ARITHMETIC_FLOAT8, hardware, problem) &&
         operands_open(codes, &scales, problem);
}

// A scale for each column takes a second multiplication, and more room.
static int scale_columns(const BlockScales *b, const Tile *tile) {
  const bool shared =
      b->last_line < b->lines.divisor || (b->first_line | b->lines.divisor) % SHARING_COLUMNS == 0;
  return shared ? MINIMUM(SHARING_COLUMNS, tile->columns) : 1;
}

// Whether each line has its own float32 for each stage, in vectors that no part of the depth cuts.
static bool has_scale_runs(const BlockScales *scales, const Multiply *multiply) {
  return view_has_vectors_of(&scales->view, TYPE_FLOAT32) && scales->view.column_stride == sizeof(float) &&
         scales->lines.divisor == 1 && 1 << scales->depth_shift == STAGE_DEPTH &&
         multiply_common_depth(multiply) % ((int64_t)SCALE_RUN * STAGE_DEPTH) == 0;
}

static void attach(Step *step, void *parameters, const Hardware *hardware, const Multiply *multiply) {
  (void)hardware;
  const ScaledSource *scales = memcpy(parameters, multiply->source_parameters, sizeof *scales);
  step_define(step, "A_SCALE_TYPE", scales->a.view.type);
  step_define(step, "A_SCALE_RUNS", !step->general && has_scale_runs(&scales->a, multiply));
  step_define(step, "B_SCALE_TYPE", scales->b.view.type);
  step_define(step, "SCALE_COLUMNS", scale_columns(&scales->b, multiply->tile));
}

static bool add_steps(Plan *plan, const Multiply *multiply, const Method *method, const Method *fallback) {
  MatrixView codes[2];
  ScaledSource scales;
  if (!operands_open(codes, &scales, multiply->problem)) return false;
  Multiply scaled = *multiply;
  scaled.a = codes[0], scaled.b = codes[1], scaled.source_parameters = &scales;
  const int notes = multiply->tile->rows + multiply->tile->columns / scale_columns(&scales.b, multiply->tile);
  scaled.note_bytes = ROUND_UP(notes * (int)sizeof(float), 16);
  return dense_source.add_steps(plan, &scaled, method, fallback);
}

const Source scaled_source = {.header = "kernels/source/scaled.h",
                              .arithmetics = 1 << ARITHMETIC_FLOAT8,
                              .reads_codes = true,
                              .serves = serves,
                              .add_steps = add_steps,
                              .attach = attach};
