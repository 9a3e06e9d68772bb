// Every tile of the result, each stored where it belongs.
#include "cuda/plan/parts/parts.h"

// a @ a.T must be symmetric. Its sums are so by themselves, unless they add cross terms in another order.
static bool offers(const Problem *problem, const Method *method) {
  if (problem->cut.axis || triangle_conjugates(problem)) return false;
  return !(method->source->uneven || TYPE_IS_COMPLEX(problem->sum_type)) || problem->m == 1 ||
         !problem_is_gram(problem);
}

UnitGrid grid_of_tiles(const Problem *problem, int unit_rows, int unit_columns) {
  const int64_t down = DIVIDE_UP(problem->m, unit_rows), across = DIVIDE_UP(problem->n, unit_columns);
  return (UnitGrid){down, across, down * across, unit_rows};
}

const Sink store_sink = {"kernels/sink/store.h", 1, NULL, NULL};
const Schedule grid_schedule = {"kernels/schedule/grid.h", "", &store_sink, offers, .grid = grid_of_tiles};
