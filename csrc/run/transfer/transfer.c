#include "run/transfer/transfer.h"

#include <stdlib.h>

#include "cuda/gpu.h"
#include "cuda/memory.h"
#include "cuda/stream.h"

// TMA and vector loads need lines that start on 16 bytes. Lines shorter than this would grow too much by it.
enum { LINE_ALIGNMENT = 16, SHORTEST_PADDED_LINE = 128 };

// Gives an axis the next stride, unless it is broadcast.
static int64_t place_axis(int64_t *bytes, int64_t extent, int64_t source_stride) {
  if (extent == 1 || source_stride == 0) return 0;
  const int64_t stride = *bytes;
  *bytes *= extent;
  return stride;
}

int64_t transfer_layout(MatrixView *copy, const MatrixView *view, const Batch *batch) {
  const bool rows_vary = view->rows > 1 && view->row_stride,
             columns_vary = view->columns > 1 && view->column_stride;
  const bool column_major =
      rows_vary && (!columns_vary || llabs(view->row_stride) < llabs(view->column_stride));
  const MatrixView source = column_major ? matrix_transpose(view) : *view;
  MatrixView layout = {.rows = source.rows, .columns = source.columns, .type = source.type};
  int64_t bytes = TYPE_BYTES(source.type);
  layout.column_stride = place_axis(&bytes, source.columns, source.column_stride);
  if (bytes >= SHORTEST_PADDED_LINE) bytes = ROUND_UP(bytes, LINE_ALIGNMENT);
  layout.row_stride = place_axis(&bytes, source.rows, source.row_stride);
  for (int i = 0; i < BATCH_RANK; i++)
    layout.batch_strides[i] = place_axis(&bytes, batch->sizes[i], source.batch_strides[i]);
  *copy = column_major ? matrix_transpose(&layout) : layout;
  return bytes;
}

typedef struct {
  const Device *device;
  CUstream stream;
  Direction direction;
  const MatrixView *gpu, *host;
  const Batch *batch;
  const Monitor *monitor;
  Transfer transfer;
} Copy;

static Status conduct(void *context, Staging *staging, Headway *headway) {
  Copy *copy = context;
  if (!copy->transfer.chunks.count) {
    if (copy->direction == DOWNWARD) staging_prefault(staging, copy->host, copy->batch);
    staging_submit(staging, &copy->transfer, copy->direction);
  }
  headway->total = copy->transfer.chunks.count;
  headway->done = headway->total - copy->transfer.unfinished;
  return STATUS_OK;
}

static Status move_chunks(Copy *copy) {
  TRY(stream_finish(copy->stream));
  return staging_run(copy->device, (double)chunks_payload(&copy->transfer.chunks), conduct, copy,
                     copy->monitor);
}

// A view with wide gaps is packed or unpacked on the GPU.
static Status move_through(Copy *copy, const MatrixView *packed) {
  chunks_describe(&copy->transfer.chunks, packed, copy->host, copy->batch);
  if (copy->direction == DOWNWARD) TRY(gpu_copy(copy->device, copy->stream, packed, copy->gpu, copy->batch));
  TRY(move_chunks(copy));
  if (copy->direction == DOWNWARD) return STATUS_OK;
  TRY(gpu_copy(copy->device, copy->stream, copy->gpu, packed, copy->batch));
  return stream_finish(copy->stream);
}

static Status move(Copy *copy) {
  bool capturing;
  TRY(stream_is_capturing(&capturing, copy->stream));
  if (capturing)
    return fail(
        STATUS_VALUE_ERROR,
        "a host array cannot be copied to or from the GPU while a CUDA graph is being captured: move it "
        "first, with cgemm.to_device");
  Chunks *chunks = &copy->transfer.chunks;
  chunks_describe(chunks, copy->gpu, copy->host, copy->batch);
  if (copy->direction == UPWARD ? chunks_are_packed(chunks)
                                : chunks_span(chunks) / 2 <= chunks_payload(chunks))
    return move_chunks(copy);
  MatrixView packed;
  const int64_t bytes = transfer_layout(&packed, copy->gpu, copy->batch);
  TRY(memory_allocate(&packed.data, copy->device, copy->stream, bytes));
  const Status status = move_through(copy, &packed);
  memory_free(copy->device, copy->stream, packed.data);
  return status;
}

Status transfer_run(const Device *device, CUstream stream, Direction direction, const MatrixView *to,
                    const MatrixView *from, const Batch *batch, const Monitor *monitor) {
  const bool upward = direction == UPWARD;
  const CUstreamCaptureMode mode = driver_relax_capture();
  const Status status = move(
      &(Copy){device, stream, direction, upward ? to : from, upward ? from : to, batch, .monitor = monitor});
  driver_restore_capture(mode);
  return status;
}
