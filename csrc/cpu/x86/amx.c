// AMX, as a unit of blocks.h: four tiles of sums, from two of a and two of b.
#include "cpu/processor.h"
#if BUILDS_RECENT_X86
#include "cpu/x86/amx_instructions.h"
#include "cpu/x86/blocks.h"

enum { TILE_ROWS = 16, SUMS_STRIDE = sizeof(BlockSums) / BLOCK_SIDE };

// Rows and columns past the edge are whatever the scratch memory holds, and no other sum depends on them.
#define DEFINE_BLOCK_KERNEL(kind)                                                                        \
  static void multiply_##kind(BlockSums block, const Strip *strip, int rows) {                           \
    const bool tall = rows > TILE_ROWS, wide = strip->columns > TILE_ROWS;                               \
    const int64_t stride = strip->a_row_stride;                                                          \
    TILE_ZERO(0);                                                                                        \
    TILE_ZERO(1);                                                                                        \
    TILE_ZERO(2);                                                                                        \
    TILE_ZERO(3);                                                                                        \
    for (int64_t step = 0; step < strip->steps; step += BLOCK_STEPS) {                                   \
      const char *a = strip->a + 4 * step, *b = strip->b + step * PANEL_STEP_BYTES;                      \
      TILE_LOAD(4, a, stride);                                                                           \
      TILE_STREAM(6, b, PANEL_STEP_BYTES);                                                               \
      TILE_MULTIPLY_ADD(kind, 0, 4, 6);                                                                  \
      if (wide) TILE_STREAM(7, b + CACHE_LINE, PANEL_STEP_BYTES);                                        \
      if (wide) TILE_MULTIPLY_ADD(kind, 1, 4, 7);                                                        \
      if (tall) TILE_LOAD(5, a + TILE_ROWS * stride, stride);                                            \
      if (tall) TILE_MULTIPLY_ADD(kind, 2, 5, 6);                                                        \
      if (tall && wide) TILE_MULTIPLY_ADD(kind, 3, 5, 7);                                                \
      for (int turn = 0; strip->prefetcher && turn < 2; turn++) prefetcher_take_turn(strip->prefetcher); \
    }                                                                                                    \
    TILE_STORE(0, &block[0][0], SUMS_STRIDE);                                                            \
    if (wide) TILE_STORE(1, &block[0][TILE_ROWS], SUMS_STRIDE);                                          \
    if (tall) TILE_STORE(2, &block[TILE_ROWS][0], SUMS_STRIDE);                                          \
    if (tall && wide) TILE_STORE(3, &block[TILE_ROWS][TILE_ROWS], SUMS_STRIDE);                          \
  }
DEFINE_BLOCK_KERNEL(bf16ps)
DEFINE_BLOCK_KERNEL(bssd)
DEFINE_BLOCK_KERNEL(bsud)
DEFINE_BLOCK_KERNEL(busd)
DEFINE_BLOCK_KERNEL(buud)

// The configuration is the thread's, and other libraries change it. Tiles left in use slow every context
// switch.
static void multiply_band(const Strip *strip, const MultiplyAdd *multiply_add, int rows) {
  static const struct {
    uint8_t palette, reserved[15];
    uint16_t row_bytes[16];
    uint8_t rows[16];
  } configuration = {.palette = 1, .row_bytes = {[0 ... 7] = CACHE_LINE}, .rows = {[0 ... 7] = TILE_ROWS}};
  TILES_CONFIGURE(configuration);
  blocks_multiply(strip, multiply_add, rows);
  TILES_RELEASE();
}

static const BlockLoops loops = {blocks_fetch_a, blocks_fetch_b, multiply_band};

// A step of one vector is a sixteenth of a cycle at best. Slices make ten such products, or 36.
#define AMX(a, b, sum, group, products, kind) \
  &(const MultiplyAdd)BLOCK_MULTIPLY_ADD(a, b, sum, group, 0.12 * (products), loops, multiply_##kind)
const BlockUnit amx_unit = {.request = tiles_request,
                            .bfloat16 = AMX(TYPE_BFLOAT16, TYPE_BFLOAT16, TYPE_FLOAT32, 2, 1, bf16ps),
                            .bytes = {{AMX(TYPE_UINT8, TYPE_UINT8, TYPE_INT32, 4, 1, buud),
                                       AMX(TYPE_UINT8, TYPE_INT8, TYPE_INT32, 4, 1, busd)},
                                      {AMX(TYPE_INT8, TYPE_UINT8, TYPE_INT32, 4, 1, bsud),
                                       AMX(TYPE_INT8, TYPE_INT8, TYPE_INT32, 4, 1, bssd)}},
                            .int32 = AMX(TYPE_INT32, TYPE_INT32, TYPE_INT32, 4, 10, buud),
                            .int64 = AMX(TYPE_INT64, TYPE_INT64, TYPE_INT64, 4, 36, buud)};
#endif
