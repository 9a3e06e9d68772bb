#include "cuda/plan/families/hopper_tiles.h"

enum { STEP = 8, WIDEST = 256, MOST_PARTS = 4, MOST_WAVES = 8 };

// The family's own table has these, for every part.
#define IS_COMMON(height, width) \
  ((height) <= 128 && ((width) % 64 == 0 || ((height) == 128 && (width) == 160)))
#define TILE(height, width, blocks, in_pairs, suffix)                                 \
  {.arithmetics = IS_COMMON(height, width) && !(in_pairs) ? 0 : 1 << ARITHMETIC_HALF, \
   .rows = (height),                                                                  \
   .columns = (width),                                                                \
   .warp_rows = 16,                                                                   \
   .warp_columns = (width),                                                           \
   .depth_bytes = SWIZZLE_BYTES,                                                      \
   .cluster = (blocks),                                                               \
   .residents = 1,                                                                    \
   .layers = 1,                                                                       \
   .variant = (suffix),                                                               \
   .abreast = (in_pairs)}
#define CLUSTERS(rows, columns)                                                       \
  TILE(rows, columns, 4, true, "_square"), TILE(rows, columns, 2, false, "_cluster"), \
      TILE(rows, columns, 2, true, "_abreast"), TILE(rows, columns, 1, false, NULL)
#define WIDTHS(rows, widest)                                                                    \
  CLUSTERS(rows, widest), CLUSTERS(rows, (widest) - STEP), CLUSTERS(rows, (widest) - 2 * STEP), \
      CLUSTERS(rows, (widest) - 3 * STEP)
#define MIDDLE(rows) WIDTHS(rows, 192), WIDTHS(rows, 160), WIDTHS(rows, 128), WIDTHS(rows, 96)
#define WIDE(rows) WIDTHS(rows, 256), WIDTHS(rows, 224), MIDDLE(rows)
#define NARROW(rows) WIDTHS(rows, 64), CLUSTERS(rows, 32), CLUSTERS(rows, 24), CLUSTERS(rows, 16)
// ptxas must fit an instruction into the registers that a thread starts with, so three warpgroups end at 200.
static const Tile tiles[] = {CLUSTERS(192, 200), MIDDLE(192),      WIDE(128),
                             NARROW(128),        WIDE(64),         NARROW(64),
                             WIDTHS(256, 192),   WIDTHS(256, 160), WIDTHS(256, 128)};

// The waves of blocks that a width makes. Of less than one, minus the parts of the depth that would fill it.
static int64_t waves(const Hardware *hardware, const Problem *problem, const Tile *tile, int columns) {
  const int64_t capacity = tile_clusters(hardware, tile);
  const int64_t units = DIVIDE_UP(problem->m, tile->rows * tile_blocks_down(tile)) *
                        DIVIDE_UP(problem->n, columns * tile_blocks_across(tile)) *
                        batch_count(&problem->batch);
  return units > capacity ? DIVIDE_UP(units, capacity) : -MINIMUM(capacity / units, MOST_PARTS + 1);
}

static bool suits(const Hardware *hardware, const Problem *problem, const Tile *tile) {
  if (tile->rows > 64 && problem->m <= tile->rows - 64) return false;
  const int64_t own = waves(hardware, problem, tile, tile->columns);
  if (own > MOST_WAVES || own > 2 * MAXIMUM(1, waves(hardware, problem, tile, WIDEST))) return false;
  // It must be the narrowest to make so few, among all widths or among those that keep boxes aligned.
  for (int step = STEP; step <= 64 && tile->columns % step == 0; step *= 2)
    if (tile->columns > step && waves(hardware, problem, tile, tile->columns - step) != own) return true;
  return false;
}

const FittedTiles hopper_fitted_tiles = {tiles, COUNT_OF(tiles), suits};
