// A Product: a call in TensorViews, with numpy.matmul's shapes, and the Problems that it comes to.
#pragma once
#include "core/batches.h"
#include "core/coded_array.h"
#include "core/groups.h"
#include "core/promotion.h"
#include "core/reduction.h"

typedef struct {
  // By role, as in a Problem, but that a and b are there for their types even if they are not read.
  union {
    const TensorView *tensors[ROLES];
    struct {
      const TensorView *out, *a, *b, *c, *sums, *arguments[PROGRAM_MOST_ARGUMENTS];
    };
  };
  int argument_count;
  Coefficient alpha, beta;
  ProductTypes types;
  const Program *program;
  Reduction *reduction;  // Or NULL. Then `out` is its first result.
  Precision precision;
  const CodedArray *coded[2];  // NULL, or what a and b stand for.
  Groups *groups;              // Or NULL.
} Product;

// The shape rule. Lists the axes of a and b that make each axis of the result, with a negative one where a
// factor has none, and last those that are summed over. Returns the result's rank. Neither factor's is 0.
typedef struct {
  int a, b;
} AxisPair;
int product_axes(AxisPair pairs[TENSOR_MOST_AXES + 1], int a_rank, int b_rank);

// Sets the rank and sizes of a @ b, or says why there is no such product.
Status product_shape(TensorView *result, const TensorView *a, const TensorView *b);

// Whether the view called `name` broadcasts to the result's shape, and whether `out` can take the result.
Status product_check_addend(const TensorView *view, const char *name, const TensorView *result);
Status product_check_out(const TensorView *out, const TensorView *result);

// Whether it can be alpha or beta.
Status product_check_factor(const TensorView *view, const char *name);

// The length of the sums: 0 when a and b are not to be read.
INLINE int64_t product_depth(const Product *product) {
  const Coefficient *alpha = &product->alpha;
  if (product->sums || (!alpha->address && scalar_equals(alpha->value, product->types.epilogue, 0))) return 0;
  return product->reduction && product->reduction->length == 0 ? 0 : product->a->sizes[product->a->rank - 1];
}

// Whether writing `out` could change an element of `input`, in the same memory, before it is read.
bool product_clobbers(const Product *product, const TensorView *input);

// Visits one Problem as a rule, none for an empty result, and several for a batch of many separate axes.
// Groups whose sizes are on the host are a Problem each, the largest first.
typedef Status (*ProblemVisitor)(void *context, const Problem *problem, Share part);
Status product_visit(const Product *product, ProblemVisitor visit, void *context);

// The same for a product with a reduction, in bands whose Partials take about `limit` bytes at most. Groups
// whose sizes are on a GPU come whole, and the second function cuts what is made of them.
Status product_visit_bands(const Product *product, int64_t limit, ProblemVisitor visit, void *context);
Status problem_visit_bands(const Problem *problem, int64_t limit, ProblemVisitor visit, void *context);
