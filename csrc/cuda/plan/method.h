// A method: one way to compute a problem, as the steps that it adds to a plan.
#pragma once
#include "cuda/plan/multiply.h"

typedef struct Scheme Scheme;

// A size or a place in a problem. Matrices are counted along the batch's slowest axis.
typedef struct {
  int64_t matrices, rows, columns, depth;
} Extent;

typedef struct {
  const Family *family;  // NULL when there is nothing to multiply.
  const Tile *tile;
  int arithmetic;
  int64_t part_depth;  // Under k, partial sums go to the workspace and a finish step adds them.
  int repacks;  // Bit 0 for a, bit 1 for b: pack it, though the family would take it, slowly, as it is.
  Copies copies;
  bool triangle;
  // For the split: the portable kernel's tile and arithmetic that make what the guard gives up.
  const Tile *native_tile;
  int native_arithmetic;
  // With a scheme, the first fields describe its 8-bit products, and the native method may be a fuller one.
  const Scheme *scheme;
  Extent panel;
  int64_t native_part_depth;
  int native_repacks;
  bool native_triangle;
} Method;

// False if the method does not suit the problem; the plan is then of no use.
bool method_add_steps(Plan *plan, const Problem *problem, const Method *method);

void method_name(char name[GPU_NAME_BYTES], const Problem *problem, const Method *method);
