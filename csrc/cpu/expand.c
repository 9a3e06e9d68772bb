#include "cpu/expand.h"

#include "core/quantize.h"
#include "core/threads.h"
#include "cpu/copy.h"
#include "cpu/processor.h"

enum { RUN_ELEMENTS = 1024 };

// From an even column, as float32. There must be room for one more.
static void expand_run(float *run, const Coding *coding, const CodedRow *row, int count) {
  const int codes = 8 / FORMAT_BITS(coding->format);
  processor()->set.loops->levels[coding->format](run, (const uint8_t *)row->values + row->column / codes,
                                                 DIVIDE_UP(count, codes));
  for (int64_t i = 0, block = row->column / coding->block_columns; i < count; block++) {
    const int64_t end = MINIMUM(count, (block + 1) * coding->block_columns - row->column);
    const Scalar zero = coded_zero(coding, row, block, TYPE_FLOAT32),
                 scale = coded_scale(coding, row, block, TYPE_FLOAT32);
    for (; i < end; i++) run[i] = coded_value(run[i], zero, scale, TYPE_FLOAT32).real32;
  }
}

// Both are one row, of at most RUN_ELEMENTS.
static void expand_piece(const MatrixView *to, const MatrixView *from, const Coding *coding) {
  ALIGNED(CACHE_LINE) union {
    float singles[RUN_ELEMENTS + 2];
    double doubles[RUN_ELEMENTS];
  } run;
  const ElementType type = coding_working_type(coding, to->type);
  const int count = (int)from->columns;
  const bool runs_along = coded_view_runs_along(from);
  MatrixView made = matrix_of_rows((char *)&run, 1, count, 0, type);
  CodedRow row = coding_locate(coding, from->data);
  if (runs_along && type == TYPE_FLOAT32 && !coding->places && coding->values.column_stride == 1) {
    const int skipped = (int)(row.column % 2);
    row.column -= skipped, made.data += skipped * sizeof(float);
    expand_run(run.singles, coding, &row, count + skipped);
  } else {
    for (int i = 0; i < count; i++, row.column++) {
      if (!runs_along) row = coding_locate(coding, matrix_at(from, 0, i));
      const Scalar value = coded_element(coding, &row, row.column, type);
      if (type == TYPE_FLOAT32)
        run.singles[i] = value.real32;
      else
        run.doubles[i] = value.real64;
    }
  }
  cpu_copy_matrix(to, &made);
}

void cpu_expand_matrix(const MatrixView *to, const MatrixView *from, const Coding *coding) {
  const bool flipped = !coded_view_runs_along(from);
  const MatrixView target = flipped ? matrix_transpose(to) : *to,
                   source = flipped ? matrix_transpose(from) : *from;
  for (int64_t row = 0; row < source.rows; row++)
    for (int64_t column = 0; column < source.columns; column += RUN_ELEMENTS) {
      const MatrixView to_piece = matrix_subview(&target, row, column, 1, RUN_ELEMENTS),
                       from_piece = matrix_subview(&source, row, column, 1, RUN_ELEMENTS);
      expand_piece(&to_piece, &from_piece, coding);
    }
}

typedef struct {
  const Coding *coding;
  const MatrixView *x;
} Rounding;

INLINE void round_unit(const QuantizedUnit *unit, int format) {
  float scales[2];
  for (int block = 0; block < 2; block++)
    scales[block] = unit_scale(unit, block, unit_largest(unit, block), format);
  unit_encode(unit, scales, format);
}

// With its type as a constant, an element is read by one instruction.
INLINE void round_singles(QuantizedUnit unit, int format) {
  unit.x.type = TYPE_FLOAT32, unit.x.flags = 0, unit.x.column_stride = sizeof(float),
  unit.values.column_stride = 1;
  round_unit(&unit, format);
}

static Status round_block_row(void *context, int64_t index, int worker) {
  (void)worker;
  const Rounding *rounding = context;
  const Coding *coding = rounding->coding;
  const MatrixView *x = rounding->x;
  const BatchCoordinate matrix = batch_coordinate(&coding->batch, index / coding->scales.rows);
  const bool plain = x->type == TYPE_FLOAT32 && !x->flags && matrix_has_contiguous_rows(x);
  for (int64_t across = 0; across * unit_blocks(coding) < coding->scales.columns; across++) {
    const QuantizedUnit unit =
        unit_open(coding, x, matrix, index % coding->scales.rows, across, unit_blocks(coding), 0, 1);
    switch (plain ? coding->format : FORMAT_COUNT) {
      case FORMAT_INT4: round_singles(unit, FORMAT_INT4); break;
      case FORMAT_INT8: round_singles(unit, FORMAT_INT8); break;
      case FORMAT_FLOAT8: round_singles(unit, FORMAT_FLOAT8); break;
      case FORMAT_FLOAT4: round_singles(unit, FORMAT_FLOAT4); break;
      default: round_unit(&unit, coding->format);
    }
  }
  return STATUS_OK;
}

Status cpu_quantize(const Coding *coding, const MatrixView *x) {
  enum { WORKER_ELEMENTS = 1 << 14 };
  const int64_t matrices = batch_count(&coding->batch),
                worthwhile = matrices * x->rows * x->columns / WORKER_ELEMENTS;
  return threads_run(round_block_row, &(Rounding){coding, x}, matrices * coding->scales.rows,
                     (int)MAXIMUM(1, MINIMUM(worthwhile, threads_available())));
}
