// AMX in plain C, which takes the real header's place for processors that lack it. It aborts on tiles that
// are used without permission or a configuration, and says at exit whether any multiplied.
#pragma once
#include <math.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/platform.h"

static _Thread_local uint8_t tiles[8][16][64];
static _Thread_local bool configured;
static atomic_bool permitted, multiplied;

static inline void tile_move(int tile, char *address, int64_t stride, bool stores) {
  if (!configured) abort();
  for (int row = 0; row < 16; row++, address += stride)
    memcpy(stores ? address : (char *)tiles[tile][row], stores ? (char *)tiles[tile][row] : address, 64);
}

static inline float flushed(float x) {
  return fpclassify(x) == FP_SUBNORMAL ? 0 : x;
}

static inline float bfloat16_at(const uint8_t *bytes) {
  float x;
  memcpy(&x, (uint8_t[]){0, 0, bytes[0], bytes[1]}, sizeof x);
  return flushed(x);
}

static inline void tile_multiply_add(const char *kind, int sums, int a, int b) {
  if (!configured) abort();
  multiplied = true;
  for (size_t row = 0; row < 16; row++)
    for (size_t column = 0; column < 16; column++) {
      union {
        float real;
        uint32_t whole;
      } sum;
      memcpy(&sum, &tiles[sums][row][4 * column], sizeof sum);
      for (size_t i = 0; i < 64; i += kind[1] == 'f' ? 2 : 1) {
        const uint8_t *x = &tiles[a][row][i], *y = &tiles[b][i / 4][4 * column + i % 4];
        if (kind[1] == 'f')
          sum.real = flushed(fmaf(bfloat16_at(x), bfloat16_at(y), sum.real));
        else
          sum.whole += (kind[1] == 's' ? (int8_t)*x : *x) * (kind[2] == 's' ? (int8_t)*y : *y);
      }
      memcpy(&tiles[sums][row][4 * column], &sum, sizeof sum);
    }
}

static inline void tiles_configure(const uint8_t bytes[64]) {
  for (int i = 0; i < 64; i++)
    if (!permitted || bytes[i] != (i == 0 ? 1 : i / 16 == 1 && i % 2 == 0 ? 64 : i / 8 == 6 ? 16 : 0))
      abort();
  configured = true;
}

#define TILE_ZERO(tile) memset(tiles[tile], 0, sizeof tiles[tile])
#define TILE_LOAD(tile, address, stride) tile_move(tile, (char *)(address), stride, false)
#define TILE_STREAM TILE_LOAD
#define TILE_STORE(tile, address, stride) tile_move(tile, (char *)(address), stride, true)
#define TILE_MULTIPLY_ADD(kind, sums, a, b) tile_multiply_add(#kind, sums, a, b)
#define TILES_CONFIGURE(configuration) tiles_configure((const uint8_t *)&(configuration))
#define TILES_RELEASE() (configured = false)

static inline bool tiles_exist(void) {
  return true;
}

static inline bool tiles_request(void) {
  return permitted = !getenv("REFUSE_TILES");
}

__attribute__((destructor)) static void report_tiles(void) {
  if (multiplied) puts("tiles multiplied");
}
