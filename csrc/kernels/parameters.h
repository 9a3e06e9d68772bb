// What the planner hands to the kernels: the values of their macros, and their parameters. Host and GPU.
//
// Multiplies take b transposed, so that both operands are lines (a's rows, b's columns) by depth (k).
#pragma once
#include "core/coefficient.h"
#include "core/cut.h"
#include "core/matrix_view.h"
#include "core/program.h"

// The multiply-add of a main loop.
#define ARITHMETIC_SCALAR 0   // Each thread's own, for any type.
#define ARITHMETIC_DOUBLE 1   // float64 tensor cores, which also serve float32 and complex operands.
#define ARITHMETIC_HALF 2     // float16 or bfloat16.
#define ARITHMETIC_INTEGER 3  // int8 and uint8.
#define ARITHMETIC_FLOAT8 4
#define ARITHMETIC_TF32 5
#define ARITHMETIC_SPLIT 6  // float32 as two float16 halves.
#define ARITHMETIC_COUNT 7

// What a kernel knows of a view when it is compiled.
typedef int Form;
#define FORM_ABSENT (-1)
#define FORM_OF(type, flags) ((type) | (flags) << 5)
#define FORM_TYPE(form) ((form) & 31)
#define FORM_FLAGS(form) ((form) >> 5 & 15)
#define FORM_CONTIGUOUS 512     // Neighbours in a row are adjacent.
#define FORM_VECTORS 1024       // And every row starts on a multiple of 16 bytes.
#define FORM_SAME_ROWS 2048     // The row stride is 0.
#define FORM_SAME_COLUMNS 4096  // The column stride is 0.
#define FORM_PAIRS 8192         // Pairs of neighbours are aligned, and are moved as one.

// Division by a number known at launch, as a multiplication.
typedef struct {
  int64_t divisor;
  uint64_t multiplier;
  int shift;
} Divisor;

// A step runs only if an earlier one left `value` in `flag`, or if there is no flag.
typedef struct {
  const int *flag;
  int value;
} Condition;

// Bytes that the first blocks bring into the L2, `share` each, while the previous kernel ends.
typedef struct {
  const char *start;
  int bytes, share;
} Prefetch;

// As many of a group's lines as a unit of work has, or what is left of them.
typedef struct ALIGNED(16) {
  int64_t group, begin, end;         // Of its group.
  int64_t first, band, band_height;  // The first strip of its group, and of its band, and that band's strips.
} GroupStrip;

// What the starts kernel leaves.
typedef struct {
  int64_t count;
  int64_t *starts;  // Of each group; then where the last one ends; then how many strips there are.
  int *claimed;     // Counts the units that blocks have asked for.
  GroupStrip *strips;
  int64_t strip_lines;
} GroupCuts;

// Where helpers park the sums of each tile's tail.
typedef struct {
  char *sums;
  uint64_t *marks;  // One for each warpgroup's.
  int helpers;
} Tails;

enum { PART_GRANULE = 128 };  // Of a part of the depth: whole stages, in the families' own tiles.

// Units of work, each a tile for every block of a cluster: by place in the result, then part of the depth,
// then matrix. Places go down bands of a few rows, so that blocks running together share operands in the L2.
typedef struct {
  Batch batch;
  int64_t units, rows, columns;  // Rows and columns count units, or the schedule's own groups of them.
  Divisor places, parts, band_places, band_rows, last_band_rows;
  int64_t depth, part_depth;
  union {
    GroupCuts cuts;
    Tails tails;
  };
  int sweep;  // The tiles, side by side, that a unit has in a kernel that sweeps.
} ScheduleParameters;

// For kernels without tiles: 2^lane_shift threads for each run of neighbours in a row.
typedef struct {
  Batch batch;
  int64_t runs;
  Divisor row_runs, rows, parts;
  int lane_shift;
} RunGrid;

enum { SINK_WORDS = 31 };

// It ends every parameter list, so that a kernel without a program is launched with fewer bytes.
typedef struct {
  MatrixView out, c;
  Coefficient alpha, beta;
#if !defined(PROGRAM_LENGTH) || PROGRAM_LENGTH > 0
  MatrixView arguments[PROGRAM_MOST_ARGUMENTS];
  Bits constants[PROGRAM_MOST_CONSTANTS];
#endif
#if !defined(PROGRAM_LENGTH) || defined(REDUCERS)
  uint64_t sink[SINK_WORDS];  // A reducing sink's own.
#endif
} EpilogueParameters;

