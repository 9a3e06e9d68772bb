// The tile iterator of threads: carries an operand's tiles from global to shared memory, one stage
// of the depth after another, with zeros outside the operand.
//
// Threads lie along the operand's nearest axis, so that their loads coalesce, and pass across the other.
//
// Macros: LOADERS, the threads that share a tile; MOST_PASSES that they make over one.
#pragma once
#include "kernels/instructions/async_copy.h"
#include "kernels/loops/shared_layout.h"
#include "kernels/schedule/work.h"

#define PASSES(lines, run) DIVIDE_UP((lines) * TILE_DEPTH / (run), LOADERS)

typedef struct {
  const char *address;  // Of this thread's first run in the next tile.
  int64_t line_stride, depth_stride;
  int lines_left;  // From that run on.
  int64_t depth_left;
  int line, depth;                    // Of that run in a tile.
  uint32_t fragment[MOST_PASSES][4];  // Runs that are fetched and not yet committed.
} TileIterator;

INLINE int loader_index(void) {
  return LOADERS == THREADS ? thread_index() : thread_index() % LOADERS;
}

INLINE int iterator_row_threads(StageLayout layout) {
  return (layout.source_depth_major ? layout_depth(layout) : layout.lines) / layout.run;
}

// How far a pass is from the first, in lines and in depth.
INLINE int pass_line(StageLayout layout, int pass) {
  return layout.source_depth_major ? pass * LOADERS / iterator_row_threads(layout) : 0;
}
INLINE int pass_depth(StageLayout layout, int pass) {
  return layout.source_depth_major ? 0 : pass * LOADERS / iterator_row_threads(layout);
}

// A small tile has fewer runs than it has loaders.
INLINE bool iterator_is_idle(StageLayout layout) {
  const int runs = layout.lines * layout_depth(layout) / layout.run;
  return runs < LOADERS && loader_index() >= runs;
}

INLINE void iterator_open(TileIterator *iterator, StageLayout layout, const MatrixView *view,
                          const Work *work, int64_t first_line) {
  const int along = loader_index() % iterator_row_threads(layout) * layout.run;
  const int across = loader_index() / iterator_row_threads(layout);
  const int line = layout.source_depth_major ? across : along,
            depth = layout.source_depth_major ? along : across;
  const bool contiguous = layout.source & FORM_CONTIGUOUS;
  iterator->line_stride =
      contiguous && !layout.source_depth_major ? FORM_BYTES(layout.source) : view->row_stride;
  iterator->depth_stride =
      contiguous && layout.source_depth_major ? FORM_BYTES(layout.source) : view->column_stride;
  iterator->address = view->data + matrix_batch_offset(view, work->batch) +
                      (first_line + line) * iterator->line_stride +
                      (work->depth_begin / layout.packing + depth) * iterator->depth_stride;
  iterator->lines_left = shortened(view->rows - first_line - line);
  iterator->depth_left = (work->depth_end - work->depth_begin) / layout.packing - depth;
  iterator->line = line, iterator->depth = depth;
}

// As work_pin.
INLINE void iterator_pin(TileIterator *iterator) {
  iterator->address = (const char *)disguised((int64_t)iterator->address);
}

INLINE char *iterator_destination(const TileIterator *iterator, StageLayout layout, char *tile, int pass) {
  return tile + layout_offset(layout, iterator->line, iterator->depth, pass_line(layout, pass),
                              pass_depth(layout, pass));
}

INLINE void iterator_fetch_runs(TileIterator *iterator, StageLayout layout, char *tile, int lines_left,
                                int depth_left) {
  const int length = layout.source_depth_major ? depth_left : lines_left, bytes = FORM_BYTES(layout.source);
  const char *source = iterator->address;
  UNROLL (pass, PASSES(layout.lines, layout.run * layout.packing)) {
    const bool inside = layout.source_depth_major ? pass_line(layout, pass) < lines_left
                                                  : pass_depth(layout, pass) < depth_left;
    const bool any = inside && length > 0;
    char *destination = iterator_destination(iterator, layout, tile, pass);
    if (layout.asynchronous && layout.whole_runs)
      async_copy_or_clear(destination, source, layout.run * bytes, any, layout.cached);
    else if (layout.asynchronous)
      async_copy(destination, source, layout.run * bytes,
                 any ? (int)MINIMUM((uint32_t)length, (uint32_t)layout.run) * bytes : 0, layout.cached);
    else
      run_fetch(iterator->fragment[pass], source, bytes, layout.run, inside ? length : 0, layout.source);
    source += pass_line(layout, 1) * iterator->line_stride + pass_depth(layout, 1) * iterator->depth_stride;
  }
}

// Starts to load the next tile: into `tile` if it goes there unchanged, else into the fragment.
INLINE void iterator_fetch(TileIterator *iterator, StageLayout layout, char *tile) {
  if (iterator_is_idle(layout)) return;
  // Away from the edges, constant bounds spare loads into registers their predicates, which cost more than
  // they do.
  const int last = PASSES(layout.lines, layout.run * layout.packing) - 1;
  const int lines = layout.source_depth_major ? pass_line(layout, last) + 1 : layout.run;
  const int depth = layout.source_depth_major ? layout.run : pass_depth(layout, last) + 1;
  if (!layout.asynchronous && iterator->lines_left >= lines && iterator->depth_left >= depth)
    iterator_fetch_runs(iterator, layout, tile, lines, depth);
  else
    iterator_fetch_runs(iterator, layout, tile, iterator->lines_left, shortened(iterator->depth_left));
  iterator->address += layout_depth(layout) * iterator->depth_stride;
  iterator->depth_left -= layout_depth(layout);
}

// Puts the fetched fragment into `tile`, through Convert where it must change and Copy where not.
INLINE void iterator_commit(const TileIterator *iterator, StageLayout layout, char *tile) {
  if (layout.asynchronous || iterator_is_idle(layout)) return;
  const bool unchanged = FORM_TYPE(layout.source) == layout.type &&
                         !(FORM_FLAGS(layout.source) & (ELEMENT_CONJUGATED | ELEMENT_NEGATED));
  UNROLL (pass, PASSES(layout.lines, layout.run * layout.packing)) {
    uint32_t converted[4];
    const Scalar value = run_value(iterator->fragment[pass], 0, layout.source, layout.type);
    run_encode(converted, &value, 1, layout.type, layout.type);
    run_store(iterator_destination(iterator, layout, tile, pass), 0,
              unchanged ? iterator->fragment[pass] : converted, layout.run, layout.run,
              layout.type | FORM_VECTORS);
  }
}
