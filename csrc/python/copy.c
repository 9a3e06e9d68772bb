#include "python/copy.h"

#include "python/allocation.h"
#include "python/keep_alive.h"
#include "python/progress.h"

static Status allocate_and_copy(Queue *queue, Operand *copy, const Operand *source, int64_t bytes) {
  static const Operand own = {.library = LIBRARY_CGEMM};
  bool capturing = false;
  if (queue) TRY(queue_is_capturing(&capturing, queue));
  TRY(allocate_like(copy, bytes, operand_on_gpu(copy) ? &own : NULL, capturing));
  const CopyKind kind = !queue                   ? COPY_ON_HOST
                        : !operand_on_gpu(copy)  ? COPY_DOWNLOAD
                        : operand_on_gpu(source) ? COPY_ON_GPU
                                                 : COPY_UPLOAD;
  if (kind == COPY_ON_GPU) {
    queue_add(queue, source->stream), queue_add(queue, copy->stream);
    TRY(queue_begin(queue));
  }
  return WITHOUT_GIL(run_copy(&copy->view, &source->view, kind, queue, &interruption));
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
  if (!operand_on_gpu(copy) && !operand_on_gpu(source)) return allocate_and_copy(NULL, copy, source, bytes);
  Queue queue;
  CUstream own_stream = source->stream ? source->stream : CU_STREAM_LEGACY;
  TRY(queue_open(&queue, MAXIMUM(device, source->device), stream ? stream : own_stream, stream != NULL));
  return queue_close(&queue,
                     hold_operands(&queue, source, 1, allocate_and_copy(&queue, copy, source, bytes)));
}
