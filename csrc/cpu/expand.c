// A stretch of columns at a time: each row's codes become levels, and those meet their blocks' factors.
#include "cpu/expand.h"

#include <stdlib.h>

#include "cpu/copy.h"
#include "cpu/processor.h"

// What lies along columns is transposed in bands of this height. Narrower blocks are not worth a loop each.
enum { MOST_COLUMNS = 1024, BAND_ELEMENTS = 4096, TURNED_ROWS = 16, LEAST_SPAN = 8 };

// What the rows of a stretch share.
typedef struct {
  const Coding *coding;
  ElementType type;
  int64_t column, first_block, block_count;
  LevelRun run;
  ALIGNED(CACHE_LINE) float levels[MOST_COLUMNS + 2];
  ALIGNED(CACHE_LINE) char scales[MOST_COLUMNS * sizeof(double)], zeros[MOST_COLUMNS * sizeof(double)];
  int32_t blocks[MOST_COLUMNS];
} Stretch;

void cpu_expand_factors(char *to, ElementType type, const Coding *coding, const CodedRow *row, bool of_zeros,
                        int64_t first, int64_t count) {
  const MatrixView *view = of_zeros ? &coding->zeros : &coding->scales;
  const char *from = (of_zeros ? row->zeros : row->scales) + first * view->column_stride;
  const bool plain = matrix_has_contiguous_rows(view) && !view->flags,
             powers = !of_zeros && view->type == TYPE_UINT8;
  if (plain && !powers)
    convert_run(to, type, from, view->type, count);
  else if (plain && type == TYPE_FLOAT32)
    processor()->set.weighers->powers((float *)to, (const uint8_t *)from, count);
  else
    for (int64_t i = 0; i < count; i++)
      run_store(
          to, i,
          of_zeros ? coded_zero(coding, row, first + i, type) : coded_scale(coding, row, first + i, type),
          type);
}

static void stretch_open(Stretch *stretch, const MatrixView *from) {
  const Coding *coding = stretch->coding;
  const int count = (int)from->columns;
  const int32_t *places = coding->places;
  const int64_t width = coding->block_columns, column = coded_coordinate(coding, from->data, 0);
  stretch->column = column, stretch->first_block = places ? 0 : column / width;
  stretch->block_count =
      places ? coding->scales.columns : (column + count - 1) / width + 1 - stretch->first_block;
  const int skipped = places ? 0 : (int)(column % (8 / FORMAT_BITS(coding->format)));
  stretch->run = (LevelRun){stretch->levels + skipped, stretch->scales, stretch->zeros, NULL, count, width,
                            width - column % width};
  if (places || width < LEAST_SPAN) stretch->run.blocks = stretch->blocks;
  for (int i = 0; stretch->run.blocks && i < count; i++)
    stretch->blocks[i] = (int32_t)((places ? places[column + i] : column + i) / width - stretch->first_block);
  for (int64_t i = 0; !coding->zeros.data && i < stretch->block_count; i++)
    run_store(stretch->zeros, i, coded_zero(coding, NULL, 0, stretch->type), stretch->type);
}

// The codes of an array that has an order, packed as if it had none.
static void gather_codes(uint8_t *restrict bytes, const Stretch *stretch, const CodedRow *row) {
  const int32_t *places = stretch->coding->places + stretch->column;
  const uint8_t *values = (const uint8_t *)row->values;
  const int64_t stride = stretch->coding->values.column_stride;
  const int count = stretch->run.count;
  if (FORMAT_BITS(stretch->coding->format) == 8) {
    for (int i = 0; i < count; i++) bytes[i] = values[places[i] * stride];
    return;
  }
  for (int i = 0; i < count; i += 2) {
    const int32_t low = places[i], high = places[MINIMUM(i + 1, count - 1)];
    bytes[i / 2] = (uint8_t)((values[(low >> 1) * stride] >> 4 * (low & 1) & 15) |
                             values[(high >> 1) * stride] >> 4 * (high & 1) << 4);
  }
}

