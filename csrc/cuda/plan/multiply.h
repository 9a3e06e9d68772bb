// A multiply step, and the kernel families that can run one.
#pragma once
#include "cuda/plan/costs.h"
#include "cuda/plan/plan.h"

enum { RESERVED_SHARED_BYTES = 1024 };  // That the driver keeps for each block.

typedef struct {
  unsigned arithmetics;  // One bit for each that may use it.
  int rows, columns;
  int warp_rows, warp_columns;  // One warp's share. The direct kernel has no warps' shares.
  int depth_bytes;              // Of a stage.
  int cluster;                  // Hopper: blocks that share b.
  int residents;                // Hopper: blocks on a multiprocessor.
  int layers;  // Portable: warps that share a stage's depth, so that a small product's chain of additions is
               // short.
  const char *variant;  // NULL, or what tells it from another tile of its size in a kernel's name.
} Tile;

// The operand that the Hopper kernel's threads copy, in place of the copy engine.
typedef enum { COPIES_NEITHER, COPIES_A, COPIES_B } Copies;

typedef struct {
  const Problem *problem;  // For the shape of the result, the epilogue and `out`.
  const Tile *tile;
  int arithmetic;
  ElementType a_type, b_type, sum_type;  // As the multiply-add takes and keeps them.
  MatrixView a, b;                       // Lines by depth.
  int64_t parts, part_depth;             // With several parts, `out` has a matrix for each.
  Copies copies;
  bool triangle;
  bool masked;  // Whether only marked results are wanted.
  Marks marks;
  GuardedOperand guarded_a, guarded_b;
} Multiply;

// How a family takes an operand as it is.
typedef enum { NOT_TAKEN, TAKEN_SLOWLY, TAKEN } Intake;

typedef struct {
  const char *name;
  const Tile *tiles;
  int tile_count;
  bool (*offers)(const Hardware *hardware, const Problem *problem, int arithmetic);
  // NULL if every operand is TAKEN.
  Intake (*intake)(const Multiply *multiply, const MatrixView *operand, ElementType type);
  // How many tiles fill the GPU.
  int64_t (*capacity)(const Hardware *hardware, const Tile *tile);
  // False, with nothing added, if the tile does not fit the hardware.
  bool (*add_step)(Plan *plan, const Multiply *multiply);
  bool has_copiers;
} Family;

extern const Family hopper_family, portable_family, direct_family, outer_family;

// How many of a tile's columns one column of the result takes.
INLINE int multiply_column_spread(const Multiply *multiply) {
  return multiply->arithmetic == ARITHMETIC_SPLIT && TYPE_IS_COMPLEX(multiply->sum_type) ? 2 : 1;
}

// The result in units of work, or for a triangle in squares that hold several.
typedef struct {
  int64_t rows, columns, places;
  int side;  // The rows of the result in one of those rows.
} UnitGrid;

UnitGrid multiply_grid(const Multiply *multiply);

// How many of the grid's rows are worked on together.
int64_t multiply_band_rows(const Hardware *hardware, const Multiply *multiply, int residents);

// The units of work, each of `cluster` tiles.
int64_t multiply_units(const Multiply *multiply);

// Whether the epilogue, unrolled over a thread's results, stays small enough to compile quickly.
bool multiply_epilogue_fits(const Multiply *multiply);

// Whether results may leave through shared memory, where a triangle mirrors them after their epilogue.
bool multiply_may_stage(const Multiply *multiply);

// Fills in the macros and parameters that both tiled kernels have.
void multiply_attach(Step *step, MultiplyParameters *parameters, const Plan *plan, const Multiply *multiply,
                     int residents);
