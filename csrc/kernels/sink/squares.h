// Stores each result, after its epilogue, where a thread holds squares of 2 x 2. They leave straight from
// registers, in pairs along whichever axis of the result is contiguous.
//
// Macros: TURNED_OUT_FORM, of the result's transpose; EVEN_ROWS, whether no square can straddle its last row.
#pragma once
#include "kernels/instructions/tensor_copy.h"
#include "kernels/sink/results.h"

static_assert(ROW_RUN == 2 && RESULT_RUN == 2, "a thread holds squares");

enum { SINK_WARP_BYTES = 0 };
typedef int SinkState;

#define sink_open(memory, map, streamed) 0
#define sink_overlap(sink, parameters, stage, stages) (void)(sink)
#define sink_miss(parameters, work, row, column) (void)0
#define sink_close(sink, parameters) (void)0

// As epilogue_store, for two neighbours in a column. An address that is found first needs no branch round it.
INLINE void epilogue_store_down(const EpilogueState *epilogue, const Scalar values[2], int row, int column) {
  uint32_t words[RUN_WORDS(2, OUT_TYPE)];
  run_encode(words, values, 2, PROGRAM_TYPE, OUT_FORM);
  const int columns = row < epilogue->rows ? epilogue->columns : 0;
  char *address = (char *)disguised((int64_t)window_at(&epilogue->out, row, column));
  if (column < columns)
    run_store(address, epilogue->out.row_stride, words, 2, EVEN_ROWS ? 2 : epilogue->rows - row,
              TURNED_OUT_FORM);
}

// Several squares' inputs are read before any store, which might alias them and would hold the loads up.
INLINE void sink_take(SinkState *sink, const MultiplyParameters *parameters, const Work *work,
                      const Accumulators *sums, int64_t row, int64_t column) {
  enum { AT_ONCE = MINIMUM(RESULT_COLUMNS / 2, 4), DOWN = (TURNED_OUT_FORM & FORM_CONTIGUOUS) != 0 };
  (void)sink;
  EpilogueState epilogue;
  epilogue_open(&epilogue, &parameters->epilogue, work, row + lane_row(), column + lane_column());
  // Else the compiler would take the address apart again, and add its pieces for every store.
  epilogue.out.origin = (char *)disguised((int64_t)epilogue.out.origin);
  UNROLL (strip, THREAD_ROWS / 2)
    UNROLL (group, RESULT_COLUMNS / 2 / AT_ONCE) {
      Scalar pairs[2 * AT_ONCE][2];
      UNROLL (pair, 2 * AT_ONCE)
        UNROLL (half, 2) {
          const int i = 2 * strip + (DOWN ? half : pair % 2),
                    j = 2 * AT_ONCE * group + (DOWN ? pair : pair / 2 * 2 + half);
          pairs[pair][half] = epilogue_apply(&epilogue, accumulators_sum(sums, i, j), SUM_TYPE, row_offset(i),
                                             column_offset(j));
        }
      UNROLL (pair, 2 * AT_ONCE) {
        const int j = 2 * AT_ONCE * group + pair;
        if (DOWN)
          epilogue_store_down(&epilogue, pairs[pair], row_offset(2 * strip), column_offset(j));
        else
          epilogue_store(&epilogue, pairs[pair], 2, row_offset(2 * strip + j % 2), column_offset(j / 2 * 2));
      }
    }
}
