// The store sink, for the transposed product. Only a tile's columns come in fine steps, and here they lie
// along M.
#include "cuda/plan/forms.h"
#include "cuda/plan/parts/parts.h"

// Boxes transpose results of two bytes, for the copy engine. A matrix of inputs would be read down its
// columns.
// With few rows, memory is the limit whatever the tile.
bool turned_offers(const Problem *problem) {
  FOR_EACH_ROLE (role, problem) {
    const MatrixView *input = &problem->tensors[role];
    if (role != ROLE_OUT && !role_lies_along(role, AXIS_K) && input->data && input->row_stride &&
        input->column_stride)
      return false;
  }
  return TYPE_BYTES(problem->out.type) == 2 && problem->m > 64 && problem->n % 8 == 0 &&
         view_fits_tensor_map(&problem->out, &problem->batch);
}

const Sink turned_sink = {"kernels/sink/store.h", 1, NULL, NULL};
