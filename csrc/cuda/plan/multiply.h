// A multiply step, and what a method makes one of.
#pragma once
#include "cuda/plan/cost/costs.h"
#include "cuda/plan/plan.h"

enum { RESERVED_SHARED_BYTES = 1024 };  // That the driver keeps for each block.

typedef struct {
  unsigned arithmetics;  // One bit for each that may use it.
  int rows, columns;
  int warp_rows, warp_columns;  // One warp's share. The direct kernel has no warps' shares.
  int depth_bytes;              // Of a stage.
  int cluster;                  // Hopper: blocks that share an operand.
  int residents;                // Hopper: blocks on a multiprocessor.
  int layers;  // Portable: warps that share a stage's depth, so that a small product's chain of additions is
               // short.
  const char *variant;  // NULL, or what tells it from another tile of its size in a kernel's name.
  bool general;  // Whether it is a stand-in's: the same kernel for every shape and layout, and not in the
                 // table.
  int abreast;   // Hopper: 0, or how many of a cluster's tiles stand side by side.
} Tile;

// A cluster's blocks across the result, which share a, and down it, which share b.
INLINE int tile_blocks_across(const Tile *tile) {
  return MAXIMUM(tile->abreast, 1);
}
INLINE int tile_blocks_down(const Tile *tile) {
  return tile->cluster / tile_blocks_across(tile);
}

// A cluster stays within one group of multiprocessors, of up to 18, and each group may have two that a
// cluster of four or more cannot use.
INLINE int multiprocessors_for(const Hardware *hardware, int cluster) {
  return hardware->multiprocessors - (cluster > 2) * hardware->multiprocessors / 11;
}

// How many run at once.
INLINE int tile_clusters(const Hardware *hardware, const Tile *tile) {
  return MAXIMUM(multiprocessors_for(hardware, tile->cluster) / tile->cluster, 1);
}

// The operand that the Hopper kernel's threads copy, in place of the copy engine.
typedef enum { COPIES_NEITHER, COPIES_A, COPIES_B } Copies;

typedef struct Method Method;
typedef struct Source Source;
typedef struct Schedule Schedule;
typedef struct Sink Sink;

typedef struct {
  const Problem *problem;  // For the shape of the result, the epilogue and `out`.
  const Tile *tile;
  const Source *source;
  const Schedule *schedule;
  const Sink *sink;
  int arithmetic;
  ElementType a_type, b_type, sum_type;  // As the multiply-add takes and keeps them.
  MatrixView a, b;                       // Lines by depth.
  int64_t parts, part_depth;             // With several parts, `out` has a matrix for each.
  Copies copies;
  int sweep;      // 0, or how many tiles along its rows a block takes at a time.
  int band_rows;  // 0, or in place of those that ask the least of memory.
  const void *sink_parameters;
  const Problem *stored;  // What a guard's fallback makes, with the schedule's own sink.
  // The rest is the source's to change.
  int a_bits;                   // Of an element of a in a stage. Where that is 4, `a` is of bytes.
  double source_cycles;         // That a multiprocessor spends on each element of a in a stage.
  int source_registers;         // That a thread needs for it.
  int note_bytes;               // Hopper: that it keeps beside each stage.
  int column_spread;            // How many of a tile's columns one column of the result takes.
  int run_stages;               // As in HopperParameters.
  double source_result_cycles;  // That it spends on each result.
  const void *source_parameters;
} Multiply;

// How a family takes an operand as it is.
typedef enum { NOT_TAKEN, TAKEN_SLOWLY, TAKEN } Intake;

// Tiles in fine steps, for dense operands whose every result is stored. Few of them suit any one shape.
typedef struct {
  const Tile *tiles;
  int count;
  // A quick estimate, by which few are chosen to be weighed. 0 if the tile does not suit the shape.
  double (*rough_cycles)(const Hardware *hardware, const Problem *problem, const Tile *tile);
} FittedTiles;

typedef struct {
  const char *name;
  const Tile *tiles;
  int tile_count;
  bool (*offers)(const Hardware *hardware, const Problem *problem);
  // NULL if every operand is TAKEN.
  Intake (*intake)(const Multiply *multiply, const MatrixView *operand, ElementType type);
  // How many tiles fill the GPU.
  int64_t (*capacity)(const Hardware *hardware, const Tile *tile);
  // False, with nothing added, if the tile does not fit the hardware.
  bool (*add_step)(Plan *plan, const Multiply *multiply);
  // NULL if its kernels are general as they are. Else gives the method a general tile that adds in the same
  // order.
  void (*generalize)(Method *method, const Problem *problem);
  bool has_main_loop;  // Only such a family takes other parts than the first of each kind.
  bool has_copiers;
  const FittedTiles *fitted;  // Or NULL.
} Family;

extern const Family hopper_family, portable_family, shallow_family, direct_family, outer_family, tall_family,
    slim_family;

