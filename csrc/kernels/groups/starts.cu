// The starts kernel: one warp adds up the groups' sizes. A negative one counts as 0, and no sum passes the
// length, so that later kernels may trust them.
#include "kernels/groups/group_parameters.h"
#include "kernels/run.h"

KERNEL(32, 1) cgemm_starts(PARAMETERS StartsParameters parameters) {
  const MatrixView *sizes = &parameters.sizes;
  const int lane = thread_index();
  const int64_t length = parameters.length;
  follow_previous_kernel();
  int64_t before = 0;
  ROLLED
  for (int64_t first = 0; first <= sizes->columns; first += 32) {
    const int64_t index = first + lane;
    int64_t size = 0;
    if (index < sizes->columns)
      size = integer_wrap(bits_load(matrix_at(sizes, 0, index), sizes->type, sizes->flags).low, sizes->type);
    if (sizes->flags & ELEMENT_NEGATED) size = integer_wrap(0 - (uint64_t)size, sizes->type);
    if (size < 0) size = sizes->type == TYPE_UINT64 ? length : 0;
    int64_t total = MINIMUM(size, length), start = before;
    ROLLED
    for (int mask = 1; mask < 32; mask *= 2) {
      const int64_t other = scalar_exchange(scalar_integer(total), TYPE_INT64, mask).integer;
      if (lane & mask) start = MINIMUM(start + other, length);
      total = MINIMUM(total + other, length);
    }
    if (index <= sizes->columns) parameters.starts[index] = start;
    before = MINIMUM(before + total, length);
  }
}
