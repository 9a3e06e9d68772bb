// A task rounds a patch of whole blocks, in two passes over its tiles. Each column has its own largest
// magnitude, and then its own copy of the scale, so that the loops are the same for blocks of any shape.
#include "cpu/quantize.h"

#include "core/quantize.h"
#include "core/threads.h"
#include "cpu/copy.h"
#include "cpu/processor.h"

enum { TILE_ROWS = 16, TILE_COLUMNS = 512, WORKER_ELEMENTS = 1 << 14 };

typedef struct {
  const Coding *coding;
  const MatrixView *x;
  int64_t rows, columns, down, across;  // Of a patch, and how many a matrix has.
} Rounding;

// For each of a patch's blocks: the bits of its largest magnitude, and then of its scale.
typedef uint32_t BlockBits[TILE_ROWS][TILE_COLUMNS];

// A row of a tile, whose place is within the patch.
typedef struct {
  const Coding *coding;
  const float *x;
  int64_t column;
  int count;
  uint32_t *blocks;
  ALIGNED(CACHE_LINE) uint32_t columns[TILE_COLUMNS];
} TileRow;

static void measure_row(TileRow *row, bool begins_blocks, bool ends_blocks) {
  const Loops *loops = processor()->set.loops;
  const int64_t width = row->coding->block_columns;
  if (begins_blocks) memset(row->columns, 0, row->count * sizeof(uint32_t));
  loops->magnitudes(row->columns, row->x, row->count);
  for (int64_t i = 0, block = row->column / width; ends_blocks && i < row->count; block++) {
    int32_t largest = (int32_t)row->blocks[block];
    for (const int64_t end = MINIMUM(row->count, (block + 1) * width - row->column); i < end; i++)
      largest = MAXIMUM(largest, (int32_t)row->columns[i]);
    row->blocks[block] = (uint32_t)largest;
  }
}

static void encode_row(char *codes, TileRow *row, bool begins_blocks) {
  const int64_t width = row->coding->block_columns;
  for (int64_t i = 0, block = row->column / width; begins_blocks && i < row->count; block++) {
    const uint32_t scale = row->blocks[block];
    for (const int64_t end = MINIMUM(row->count, (block + 1) * width - row->column); i < end; i++)
      row->columns[i] = scale;
  }
  processor()->set.loops->codes[row->coding->format]((uint8_t *)codes, row->x, row->columns, row->count);
}

// Measures the patch `x`, or with `values` encodes it.
static void pass_over(BlockBits blocks, const Coding *coding, const MatrixView *x, const MatrixView *values) {
  ALIGNED(CACHE_LINE) float room[TILE_ROWS * TILE_COLUMNS];
  const bool plain = x->type == TYPE_FLOAT32 && !x->flags && matrix_has_contiguous_rows(x);
  const int64_t height = coding->block_rows;
  TileRow row;
  row.coding = coding;
  for (row.column = 0; row.column < x->columns; row.column += TILE_COLUMNS) {
    for (int64_t top = 0; top < x->rows; top += TILE_ROWS) {
      const MatrixView given = matrix_subview(x, top, row.column, TILE_ROWS, TILE_COLUMNS);
      const MatrixView tile = plain ? given
                                    : matrix_of_rows((char *)room, given.rows, given.columns,
                                                     given.columns * (int64_t)sizeof(float), TYPE_FLOAT32);
      if (!plain) cpu_copy_matrix(&tile, &given);
      for (int64_t i = top; i < top + tile.rows; i++) {
        row.x = (const float *)matrix_at(&tile, i - top, 0), row.count = (int)tile.columns;
        row.blocks = blocks[i / height];
        if (values)
          encode_row(matrix_at(values, i, row.column * FORMAT_BITS(coding->format) / 8), &row,
                     i % height == 0);
        else
          measure_row(&row, i % height == 0, i % height == height - 1 || i == x->rows - 1);
      }
    }
  }
}

static Status round_patch(void *context, int64_t index, int worker) {
  (void)worker;
  const Rounding *rounding = context;
  const Coding *coding = rounding->coding;
  const int64_t band = index / rounding->across, row = band % rounding->down * rounding->rows,
                column = index % rounding->across * rounding->columns;
  const QuantizedUnit first =
      unit_open(coding, rounding->x, batch_coordinate(&coding->batch, band / rounding->down),
                row / coding->block_rows, column / coding->block_columns, 1, 0, 1);
  const MatrixView x = matrix_subview(&first.x, row, column, rounding->rows, rounding->columns),
                   values = matrix_subview(&first.values, row, column * FORMAT_BITS(coding->format) / 8,
                                           x.rows, x.columns);
  const int64_t down = DIVIDE_UP(x.rows, coding->block_rows),
                across = DIVIDE_UP(x.columns, coding->block_columns);
  BlockBits blocks;
  for (int64_t i = 0; i < down; i++) memset(blocks[i], 0, across * sizeof(uint32_t));
  pass_over(blocks, coding, &x, NULL);
  QuantizedUnit unit = first;
  for (int64_t i = 0; i < down; i++)
    for (int64_t j = 0; j < across; j++) {
      unit.block_row = first.block_row + i, unit.block_column = first.block_column + j;
      blocks[i][j] = float_bits(unit_scale(&unit, 0, blocks[i][j], coding->format));
    }
  pass_over(blocks, coding, &x, &values);
  return STATUS_OK;
}

Status cpu_quantize(const Coding *coding, const MatrixView *x) {
  const int64_t height = coding->block_rows, width = unit_blocks(coding) * coding->block_columns;
  Rounding rounding = {coding, x, MAXIMUM(1, TILE_ROWS / height) * height,
                       .columns = MAXIMUM(1, TILE_COLUMNS / width) * width};
  rounding.down = DIVIDE_UP(x->rows, rounding.rows),
  rounding.across = DIVIDE_UP(x->columns, rounding.columns);
  const int64_t matrices = batch_count(&coding->batch),
                worthwhile = matrices * x->rows * x->columns / WORKER_ELEMENTS;
  return threads_run(round_patch, &rounding, matrices * rounding.down * rounding.across,
                     (int)MAXIMUM(1, MINIMUM(worthwhile, threads_available())));
}
