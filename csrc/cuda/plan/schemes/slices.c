// Integers of 16 to 64 bits as sums of shifted 8-bit products, exact modulo 2^64.
//
// Slice i of a times slice j of b is shifted by i + j bytes. A line holds its slices one after another, a's
// rising and b's falling, so that all the pairs with one shift make a single deeper product. Slices are
// unsigned, but for the one that holds a sign: its pairs are products of their own.
#include "cuda/plan/run_steps.h"
#include "cuda/plan/schemes/scheme.h"

enum {
  // Pairs that are shifted by this many bytes or more may wrap their 32-bit sums. With a smaller shift, a
  // product has at most as many pairs.
  SUM_BYTES = 4,
  MOST_PRODUCTS = 16,
};

typedef struct {
  int count;  // Only those that reach the result.
  bool ends_signed;
} Slices;

// Pairs from a's slice `first` on.
typedef struct {
  int shift, first, pairs;
  ElementType a_type, b_type;
} Diagonal;

typedef struct {
  Slices a_slices, b_slices;
  Diagonal diagonals[MOST_PRODUCTS];
  int diagonal_count;
  int64_t depth;  // Of a slice, padded.
  MatrixView a, b;
  MatrixView sums;  // The products', one below the other.
} SlicePlanes;

static bool serves(const Problem *problem) {
  return TYPE_IS_INTEGER(problem->sum_type) &&
         (TYPE_BYTES(problem->a.type) > 1 || TYPE_BYTES(problem->b.type) > 1);
}

// A sign matters only if the result has bits above it.
static Slices slices_of(ElementType type, int wanted_bytes) {
  return (Slices){MINIMUM(TYPE_BYTES(type), wanted_bytes),
                  !TYPE_IS_UNSIGNED(type) && TYPE_BYTES(type) < wanted_bytes};
}

static ElementType slice_type(Slices slices, int index) {
  return slices.ends_signed && index == slices.count - 1 ? TYPE_INT8 : TYPE_UINT8;
}

static void list_diagonals(SlicePlanes *layout, int wanted_bytes) {
  const Slices a = layout->a_slices, b = layout->b_slices;
  Diagonal *last = NULL;
  for (int shift = 0; shift < wanted_bytes; shift++)
    for (int i = MAXIMUM(0, shift - b.count + 1); i <= MINIMUM(shift, a.count - 1); i++) {
      const Diagonal pair = {shift, i, 1, slice_type(a, i), slice_type(b, shift - i)};
      if (last && last->shift == shift && last->a_type == pair.a_type && last->b_type == pair.b_type) {
        last->pairs++;
      } else {
        last = &layout->diagonals[layout->diagonal_count++];
        *last = pair;
      }
    }
}

static SlicePlanes reserve(Plan *plan, const Problem *panel) {
  const int wanted = problem_wanted_sum_bytes(panel);
  const ElementType sum_type = wanted == 8 ? TYPE_INT64 : wanted == 4 ? TYPE_INT32 : TYPE_INT16;
  const MatrixView b = matrix_transpose(&panel->b);
  SlicePlanes layout = {.a_slices = slices_of(panel->a.type, wanted),
                        .b_slices = slices_of(b.type, wanted),
                        .depth = ROUND_UP(panel->k, panel->k >= 512 ? 128 : 16)};
  list_diagonals(&layout, wanted);
  const Batch *batch = &panel->batch;
  layout.a = plan_reserve_matrices(plan, TYPE_UINT8, panel->m, layout.a_slices.count * layout.depth, batch,
                                   &panel->a);
  layout.b =
      plan_reserve_matrices(plan, TYPE_UINT8, panel->n, layout.b_slices.count * layout.depth, batch, &b);
  layout.sums =
      plan_reserve_matrices(plan, sum_type, layout.diagonal_count * panel->m, panel->n, batch, NULL);
  return layout;
}

// Its sums go to the `index`th m rows.
static Problem diagonal_product(const SlicePlanes *layout, const Problem *panel, const Diagonal *diagonal,
                                int index) {
  const int64_t depth = layout->depth,
                b_first = layout->b_slices.count - 1 - diagonal->shift + diagonal->first;
  MatrixView a = matrix_subview(&layout->a, 0, diagonal->first * depth, panel->m, diagonal->pairs * depth),
             b = matrix_subview(&layout->b, 0, b_first * depth, panel->n, diagonal->pairs * depth);
  a.type = diagonal->a_type, b.type = diagonal->b_type;
  const MatrixView sums = matrix_subview(&layout->sums, index * panel->m, 0, panel->m, panel->n);
  Problem product = product_of_planes(&a, &b, &sums, &panel->batch);
  product.epilogue.alpha.value = scalar_integer((int64_t)1 << 8 * diagonal->shift);
  return product;
}

// The deepest whose sums may not wrap, with the largest values.
static Problem typical_product(Plan *plan, const Problem *problem, const Candidate *candidate) {
  const Problem panel = panel_first(problem, candidate).problem;
  const SlicePlanes layout = reserve(plan, &panel);
  const int pairs = MINIMUM(MINIMUM(layout.a_slices.count, layout.b_slices.count), SUM_BYTES);
  return diagonal_product(&layout, &panel, &(Diagonal){pairs - 1, 0, pairs, TYPE_UINT8, TYPE_UINT8}, 0);
}

static void add_slices_step(Plan *plan, const SlicePlanes *layout, const MatrixView *from, const Batch *batch,
                            bool is_b) {
  const int count = is_b ? layout->b_slices.count : layout->a_slices.count;
  const int64_t depth = layout->depth;
  const MatrixView to =
      matrix_subview(is_b ? &layout->b : &layout->a, 0, is_b ? (count - 1) * depth : 0, from->rows, depth);
  Step *step = add_cut_step(plan, "slices", &to, from, batch, count, is_b ? -depth : depth, count + 2);
  if (step) step_define(step, "SLICES", count);
}

static bool add_panel(Plan *plan, const SlicePlanes *layout, const Panel *panel, const Candidate *candidate) {
  const Problem *problem = &panel->problem;
  const MatrixView b = matrix_transpose(&problem->b);
  if (panel->new_b) add_slices_step(plan, layout, &b, &problem->batch, true);
  if (panel->new_a) add_slices_step(plan, layout, &problem->a, &problem->batch, false);
  const int64_t used = plan->workspace_used;
  for (int i = 0; i < layout->diagonal_count; i++) {
    const Problem product = diagonal_product(layout, problem, &layout->diagonals[i], i);
    Method inner = candidate->method;
    inner.part_depth *= DIVIDE_UP(layout->diagonals[i].pairs, SUM_BYTES);
    if (!method_add_steps(plan, &product, &inner, NULL)) return false;
    plan->workspace_used = used;
  }
  const MatrixView first = matrix_subview(&layout->sums, 0, 0, problem->m, problem->n);
  add_finish_step(plan, problem, &first, layout->diagonal_count, problem->m * first.row_stride);
  return true;
}

static bool add_steps(Plan *plan, const Problem *problem, const Candidate *candidate) {
  Panel panel = panel_first(problem, candidate);
  const SlicePlanes layout = reserve(plan, &panel.problem);
  do {
    if (!add_panel(plan, &layout, &panel, candidate)) return false;
  } while (panel_next(&panel, problem, candidate));
  return true;
}

const Scheme slice_scheme = {.name = "slices",
                             .most_panels = 8,
                             .most_depth = INT64_MAX,
                             .serves = serves,
                             .typical_product = typical_product,
                             .add_steps = add_steps};
