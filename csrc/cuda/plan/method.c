#include "cuda/plan/method.h"

#include <inttypes.h>
#include <stdio.h>

#include "cuda/plan/arithmetic.h"
#include "cuda/plan/forms.h"
#include "cuda/plan/run_steps.h"
#include "cuda/plan/scheme.h"
#include "cuda/plan/split_method.h"

// Packs an operand that the family does not take, keeping its orientation if the family allows. Tells
// whether it was one that the family would have taken, slowly.
static bool pack_if_needed(Plan *plan, const Method *method, const Multiply *multiply, MatrixView *operand,
                           ElementType type) {
  if (method->family->takes(multiply, operand, type, method->repacks)) return false;
  const Batch *batch = &multiply->problem->batch, own = view_own_batch(operand, batch);
  const bool by_choice = method->family->takes(multiply, operand, type, false);
  const bool lines_first =
      !view_is_row_major(operand) && operand->rows >= 8 &&
      (multiply->arithmetic == ARITHMETIC_HALF || multiply->arithmetic == ARITHMETIC_DOUBLE);
  const MatrixView source = lines_first ? matrix_transpose(operand) : *operand;
  const MatrixView packed = plan_reserve_matrices(plan, type, source.rows, source.columns, batch, operand);
  add_pack_step(plan, &packed, &source, &own);
  *operand = lines_first ? matrix_transpose(&packed) : packed;
  return by_choice;
}

static bool add_packs_and_multiply(Plan *plan, const Method *method, Multiply *multiply, bool is_gram) {
  bool repacked = pack_if_needed(plan, method, multiply, &multiply->a, multiply->a_type);
  if (is_gram)
    multiply->b = multiply->a;
  else
    repacked |= pack_if_needed(plan, method, multiply, &multiply->b, multiply->b_type);
  return repacked == method->repacks && method->family->add_step(plan, multiply);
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
  return tile->cluster > 1 ? "_cluster" : tile->residents > 1 ? "_twin" : "";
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
  (void)snprintf(name, GPU_NAME_BYTES, "%s_%s_%dx%d%s%s%s%s", method->family->name,
                 arithmetic_name(method->arithmetic), tile->rows, tile->columns, tile_suffix(tile),
                 method->triangle ? "_triangle" : "", method->repacks ? "_packed" : "", parts);
}
