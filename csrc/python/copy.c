#include "python/copy.h"

#include "core/batches.h"
#include "cpu/cpu.h"
#include "cuda/gpu.h"
#include "cuda/host/transfer.h"
#include "cuda/stream.h"
#include "python/allocation.h"
#include "python/progress.h"

enum { PIECE_ELEMENTS = 1 << 24 };  // Between two looks for Ctrl-C.

typedef struct {
  Progress progress;
  int64_t unwatched_elements;
} HostCopy;

static Status copy_host_matrix(HostCopy *copy, const MatrixView *to, const MatrixView *from) {
  const int64_t columns = MINIMUM(to->columns, PIECE_ELEMENTS), rows = PIECE_ELEMENTS / columns;
  for (int64_t row = 0; row < to->rows; row += rows)
    for (int64_t column = 0; column < to->columns; column += columns) {
      const MatrixView to_piece = matrix_subview(to, row, column, rows, columns);
      const MatrixView from_piece = matrix_subview(from, row, column, rows, columns);
      cpu_copy_matrix(&to_piece, &from_piece);
      copy->unwatched_elements += to_piece.rows * to_piece.columns;
      if (copy->unwatched_elements < PIECE_ELEMENTS) continue;
      copy->unwatched_elements = 0;
      TRY(monitor_poll(&copy->progress.monitor, 0, 1));
    }
  return STATUS_OK;
}

static Status copy_host_batch(void *context, const MatrixView *to, const MatrixView *from,
                              const Batch *batch) {
  for (int64_t index = 0; index < batch_count(batch); index++) {
    const BatchCoordinate coordinate = batch_coordinate(batch, index);
    const MatrixView to_matrix = matrix_select(to, coordinate), from_matrix = matrix_select(from, coordinate);
    TRY(copy_host_matrix(context, &to_matrix, &from_matrix));
  }
  return STATUS_OK;
}

Status copy_on_host(const TensorView *to, const TensorView *from) {
  HostCopy copy = {0};
  TRY(progress_start(&copy.progress, NULL));
  return progress_finish(&copy.progress, WITHOUT_GIL(batches_copy(to, from, copy_host_batch, &copy)));
}

typedef struct {
  const Queue *queue;
  Direction direction;
  Progress progress;
} QueuedCopy;

static Status copy_queued_batch(void *context, const MatrixView *to, const MatrixView *from,
                                const Batch *batch) {
  const QueuedCopy *copy = context;
  const Device *device = copy->queue->device;
  CUstream stream = copy->queue->stream;
  switch (copy->direction) {
    case COPY_UPLOAD: return transfer_upload(device, stream, to, from, batch, &copy->progress.monitor);
    case COPY_DOWNLOAD: return transfer_download(device, stream, to, from, batch, &copy->progress.monitor);
    default: return gpu_copy(device, stream, to, from, batch);
  }
}

Status copy_on_queue(const Queue *queue, Direction direction, const TensorView *to, const TensorView *from) {
  QueuedCopy copy = {.queue = queue, .direction = direction};
  TRY(progress_start(&copy.progress, NULL));
  return progress_finish(&copy.progress, WITHOUT_GIL(batches_copy(to, from, copy_queued_batch, &copy)));
}

static Status allocate_and_copy(Queue *queue, Operand *copy, const Operand *source, int64_t bytes) {
  static const Operand own = {.library = LIBRARY_CGEMM};
  bool capturing = false;
  TRY(queue_is_capturing(&capturing, queue));
  TRY(allocate_like(copy, bytes, operand_on_gpu(copy) ? &own : NULL, capturing));
  const Direction direction = !operand_on_gpu(copy)    ? COPY_DOWNLOAD
                              : operand_on_gpu(source) ? COPY_ON_GPU
                                                       : COPY_UPLOAD;
  if (direction == COPY_ON_GPU) {
    TRY(queue_add(queue, source));
    TRY(queue_add(queue, copy));
  }
  TRY(queue_begin(queue));
  return copy_on_queue(queue, direction, &copy->view, &source->view);
}

Status copy_operand(Operand *copy, const Operand *source, int device, ElementType type, CUstream stream) {
  operand_start(copy, NULL, "the copy");
  TRY(check_stack());
  copy->device = device;
  copy->is_long_long = source->is_long_long;
  copy->view = source->view;
  copy->view.type = type, copy->view.flags = 0;
  int64_t bytes = 0;
  if (!tensor_make_compact_in_order(&copy->view, &bytes))
    return fail(STATUS_MEMORY_ERROR, "a copy of shape %s has more bytes than any memory",
                tensor_shape_text(&copy->view).text);
  if (!operand_on_gpu(copy) && !operand_on_gpu(source)) {
    TRY(allocate_like(copy, bytes, NULL, false));
    return copy_on_host(&copy->view, &source->view);
  }
  Queue queue;
  CUstream own_stream = source->stream ? source->stream : CU_STREAM_LEGACY;
  TRY(queue_open(&queue, MAXIMUM(device, source->device), stream ? stream : own_stream, source));
  const Status checked = stream_check(queue.device, stream);
  return queue_close(&queue, checked == STATUS_OK ? allocate_and_copy(&queue, copy, source, bytes) : checked);
}