// `to` has contiguous rows of the working type. The rows of `from` are neighbours in the array.
static void expand_band(const MatrixView *to, const MatrixView *from, Stretch *stretch) {
  const Coding *coding = stretch->coding;
  const Loops *loops = processor()->set.loops;
  const int halves = FORMAT_BITS(coding->format) == 4;
  const int64_t first = stretch->column >> halves,
                bytes = (stretch->run.levels - stretch->levels + from->columns + halves) >> halves;
  ALIGNED(CACHE_LINE) char room[BAND_ELEMENTS];
  MatrixView codes = coding->values;
  codes.data = (char *)coding_locate(coding, from->data).values + first * codes.column_stride;
  codes.rows = from->rows, codes.columns = bytes;
  if (coding->places || codes.column_stride != 1) {
    const MatrixView gathered = matrix_of_rows(room, from->rows, bytes, bytes, codes.type);
    if (!coding->places) copy_bits(&gathered, &codes);
    codes = gathered;
  }
  for (int64_t i = 0; i < from->rows; i++) {
    const CodedRow row = coding_locate(coding, matrix_at(from, i, 0));
    uint8_t *own = (uint8_t *)matrix_at(&codes, i, 0);
    if (coding->places) gather_codes(own, stretch, &row);
    loops->levels[coding->format](stretch->levels, own, (int)bytes);
    for (int of_zeros = 0; of_zeros <= (row.zeros != NULL); of_zeros++)
      cpu_expand_factors(of_zeros ? stretch->zeros : stretch->scales, stretch->type, coding, &row, of_zeros,
                         stretch->first_block, stretch->block_count);
    loops->weights(matrix_at(to, i, 0), &stretch->run, stretch->type);
  }
}

static void expand_singly(const MatrixView *to, const MatrixView *from, const Coding *coding) {
  for (int64_t i = 0; i < from->rows; i++)
    for (int64_t j = 0; j < from->columns; j++) {
      const CodedRow row = coding_locate(coding, matrix_at(from, i, j));
      run_store(matrix_at(to, i, 0), j, coded_element(coding, &row, row.column, to->type), to->type);
    }
}

void cpu_expand_matrix(const MatrixView *to, const MatrixView *from, const Coding *coding) {
  const bool flipped = !coded_view_runs_along(from);
  const MatrixView target = flipped ? matrix_transpose(to) : *to,
                   source = flipped ? matrix_transpose(from) : *from;
  const bool singly =
      !coded_view_runs_along(&source) || (coding->places && coding->scales.columns > MOST_COLUMNS);
  const bool turns = !matrix_has_contiguous_rows(&target) || llabs(coding->values.column_stride) > 1;
  const bool has_neighbours = source.row_stride == (int64_t)1 << coding->shifts[1];
  const int64_t columns =
                    MAXIMUM(1, MINIMUM(source.columns, turns ? BAND_ELEMENTS / TURNED_ROWS : MOST_COLUMNS)),
                rows = has_neighbours ? BAND_ELEMENTS / columns : 1;
  Stretch stretch;
  stretch.coding = coding, stretch.type = coding_working_type(coding, to->type);
  const bool in_place = target.type == stretch.type && !target.flags && matrix_has_contiguous_rows(&target);
  ALIGNED(CACHE_LINE) char room[BAND_ELEMENTS * sizeof(double)];
  for (int64_t column = 0; column < source.columns; column += columns) {
    for (int64_t row = 0; row < source.rows; row += rows) {
      const MatrixView to_band = matrix_subview(&target, row, column, rows, columns),
                       band = matrix_subview(&source, row, column, rows, columns);
      const MatrixView made = in_place
                                  ? to_band
                                  : matrix_of_rows(room, band.rows, band.columns,
                                                   band.columns * TYPE_BYTES(stretch.type), stretch.type);
      if (!singly && row == 0) stretch_open(&stretch, &band);
      singly ? expand_singly(&made, &band, coding) : expand_band(&made, &band, &stretch);
      if (!in_place) cpu_copy_matrix(&to_band, &made);
    }
  }
}