// A line with at most this many nonzeros is short. No fast method is trusted with its sums: they are too
// brief to hide the bits that it drops.
enum { SHORT_LINE = 32 };

enum { SOURCE_WORDS = 62 };

typedef struct {
  Prefetch prefetches[2];
  Condition condition;
  ScheduleParameters schedule;
  MatrixView a, b;
#if !defined(BARE_SOURCE)
  uint64_t source[SOURCE_WORDS];  // The source's own. If it has none, the epilogue's take their place.
#endif
  EpilogueParameters epilogue;
} MultiplyParameters;

typedef struct ALIGNED(64) {
  uint64_t opaque[16];
} TensorMap;

enum {
  SWIZZLE_BYTES = 128,  // The length of a row in a Hopper stage, and in a box of results on their way out.
  BOX_ROWS = 16,
  BOX_BYTES = BOX_ROWS * SWIZZLE_BYTES,
  HOPPER_MOST_STAGES = 16,
  RING_CONTROL_BYTES = HOPPER_MOST_STAGES * (2 * 8 + 4),  // Two barriers and a unit's number, for each.
  NOTE_WRITERS = 64,  // The threads that write a source's notes, if it has any.
};

// A smaller box needs a map of its own: the last of a depth-major operand, or else the last of each tile.
enum { MAP_A, MAP_A_EDGE, MAP_B, MAP_B_EDGE, MAP_OUT, MAP_OUT_EDGE, MAP_COUNT };

// The copy engine takes longer to fill in zeros than to load lines, so it loads only this many of a tile's
// first `lines`. The others make sums that are never stored, and may hold anything.
INLINE int loaded_lines(int lines, bool depth_major) {
  return ROUND_UP(lines, depth_major ? 8 : 64);
}

// The room in a stage for a tile's `lines`, of which `blocks` blocks each load an equal share.
#define HELD_LINES(lines, depth_major, blocks) ROUND_UP(lines, (depth_major) ? 8 * (blocks) : 64)

// Where groups cut the lines, an edge has one height, since only the GPU knows where it is.
INLINE int cut_edge_lines(int lines) {
  return lines > 64 ? ROUND_UP(lines / 2, 16) : MINIMUM(lines, 16);
}

// A map can end its rows wherever a kernel says: see tensor_map_clip.
enum { CLIPPED_ROWS = 1 << 30 };

typedef struct {
  TensorMap maps[MAP_COUNT];
  int stages;
  int ring_offset;  // In shared memory: past the sink's, or 0 where a block has one tile and they take turns.
  int relay_stages;  // A tile's last, which the warpgroups take one after the other.
  int run_stages;    // How many stages the tensor cores sum before their sums are moved out.
  bool streamed;  // Whether the result is too large to stay in the L2, and should not push the operands out.
  bool waits_for_first;  // Whether a block that relays lets its first stage land before it fills the ring.
  MultiplyParameters multiply;
} HopperParameters;

typedef struct {
  Prefetch prefetches[2];
  Condition condition;
  RunGrid grid;
  MatrixView a, b;
  int64_t part_depth;  // Of the direct kernel,
  int strip_rows;      // and of the outer one.
  bool is_brief;
  EpilogueParameters epilogue;
} UntiledParameters;

enum { OUTER_ROWS = 4 };  // That a thread of the outer kernel has in flight. Strips are multiples of it.

typedef struct {
  Condition condition;
  RunGrid grid;
  MatrixView sums;
  int64_t parts, part_stride;
  GroupCuts cuts;     // With no starts, unless groups cut the lines,
  bool cuts_columns;  // and then whether those are columns.
  // What the general kernel has no macros for. `whole` sums take the place of a multiply's own, and are not
  // even added to zero.
  ElementType sum_type, epilogue_type;
  bool scaled, whole;
  EpilogueParameters epilogue;
} FinishParameters;

typedef struct {
  Prefetch prefetch;
  Condition condition;
  RunGrid grid;
  MatrixView to, from;
} PackParameters;
