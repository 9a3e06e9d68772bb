#include "cuda/plan/families/hopper_tiles.h"

#include "cuda/plan/forms.h"

enum { STEP = 8, WIDEST = 256, MOST_PARTS = 4, MOST_WAVES = 8 };

// The family's own table has these, for every part.
#define IS_COMMON(height, width) \
  ((height) <= 128 && ((width) % 64 == 0 || ((height) == 128 && (width) == 160)))
#define TILE(height, width, blocks, across, suffix)                                                  \
  {.arithmetics = IS_COMMON(height, width) && (blocks) <= 2 && !(across) ? 0 : 1 << ARITHMETIC_HALF, \
   .rows = (height),                                                                                 \
   .columns = (width),                                                                               \
   .warp_rows = 16,                                                                                  \
   .warp_columns = (width),                                                                          \
   .depth_bytes = SWIZZLE_BYTES,                                                                     \
   .cluster = (blocks),                                                                              \
   .residents = 1,                                                                                   \
   .layers = 1,                                                                                      \
   .variant = (suffix),                                                                              \
   .abreast = (across)}
#define CLUSTERS(rows, columns)                                                        \
  TILE(rows, columns, 4, 0, "_cluster4"), TILE(rows, columns, 4, 4, "_abreast4"),      \
      TILE(rows, columns, 4, 2, "_square"), TILE(rows, columns, 2, false, "_cluster"), \
      TILE(rows, columns, 2, 2, "_abreast"), TILE(rows, columns, 1, false, NULL)
#define WIDTHS(rows, widest)                                                                    \
  CLUSTERS(rows, widest), CLUSTERS(rows, (widest) - STEP), CLUSTERS(rows, (widest) - 2 * STEP), \
      CLUSTERS(rows, (widest) - 3 * STEP)
#define MIDDLE(rows) WIDTHS(rows, 192), WIDTHS(rows, 160), WIDTHS(rows, 128), WIDTHS(rows, 96)
#define WIDE(rows) WIDTHS(rows, 256), WIDTHS(rows, 224), MIDDLE(rows)
#define NARROW(rows) WIDTHS(rows, 64), CLUSTERS(rows, 32), CLUSTERS(rows, 24), CLUSTERS(rows, 16)
// ptxas must fit an instruction into the registers that a thread starts with, so three warpgroups end at 200.
static const Tile tiles[] = {CLUSTERS(192, 200), MIDDLE(192), WIDE(128),  NARROW(128),
                             WIDE(64),           NARROW(64),  MIDDLE(256)};

// The waves of blocks that a width makes. Of less than one, minus the parts of the depth that would fill it.
static int64_t waves(const Hardware *hardware, const Problem *problem, const Tile *tile, int columns) {
  const int64_t capacity = tile_clusters(hardware, tile);
  const int64_t units = DIVIDE_UP(problem->m, tile->rows * tile_blocks_down(tile)) *
                        DIVIDE_UP(problem->n, columns * tile_blocks_across(tile)) *
                        batch_count(&problem->batch);
  return units > capacity ? DIVIDE_UP(units, capacity) : -MINIMUM(capacity / units, MOST_PARTS + 1);
}

// It must be the narrowest to make so few, among all widths or among those that keep boxes aligned.
static bool is_narrowest(const Hardware *hardware, const Problem *problem, const Tile *tile, int64_t own) {
  const int step = MINIMUM(tile->columns & -tile->columns, 64);
  const int narrower = tile->columns - (step < tile->columns ? step : step / 2);
  return waves(hardware, problem, tile, narrower) != own;
}

// Of a stage, for each line. Neighbouring multiprocessors share what they load, unless it starts inside a
// sector.
static double line_cycles(const MatrixView *operand, int lines) {
  return view_rows_are_crowded(operand) || (!view_is_row_major(operand) && lines % 16) ? 4.5 : 2;
}

static double rough_cycles(const Hardware *hardware, const Problem *problem, const Tile *tile) {
  enum { FINISH_CYCLES = 4000 };
  if (tile->rows > 64 && problem->m <= tile->rows - 64) return 0;
  const int64_t own = waves(hardware, problem, tile, tile->columns);
  if (own > MOST_WAVES || !is_narrowest(hardware, problem, tile, own) ||
      own > 2 * MAXIMUM(1, waves(hardware, problem, tile, WIDEST)))
    return 0;
  const MatrixView b = matrix_transpose(&problem->b);
  const double area = tile->rows * tile->columns,
               loading = line_cycles(&problem->a, tile->rows) * (double)MINIMUM(tile->rows, problem->m) /
                             tile_blocks_across(tile) +
                         line_cycles(&b, tile->columns) * (double)MINIMUM(tile->columns, problem->n) /
                             tile_blocks_down(tile);
  const double multiplying = overlapped(area / 32, loading) * ceil((double)problem->k / 64),
               storing = area / 16,
               starting = __builtin_ctz(tile->cluster) * costs.cluster_seconds * hardware->clock_hertz;
  return starting +
         (own > 0 ? (double)own * (multiplying + storing)
                  : storing + MINIMUM(multiplying, multiplying / (double)-own + 3 * storing + FINISH_CYCLES));
}

const FittedTiles hopper_fitted_tiles = {tiles, COUNT_OF(tiles), rough_cycles};