// One way to multiply: a family, a tile and a multiply-add, and the three parts around the main loop.
struct Method {
  const Family *family;  // NULL when there is nothing to multiply.
  const Tile *tile;
  int arithmetic;
  const Source *source;
  const Schedule *schedule;
  const Sink *sink;
  int64_t part_depth;  // Under k, the sums are made in parts, which a finish step or the schedule adds.
  int repacks;  // Bit 0 for a, bit 1 for b: pack it, though the family would take it, slowly, as it is.
  Copies copies;
  bool fitted;  // Whether its tile is among the family's FittedTiles.
};

// The planner's side of the parts in kernels/source/, schedule/ and sink/. They are listed in parts/parts.h.

struct Source {
  const char *header;
  const char *suffix;  // NULL, or what tells it from the others in a kernel's name.
  const char *warp_header,
      *warpgroup_header;  // NULL, or its own multiply-adds, in place of the arithmetic's.
  unsigned arithmetics;   // One bit for each multiply-add that takes its stages.
  bool selective;         // Whether it gives only some of the results.
  bool uneven;            // Whether exchanging a and b may change a sum's last bits.
  bool spreads_complex;   // Whether a complex column becomes two real ones.
  bool reads_codes;       // Whether it is offered problems with quantised factors.
  bool has_dense_bits;    // Whether the dense source, with any such factor expanded, can stand in for it.
  // NULL, or gives the method a general tile of the source's own, in place of the family's.
  void (*generalize)(Method *method);
  // NULL, or gives the tiles that it takes in place of the family's, and their count.
  int (*tiles)(const Tile **tiles, const Family *family);
  // NULL, or whether it makes the transposed product, so that its tiles' rows lie along N.
  bool (*turns)(const Problem *problem);
  // NULL, or whether it suits the problem. One with a guard chooses the method for what that refuses.
  bool (*serves)(Method *fallback, const Hardware *hardware, const Problem *problem);
  // Adds the steps that make its operands, the multiply itself, and any that must follow.
  bool (*add_steps)(Plan *plan, const Multiply *multiply, const Method *method, const Method *fallback);
  // NULL, or sets its macros and MultiplyParameters.source.
  void (*attach)(Step *step, void *parameters, const Hardware *hardware, const Multiply *multiply);
};

// The result in units of work, or in the schedule's own groups of them.
typedef struct {
  int64_t rows, columns, places;
  int side;  // The rows of the result in one of those rows.
} UnitGrid;

struct Schedule {
  const char *header, *suffix;
  const Sink *sink;  // That makes the whole result from its tiles.
  bool (*offers)(const Problem *problem, const Method *method);
  UnitGrid (*grid)(const Problem *problem, int unit_rows, int unit_columns);
  // NULL, or changes its parameters from those of that grid.
  void (*attach)(ScheduleParameters *parameters, const Multiply *multiply);
  // Both NULL, unless it cuts the depth in two by itself. The first gives the multiple of `granule` at which,
  // or 0 for none, and the second adds the source's steps with what joins the two.
  int64_t (*head_depth)(const Hardware *hardware, const Multiply *multiply, int granule);
  bool (*add_steps)(Plan *plan, const Multiply *multiply, const Method *method, const Method *fallback);
};

struct Sink {
  const char *header;
  int images;  // The results that it makes of each sum.
  // NULL, or whether results may leave through shared memory.
  bool (*may_stage)(const Problem *problem);
  // NULL, or sets its macros and EpilogueParameters.sink.
  void (*attach)(Step *step, void *parameters, const Multiply *multiply);
};

// The problem, turned as the source tiles it.
Problem source_tiled(const Source *source, const Problem *problem);

// The method's multiply, with the operands as they are.
Multiply multiply_of(const Method *method, const Problem *problem);

// The sweep for a multiply whose sink would take about as long as its tiles do.
int hopper_sweep(const Hardware *hardware, const Method *method, const Problem *problem);

UnitGrid multiply_grid(const Multiply *multiply);

// Whether the float64 tensor cores spend so little on a tile that its start and end count.
bool multiply_has_short_depth(const Multiply *multiply);

// How many of the grid's rows are worked on together.
int64_t multiply_band_rows(const Hardware *hardware, const Multiply *multiply, int residents);

// The units of work, each of `cluster` tiles.
int64_t multiply_units(const Multiply *multiply);

// A multiple of just those powers of two that divide every part of the depth.
INLINE int64_t multiply_common_depth(const Multiply *multiply) {
  return multiply->problem->k | (multiply->part_depth < multiply->problem->k ? multiply->part_depth : 0);
}

// The matrices that are expected to be read. Of many groups with few lines, some are empty.
Batch multiply_read_batch(const Problem *problem);

// Whether groups cut the lines of its operand a or b. A group begins anywhere, so no vector may run along
// the axis that they cut.
bool multiply_cuts_lines(const Multiply *multiply, const MatrixView *operand);
// The same of their depth. The split's halves have each group begin a stage.
bool multiply_cuts_depth(const Multiply *multiply);

// Whether the epilogue, unrolled over a thread's results, stays small enough to compile quickly.
bool multiply_epilogue_fits(const Multiply *multiply);

// Whether results may leave through shared memory.
bool multiply_may_stage(const Multiply *multiply);

// Fills in the macros and parameters that both tiled kernels have.
void multiply_attach(Step *step, MultiplyParameters *parameters, const Plan *plan, const Multiply *multiply,
                     int residents);
