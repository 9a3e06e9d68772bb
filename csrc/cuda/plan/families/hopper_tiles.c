#include "cuda/plan/families/hopper_tiles.h"

enum { STEP = 8, WIDEST = 256, MOST_PARTS = 4, MOST_WAVES = 8 };

// Those that every part can take are in the family's own table.
#define IS_COMMON(rows, columns) \
  ((rows) <= 128 && ((columns) % 64 == 0 || ((rows) == 128 && (columns) == 160)))
// wgmma has only every other width for integers.
#define ARITHMETICS(columns) \
  (1 << ARITHMETIC_HALF | ((columns) % 16 ? 0 : 1 << ARITHMETIC_INTEGER | 1 << ARITHMETIC_TF32))
#define TILE(rows, columns, cluster, variant, abreast)                \
  {IS_COMMON(rows, columns) && !(abreast) ? 0 : ARITHMETICS(columns), \
   rows,                                                              \
   columns,                                                           \
   16,                                                                \
   columns,                                                           \
   SWIZZLE_BYTES,                                                     \
   cluster,                                                           \
   1,                                                                 \
   1,                                                                 \
   variant,                                                           \
   false,                                                             \
   abreast}
#define CLUSTERS(rows, columns)                                                        \
  TILE(rows, columns, 2, "_cluster", false), TILE(rows, columns, 2, "_abreast", true), \
      TILE(rows, columns, 1, NULL, false)
#define WIDTHS(rows, widest)                                                                    \
  CLUSTERS(rows, widest), CLUSTERS(rows, (widest) - STEP), CLUSTERS(rows, (widest) - 2 * STEP), \
      CLUSTERS(rows, (widest) - 3 * STEP)
#define MIDDLE(rows) WIDTHS(rows, 192), WIDTHS(rows, 160), WIDTHS(rows, 128), WIDTHS(rows, 96)
#define WIDE(rows) WIDTHS(rows, 256), WIDTHS(rows, 224), MIDDLE(rows)
#define NARROW(rows) WIDTHS(rows, 64), CLUSTERS(rows, 32), CLUSTERS(rows, 24), CLUSTERS(rows, 16)
static const Tile tiles[] = {CLUSTERS(192, 200), MIDDLE(192),      WIDE(128),
                             NARROW(128),        WIDE(64),         NARROW(64),
                             WIDTHS(256, 192),   WIDTHS(256, 160), WIDTHS(256, 128)};

// The waves of blocks that a width makes. Of less than one, minus the parts of the depth that would fill it.
static int64_t waves(const Hardware *hardware, const Problem *problem, const Tile *tile, int columns) {
  const int64_t capacity = hardware->multiprocessors / tile->cluster;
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
