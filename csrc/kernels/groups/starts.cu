// The starts kernel: finds where the groups begin, lists their units of work, and clears what lies past them.
// A negative size counts as 0, and no sum passes the length, so that later kernels may trust them.
//
// Every block adds up all the sizes, and then writes its share.
#include "kernels/groups/starts_parameters.h"
#include "kernels/run.h"
#include "kernels/schedule/work.h"

INLINE int64_t size_read(const MatrixView *sizes, int64_t group, int64_t length) {
  if (group >= sizes->columns) return 0;
  const ElementType type = sizes->type;
  int64_t size = integer_wrap(bits_load(matrix_at(sizes, 0, group), type, sizes->flags).low, type);
  if (sizes->flags & ELEMENT_NEGATED) size = integer_wrap(0 - (uint64_t)size, type);
  return size < 0 ? (type == TYPE_UINT64 ? length : 0) : MINIMUM(size, length);
}

// Adds the block's terms to `*total`, and gives the sum that came before this thread's. None passes `most`.
INLINE int64_t block_scan(int64_t *total, int64_t term, int64_t most) {
  int64_t *warps = (int64_t *)shared_memory(), before = 0;
  UNROLL (bit, 5) {
    const int64_t other = scalar_exchange(scalar_integer(term), TYPE_INT64, 1 << bit).integer;
    if (thread_index() >> bit & 1) before = MINIMUM(before + other, most);
    term = MINIMUM(term + other, most);
  }
  if (thread_index() % 32 == 0) warps[thread_index() / 32] = term;
  block_synchronize();
  UNROLL (warp, STARTS_THREADS / 32) {
    if (warp == thread_index() / 32) before = MINIMUM(before + *total, most);
    *total = MINIMUM(*total + warps[warp], most);
  }
  block_synchronize();
  return before;
}

// A group's strips, which are numbered from `first`, make bands of about equal height.
INLINE void list_strips(const StartsParameters *parameters, GroupStrip strip, int64_t first, int64_t count) {
  ROLLED
  for (int64_t i = block_index(); i < count; i += block_count()) {
    const int64_t height = DIVIDE_UP(count, DIVIDE_UP(count, parameters->band_height)), top = i - i % height;
    strip.first = first, strip.band = first + top, strip.band_height = MINIMUM(height, count - top);
    parameters->cuts.strips[first + i] = strip;
  }
}

INLINE void clear_lines(const StartsParameters *parameters, int64_t first) {
  const MatrixView *lines = &parameters->lines;
  const uint32_t zeros[4] = {0, 0, 0, 0};
  const int64_t runs = parameters->line_runs.divisor, threads = (int64_t)block_count() * STARTS_THREADS;
  ROLLED
  for (int64_t i = first * runs + block_index() * STARTS_THREADS + thread_index(); i < lines->rows * runs;
       i += threads) {
    int64_t line = i;
    const int64_t run = divide(&line, &parameters->line_runs);
    char *address = matrix_at(lines, line, run);
    if (parameters->element_bytes)
      for (int byte = 0; byte < parameters->element_bytes; byte++) address[byte] = 0;
    else
      vector_store(address, zeros, 16);
  }
}

INLINE int64_t within_piece(const StartsParameters *parameters, int64_t place) {
  return place <= parameters->first ? 0 : MINIMUM(place - parameters->first, parameters->extent);
}

KERNEL(STARTS_THREADS, 1) cgemm_starts(PARAMETERS StartsParameters parameters) {
  const GroupCuts *cuts = &parameters.cuts;
  const int64_t length = parameters.length;
  int64_t total = 0, strips = 0;
  follow_previous_kernel();
  ROLLED
  for (int64_t first = 0; first <= parameters.first_group + cuts->count; first += STARTS_THREADS) {
    const int64_t index = first + thread_index(), group = index - parameters.first_group;
    const int64_t size = group < cuts->count ? size_read(&parameters.sizes, index, length) : 0,
                  start = block_scan(&total, size, length);
    const GroupStrip strip = {group,
                              within_piece(&parameters, start),
                              within_piece(&parameters, MINIMUM(start + size, length)),
                              0,
                              0,
                              0};
    if (block_index() == 0 && group >= 0 && group <= cuts->count) cuts->starts[group] = strip.begin;
    if (!cuts->strips) continue;
    const int64_t count = group < 0 ? 0 : DIVIDE_UP(strip.end - strip.begin, cuts->strip_lines);
    list_strips(&parameters, strip, block_scan(&strips, count, length), count);
  }
  if (block_index() == 0 && thread_index() == 0) cuts->starts[cuts->count + 1] = strips, *cuts->claimed = 0;
  clear_lines(&parameters, within_piece(&parameters, total));
}
