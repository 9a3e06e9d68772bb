// The slim kernel's operands, on their way from global memory to the tensor cores in a warp's registers.
//
// An instruction needs only that both operands agree on the order of the depth, and takes lines in any order.
// So a lane has neighbours along the depth, and along the lines too where that is how they lie in memory.
//
// Macros: TYPE, of both; for each of WIDE and NARROW, those that wide_layout() reads.
#pragma once
#include "kernels/instructions/warp_matrix.h"
#include "kernels/run.h"
#include "kernels/untiled/slim_parameters.h"

#if SUM_TYPE == TYPE_FLOAT64
typedef double SlimSum;
#else
typedef float SlimSum;
#endif

enum { BYTES = TYPE_BYTES(TYPE), STEP_DEPTH = SLIM_STEP_BYTES / BYTES, LANE_DEPTH = STEP_DEPTH / 4 };

// As work_pin.
INLINE int pinned(int value) {
  return (int)disguised(value);
}

// Every field is a constant.
typedef struct {
  int lines;
  bool depth_major, contiguous;  // Which axis is the nearer in memory, and whether its elements are adjacent.
  int run;                       // The elements along it that one load takes.
} FragmentLayout;

INLINE FragmentLayout wide_layout(void) {
  const FragmentLayout layout = {WIDE_LINES, WIDE_DEPTH_MAJOR, WIDE_CONTIGUOUS, WIDE_RUN};
  return layout;
}

INLINE FragmentLayout narrow_layout(void) {
  const FragmentLayout layout = {NARROW_LINES, NARROW_DEPTH_MAJOR, NARROW_CONTIGUOUS, NARROW_RUN};
  return layout;
}

INLINE int line_run(FragmentLayout layout) {
  return layout.depth_major ? 1 : layout.run;
}
INLINE int depth_run(FragmentLayout layout) {
  return layout.depth_major ? layout.run : 1;
}

// Which of a tile's lines the four lanes of `group` have as their i-th.
INLINE int fragment_line(FragmentLayout layout, int group, int i) {
  const int run = line_run(layout);
  return (i / run * 8 + group) * run + i % run;
}

// A lane's loads of one step, as they arrive: rearranging them at once would mean waiting for them.
typedef uint32_t StepLoads[WIDE_LINES / 8][LANE_DEPTH][4];

typedef struct {
  const char *address;  // Of the lane's first element in its next step.
  int64_t line_stride, depth_stride;
  int lines_left;  // From there on.
} FragmentReader;

INLINE FragmentReader reader_open(FragmentLayout layout, const MatrixView *view, BatchCoordinate batch,
                                  int64_t line, int64_t depth) {
  line += fragment_line(layout, thread_index() % 32 / 4, 0), depth += thread_index() % 4 * LANE_DEPTH;
  FragmentReader reader;
  reader.line_stride = layout.contiguous && !layout.depth_major ? BYTES : view->row_stride;
  reader.depth_stride = layout.contiguous && layout.depth_major ? BYTES : view->column_stride;
  reader.address = view->data + disguised(matrix_batch_offset(view, batch) + line * reader.line_stride +
                                          depth * reader.depth_stride);
  reader.lines_left = pinned(shortened(view->rows - line));
  return reader;
}

// Loads a step, with zeros outside the operand, and moves on by `stride` of the depth.
INLINE void fragment_fetch(StepLoads fragment, FragmentLayout layout, FragmentReader *reader, int depth_left,
                           int stride) {
  depth_left -= thread_index() % 4 * LANE_DEPTH;
  UNROLL (i, layout.lines / 8)
    UNROLL (j, LANE_DEPTH) {
      if (i % line_run(layout) || j % depth_run(layout)) continue;
      const int line = fragment_line(layout, 0, i);
      const char *address = reader->address + line * reader->line_stride + j * reader->depth_stride;
      UNROLL (word, RUN_WORDS(layout.run, TYPE)) fragment[i][j][word] = 0;
      if (line < reader->lines_left && j < depth_left)
        run_fetch(fragment[i][j], address, 0, layout.run, layout.run, TYPE | FORM_VECTORS);
    }
  reader->address += stride * reader->depth_stride;
}

// Of the lane's i-th line, at its j-th place along the depth.
INLINE Bits fragment_element(StepLoads fragment, FragmentLayout layout, int i, int j) {
  const int across = i % line_run(layout), along = j % depth_run(layout);
  return run_get(fragment[i - across][j - along], across + along, TYPE);
}

#if SUM_TYPE == TYPE_FLOAT64
typedef double FragmentWord;  // What an instruction takes from one register, or pair of them.
enum { LANE_FACTORS = LANE_DEPTH };

INLINE FragmentWord fragment_factor(StepLoads fragment, FragmentLayout layout, int i, int j) {
  return scalar_convert(scalar_decode(fragment_element(fragment, layout, i, j), TYPE), TYPE, SUM_TYPE).real64;
}
#define factors_multiply(sums, x, y) warp_multiply_doubles(sums, x, y, 8)
#else
typedef uint32_t FragmentWord;
enum { LANE_FACTORS = LANE_DEPTH / 2 };

INLINE FragmentWord fragment_factor(StepLoads fragment, FragmentLayout layout, int i, int j) {
  if (depth_run(layout) > 1) return fragment[i][0][j];
  return (uint32_t)fragment_element(fragment, layout, i, 2 * j).low |
         (uint32_t)fragment_element(fragment, layout, i, 2 * j + 1).low << 16;
}
#define factors_multiply(sums, x, y) warp_multiply_floats(sums, x, y, TYPE)
#endif

typedef SlimSum WarpSums[WIDE_LINES / 16][NARROW_LINES / 8][4];

INLINE void fragments_multiply(WarpSums sums, StepLoads wide, StepLoads narrow) {
  UNROLL (pair, LANE_FACTORS / 2)
    UNROLL (j, NARROW_LINES / 8)
      UNROLL (i, WIDE_LINES / 16) {
        FragmentWord x[4], y[2];
        UNROLL (word, 4)
          x[word] = fragment_factor(wide, wide_layout(), 2 * i + word % 2, 2 * pair + word / 2);
        UNROLL (word, 2) y[word] = fragment_factor(narrow, narrow_layout(), j, 2 * pair + word);
        factors_multiply(sums[i][j], x, y);
      }
}
