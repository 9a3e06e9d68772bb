#include "run/copy.h"

#include "core/batches.h"
#include "cpu/copy.h"
#include "cuda/gpu.h"
#include "run/transfer/transfer.h"

enum { PIECE_ELEMENTS = 1 << 24 };  // Between two polls.

typedef struct {
  CopyKind kind;
  const Queue *queue;
  const Monitor *monitor;
  int64_t unwatched_elements;
  MatrixView to, from;
} TensorCopy;

static Status poll_quietly(void *context, int64_t done, int64_t total) {
  (void)done, (void)total;
  return monitor_poll(((const TensorCopy *)context)->monitor, 0, 0);
}

static Status copy_host_matrix(TensorCopy *copy, const MatrixView *to, const MatrixView *from) {
  const int64_t columns = MINIMUM(to->columns, PIECE_ELEMENTS), rows = PIECE_ELEMENTS / columns;
  for (int64_t row = 0; row < to->rows; row += rows)
    for (int64_t column = 0; column < to->columns; column += columns) {
      const MatrixView to_piece = matrix_subview(to, row, column, rows, columns);
      const MatrixView from_piece = matrix_subview(from, row, column, rows, columns);
      cpu_copy_matrix(&to_piece, &from_piece);
      copy->unwatched_elements += to_piece.rows * to_piece.columns;
      if (copy->unwatched_elements < PIECE_ELEMENTS) continue;
      copy->unwatched_elements = 0;
      TRY(monitor_poll(copy->monitor, 0, 0));
    }
  return STATUS_OK;
}

static Status copy_batch(void *context, const Batch *batch, Share share) {
  (void)share;
  TensorCopy *copy = context;
  const MatrixView *to = &copy->to, *from = &copy->from;
  const Queue *queue = copy->queue;
  const Monitor quiet = {poll_quietly, copy};
  if (copy->kind == COPY_ON_GPU) return gpu_copy(queue->device, queue->stream, to, from, batch);
  if (copy->kind != COPY_ON_HOST)
    return transfer_run(queue->device, queue->stream, copy->kind == COPY_UPLOAD ? UPWARD : DOWNWARD, to, from,
                        batch, &quiet);
  for (int64_t index = 0; index < batch_count(batch); index++) {
    const BatchCoordinate coordinate = batch_coordinate(batch, index);
    const MatrixView to_matrix = matrix_select(to, coordinate), from_matrix = matrix_select(from, coordinate);
    TRY(copy_host_matrix(copy, &to_matrix, &from_matrix));
  }
  return STATUS_OK;
}

Status run_copy(const TensorView *to, const TensorView *from, CopyKind kind, const Queue *queue,
                const Monitor *monitor) {
  if (tensor_is_empty(to)) return STATUS_OK;
  const MatrixShape shape = {to->rank >= 2 ? to->sizes[to->rank - 2] : 1,
                             to->rank >= 1 ? to->sizes[to->rank - 1] : 1, true, true};
  TensorCopy copy = {.kind = kind, .queue = queue, .monitor = monitor};
  Batches batches = {0};
  batches_add(&batches, &copy.to, to, shape);
  batches_add(&batches, &copy.from, from, shape);
  return batches_visit(&batches, copy_batch, &copy);
}
