// float8 codes on both sides, with a scale for each line and stage. A stage's sums leave the tensor cores
// anyway, and are scaled as they do. Beside the copy engine's thread, a warp for each operand brings the
// scales into the stage's notes.
//
// Macros: A_SCALE_TYPE and B_SCALE_TYPE; SCALE_COLUMNS, of b, that share a scale: 1, or a section's;
// A_SCALE_RUNS, whether a's lie in aligned vectors.
#pragma once
#include "kernels/instructions/async_copy.h"
#include "kernels/loops/stage_ring.h"
#include "kernels/multiply_add/accumulators.h"
#include "kernels/quantized/scaled_parameters.h"
#include "kernels/schedule/work.h"
#include "kernels/source/dense.h"

enum { COLUMN_SCALES = TILE_COLUMNS / SCALE_COLUMNS };
static_assert(NOTE_BYTES >= (TILE_ROWS + COLUMN_SCALES) * sizeof(float), "notes hold both operands' scales");

INLINE const char *scales_row(const BlockScales *scales, const Work *work, int64_t line) {
  int64_t block = MINIMUM(scales->first_line + line, scales->last_line);
  (void)divide(&block, &scales->lines);
  return matrix_at(&scales->view, block, 0) + matrix_batch_offset(&scales->view, work->batch);
}

// Of `count` scales, which are `apart` lines from each other, a lane brings every 32nd.
INLINE void scales_bring(const BlockScales *scales, const Work *work, Ring *ring, int64_t line, int apart,
                         int count, int place, ElementType type) {
  const int lane = thread_index() % 32;
  const char *rows[DIVIDE_UP(MAXIMUM(TILE_ROWS, COLUMN_SCALES), 32)];
  UNROLL (i, DIVIDE_UP(count, 32)) rows[i] = scales_row(scales, work, line + (32 * i + lane) * apart);
  ROLLED
  for (int depth = (int)work->depth_begin; depth < (int)work->depth_end; depth += TILE_DEPTH) {
    const int64_t offset = (depth >> scales->depth_shift) * scales->view.column_stride;
    ring_wait_empty(ring);
    UNROLL (i, DIVIDE_UP(count, 32)) {
      float *note = (float *)ring_notes(ring) + place + 32 * i + lane;
      if (32 * i + lane >= count) continue;
      if (type == TYPE_FLOAT32)
        async_copy((char *)note, rows[i] + offset, sizeof *note, sizeof *note, true);
      else if (type == TYPE_UINT8)
        *note = power_scale((uint8_t)rows[i][offset]);
      else
        *note = scalar_load(rows[i] + offset, type, 0, TYPE_FLOAT32).real32;
    }
    if (type == TYPE_FLOAT32)
      barrier_arrive_after_copies(ring_full(ring));
    else
      barrier_arrive(ring_full(ring));
    ring_increment_stage(ring);
  }
}

// The same for a's, where one vector holds a row's scales for several stages. The tensor cores use up shared
// memory's bandwidth, of which a gather takes a cycle for each row.
INLINE void scales_bring_runs(const BlockScales *scales, const Work *work, Ring *ring) {
  enum { ROWS = TILE_ROWS / 32 };
  const int64_t top = MINIMUM(work->row, scales->last_line);
  const char *first = scales_row(scales, work, top);
  ROLLED
  for (int depth = (int)work->depth_begin; depth < (int)work->depth_end; depth += SCALE_RUN * TILE_DEPTH) {
    uint32_t runs[ROWS][SCALE_RUN];
    const int lane = (int)disguised(thread_index() % 32);  // No registers are left to keep addresses in.
    UNROLL (i, ROWS)
      vector_load(runs[i],
                  first +
                      lesser(32 * i + lane, (uint32_t)(scales->last_line - top)) * scales->view.row_stride +
                      depth / TILE_DEPTH * sizeof(float),
                  sizeof runs[i]);
    UNROLL (stage, SCALE_RUN) {
      ring_wait_empty(ring);
      UNROLL (i, ROWS) ((uint32_t *)ring_notes(ring))[32 * i + lane] = runs[i][stage];
      barrier_arrive(ring_full(ring));
      ring_increment_stage(ring);
    }
  }
}

// One of the two warps writes its notes for all the stages of a tile.
INLINE void source_write_notes(const MultiplyParameters *parameters, const Work *work, Ring *ring, int warp) {
  const ScaledSource *source = (const ScaledSource *)parameters->source;
  if (warp == 0 && A_SCALE_RUNS)
    scales_bring_runs(&source->a, work, ring);
  else if (warp == 0)
    scales_bring(&source->a, work, ring, work->row, 1, TILE_ROWS, 0, A_SCALE_TYPE);
  else
    scales_bring(&source->b, work, ring, work->column, SCALE_COLUMNS, COLUMN_SCALES, TILE_ROWS, B_SCALE_TYPE);
}

// What a thread has of a stage's notes.
typedef struct {
  const float *columns;
  float rows[2], section[2];  // Its rows' scales, and those times the one that a section's columns share.
} StageScales;

enum { SCALES_OUTLAST_STAGE = SCALE_COLUMNS > 1 };

INLINE void source_read_notes(StageScales *scales, const char *notes) {
  UNROLL (i, 2)
    scales->rows[i] = ((const float *)notes)[thread_index() / 32 * 16 + lane_row() + row_offset(i)];
  scales->columns = (const float *)notes + TILE_ROWS;
}

INLINE void scales_clear(StageScales *scales) {
  UNROLL (i, 2) scales->section[i] = 0;
}

// Comes before the wait for the sums of the section from the tile's `column`.
INLINE void scales_prepare(StageScales *scales, int column) {
  if (SCALE_COLUMNS > 1)
    UNROLL (i, 2) scales->section[i] = scales->rows[i] * scales->columns[column / SCALE_COLUMNS];
}

INLINE void scales_add(const StageScales *scales, Real *totals, const Real *sums, int count, int column) {
  UNROLL (block, count / 4) {
    uint32_t pair[2];
    if (SCALE_COLUMNS == 1)
      vector_load(pair, (const char *)(scales->columns + column + 8 * block + lane_column()), sizeof pair);
    UNROLL (i, 4) {
      // The scales meet first: by one alone, a sum could overflow or vanish where the result does not.
      const float scale =
          SCALE_COLUMNS > 1 ? scales->section[i / 2] : scales->rows[i / 2] * float_from_bits(pair[i % 2]);
      totals[4 * block + i] = fmaf(sums[4 * block + i], scale, totals[4 * block + i]);
    }
  }
}
