#include "cuda/plan/method.h"

#include <inttypes.h>
#include <stdio.h>

#include "cuda/plan/arithmetic.h"
#include "cuda/plan/forms.h"
#include "cuda/plan/run_steps.h"
#include "cuda/plan/scheme.h"
#include "cuda/plan/split_method.h"

// Packs an operand, keeping its orientation if the multiply-add allows and its rows are not too short.
static MatrixView add_pack(Plan *plan, const Multiply *multiply, const MatrixView *operand,
                           ElementType type) {
  const Batch *batch = &multiply->problem->batch, own = view_own_batch(operand, batch);
  const bool lines_first =
      !view_is_row_major(operand) && operand->rows >= MINIMUM(32, operand->columns) &&
      (multiply->arithmetic == ARITHMETIC_HALF || multiply->arithmetic == ARITHMETIC_DOUBLE);
  const MatrixView source = lines_first ? matrix_transpose(operand) : *operand;
  const MatrixView packed = plan_reserve_matrices(plan, type, source.rows, source.columns, batch, operand);
  add_pack_step(plan, &packed, &source, &own);
  return lines_first ? matrix_transpose(&packed) : packed;
}

// False if it is asked to repack an operand for which there is no such choice.
static bool prepare_operand(Plan *plan, const Method *method, const Multiply *multiply, MatrixView *operand,
                            ElementType type, bool repacks) {
  const Intake intake = method->family->intake ? method->family->intake(multiply, operand, type) : TAKEN;
  if (repacks && intake != TAKEN_SLOWLY) return false;
  if (repacks || intake == NOT_TAKEN) *operand = add_pack(plan, multiply, operand, type);
  return true;
}

static bool add_packs_and_multiply(Plan *plan, const Method *method, Multiply *multiply, bool is_gram) {
  if (!prepare_operand(plan, method, multiply, &multiply->a, multiply->a_type, method->repacks & 1))
    return false;
  if (is_gram) multiply->b = multiply->a;
  if (is_gram ? method->repacks & 2
              : !prepare_operand(plan, method, multiply, &multiply->b, multiply->b_type, method->repacks & 2))
    return false;
  return method->family->add_step(plan, multiply);
}

bool method_add_steps(Plan *plan, const Problem *problem, const Method *method) {
  if (method->scheme) return method->scheme->add_steps(plan, problem, method);
  if (!method->family) {
    add_finish_step(plan, problem, &problem->sums, problem->sums.data != NULL, 0);
    return true;
  }
  Multiply multiply = {.problem = problem,
                       .tile = method->tile,
                       .parts = DIVIDE_UP(problem->k, method->part_depth),
                       .part_depth = method->part_depth,
                       .copies = method->copies,
                       .triangle = method->triangle};
  arithmetic_choose(&multiply, method->arithmetic, problem);

  Problem partial;
  MatrixView slabs = {0};
  if (multiply.parts > 1) {
    const Batch count = {{batch_count(&problem->batch) * multiply.parts, 1, 1}};
    const ElementType type = multiply.sum_type == TYPE_INT32 ? TYPE_INT32 : problem->sum_type;
    slabs = plan_reserve_matrices(plan, type, problem->m, problem->n, &count, NULL);
    partial = *problem;
    problem_redirect_sums(&partial, &slabs);
    multiply.problem = &partial;
  }
  if (!(method->arithmetic == ARITHMETIC_SPLIT
            ? add_split_multiply(plan, method, &multiply)
            : add_packs_and_multiply(plan, method, &multiply, problem_is_gram(problem))))
    return false;
  if (multiply.parts == 1) return true;

  const int64_t part_stride = slabs.batch_strides[0];
  for (int64_t axis = 0, stride = part_stride * multiply.parts; axis < BATCH_RANK;
       stride *= problem->batch.sizes[axis++])
    slabs.batch_strides[axis] = problem->batch.sizes[axis] > 1 ? stride : 0;
  add_finish_step(plan, problem, &slabs, multiply.parts, part_stride);
  return true;
}

static const char *tile_suffix(const Tile *tile) {
  return tile->variant ? tile->variant : "";
}

void method_name(char name[GPU_NAME_BYTES], const Problem *problem, const Method *method) {
  if (!method->family) {
    (void)snprintf(name, GPU_NAME_BYTES, "finish");
    return;
  }
  if (method->scheme) {
    (void)snprintf(name, GPU_NAME_BYTES, "%s_%s_%dx%d%s", method->scheme->name, method->family->name,
                   method->tile->rows, method->tile->columns, tile_suffix(method->tile));
    return;
  }
  char parts[32] = "";
  if (method->part_depth < problem->k)
    (void)snprintf(parts, sizeof parts, "_parts%" PRId64, DIVIDE_UP(problem->k, method->part_depth));
  const Tile *tile = method->tile;
  (void)snprintf(name, GPU_NAME_BYTES, "%s_%s_%dx%d%s%s%s%s%s", method->family->name,
                 arithmetic_name(method->arithmetic), tile->rows, tile->columns, tile_suffix(tile),
                 method->triangle ? "_triangle" : "",
                 (const char *[]){"", "_packa", "_packb", "_packed"}[method->repacks],
                 (const char *[]){"", "_copya", "_copyb"}[method->copies], parts);
}
