// How a host product is cut into panels, and the Problem that the GPU is given at each step. Pure geometry.
#pragma once
#include "core/problem.h"

// Whether b has the same bytes as a, conjugation and sign aside.
typedef enum { UNRELATED, B_IS_A, B_IS_A_TRANSPOSED } Kinship;

// A problem as a nest of loops.
typedef struct {
  Problem problem;
  int64_t extents[AXES];  // K counts as 1 when it is 0.
  Kinship kinship;
  bool symmetric;  // Only blocks on and below the diagonal are multiplied; the others mirror their sums.
  bool plain;      // The result is the sums themselves, so they can grow in its place.
} Nest;

// Folds the batch where it can. The outer loop is always over rows, so transposing puts it over the columns.
// A reduction's band stays as it is, but has no `out`.
void nest_describe(Nest *nest, const Problem *problem, bool transposed);

// On the GPU each operand has some slots, of one panel each, which act as a cache.
typedef struct {
  int64_t panel[AXES];
  bool transposed;  // Whether its nest is.
  bool shared;      // b's panels are found among a's.
  int slots[ROLES];
  int64_t slot_bytes[ROLES], sums_bytes, workspace_bytes;  // Multiples of 256.
  int64_t tally_parts, tally_bytes;  // Of a reduction, whose Partials stay on the GPU to the end.
  int64_t bytes;                     // All of these.
  double moved_bytes, seconds;       // Estimates.
} Tiling;

// A block of the result is multiplied panel by panel along K. If its sums were kept aside, it is then
// finished: the epilogue is applied to them, once. So is its mirror image, if the sums are symmetric.
typedef enum { MULTIPLY, FINISH, FINISH_MIRROR } Phase;

// Whether every block's sums are kept aside.
bool nest_finishes_apart(const Nest *nest, const Tiling *tiling);

// All zero is the first step.
typedef struct {
  int64_t origin[AXES];
  Phase phase;
} PanelStep;

// False after the last step.
bool step_advance(PanelStep *step, const Nest *nest, const Tiling *tiling);
int64_t step_count(const Nest *nest, const Tiling *tiling);

bool step_uses(const PanelStep *step, int role, const Nest *nest, const Tiling *tiling);
// Whether it leaves a block of `out` to be downloaded.
bool step_completes_block(const PanelStep *step, const Nest *nest, const Tiling *tiling);

// The part of an operand that a step needs.
typedef struct {
  int owner;          // The operand in whose slots it is kept.
  int64_t key[AXES];  // Equal for equal panels of that owner.
  Batch batch;
  MatrixView host, gpu;  // The owner's, to copy one to the other. `gpu` has no data yet.
} TensorPanel;

void step_panel(TensorPanel *panel, const PanelStep *step, int role, const Nest *nest, const Tiling *tiling);

// The bytes of the largest panel of an operand, were it of this type.
int64_t panel_bytes(const Nest *nest, int role, ElementType type, const int64_t panel[AXES]);

// The step's work, given where its operands' panels and the sums lie on the GPU.
void step_problem(Problem *problem, const PanelStep *step, char *const addresses[ROLES], char *sums,
                  const Nest *nest, const Tiling *tiling);
