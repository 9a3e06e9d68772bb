#include "python/queue.h"

#include "cuda/memory.h"
#include "cuda/stream.h"
#include "python/allocation.h"
#include "python/keep_alive.h"

Status queue_open(Queue *queue, int ordinal, CUstream stream, const Operand *lender) {
  queue->stream = stream, queue->lender = lender;
  queue->other_count = queue->loan_count = 0;
  queue->workspace = (Loan){0};
  queue->kept = NULL;
  queue->host_waits = queue->capture_is_known = queue->capturing = queue->begun = false;
  TRY(device_open(&queue->device, ordinal));
  return device_enter(queue->device, &queue->previous);
}

Status queue_add(Queue *queue, const Operand *operand) {
  if (operand->freed_at_will) {
    queue->host_waits |= operand->may_be_donated;
    if (!queue->kept) TRY_PYTHON(queue->kept = PyList_New(0));
    TRY_PYTHON(PyList_Append(queue->kept, operand->object) == 0);
    if (operand->memory) TRY_PYTHON(PyList_Append(queue->kept, operand->memory) == 0);
  }
  if (!operand->stream || operand->stream == queue->stream) return STATUS_OK;
  for (int i = 0; i < queue->other_count; i++)
    if (queue->others[i] == operand->stream) return STATUS_OK;
  queue->others[queue->other_count++] = operand->stream;
  return STATUS_OK;
}

// The default stream cannot be captured, and asking it would speak of other threads' captures.
static Status is_capturing(bool *capturing, CUstream stream) {
  *capturing = false;
  return stream == CU_STREAM_LEGACY ? STATUS_OK : stream_is_capturing(capturing, stream);
}

// A stream that waits for a captured one joins its capture.
Status queue_is_capturing(bool *capturing, Queue *queue) {
  if (!queue->capture_is_known) {
    TRY(is_capturing(&queue->capturing, queue->stream));
    for (int i = 0; i < queue->other_count && !queue->capturing; i++)
      TRY(is_capturing(&queue->capturing, queue->others[i]));
    queue->capture_is_known = true;
  }
  *capturing = queue->capturing;
  return STATUS_OK;
}

// A graph cannot wait for a stream outside it. Whoever replays it orders the replay.
static Status forget_streams_outside_capture(Queue *queue) {
  if (queue->stream == CU_STREAM_LEGACY)
    return fail(STATUS_VALUE_ERROR,
                "stream is the default stream, which cannot join the operands' graph capture");
  int count = 0;
  for (int i = 0; i < queue->other_count; i++) {
    bool capturing = false;
    TRY(is_capturing(&capturing, queue->others[i]));
    if (capturing) queue->others[count++] = queue->others[i];
  }
  queue->other_count = count;
  return STATUS_OK;
}

Status queue_begin(Queue *queue) {
  bool capturing = false;
  if (queue->other_count > 0 || queue->kept) TRY(queue_is_capturing(&capturing, queue));
  if (capturing) TRY(forget_streams_outside_capture(queue));
  for (int i = 0; i < queue->other_count; i++) TRY(stream_follow(queue->stream, queue->others[i]));
  queue->begun = true;
  return STATUS_OK;
}

// A graph goes on using its memory after the call has given that back. Only PyTorch, on the stream that it
// captures, sets such memory aside; cgemm's pool makes the allocation a node of the graph.
static Status library_can_lend(bool *can, Queue *queue) {
  const Operand *lender = queue->lender;
  *can = lender->library == LIBRARY_TORCH && lender->stream == queue->stream;
  if (*can || (lender->library != LIBRARY_TORCH && lender->library != LIBRARY_CUPY)) return STATUS_OK;
  bool capturing = false;
  TRY(queue_is_capturing(&capturing, queue));
  *can = !capturing;
  return STATUS_OK;
}

static Status borrow(Loan *loan, Queue *queue, int64_t bytes) {
  *loan = (Loan){0};
  bool from_library = false;
  TRY(library_can_lend(&from_library, queue));
  if (from_library) {
    Operand block;
    operand_start(&block, NULL, "temporary GPU memory");
    block.view.type = TYPE_UINT8, block.view.rank = 1, block.view.sizes[0] = bytes;
    const Status status = allocate_like(&block, bytes, queue->lender, false);
    loan->owner = block.object, loan->address = block.view.data;
    TRY(status);
    TRY(stream_follow(queue->stream, block.stream));  // The block's last user may still be running there.
  } else {
    TRY(WITHOUT_GIL(memory_allocate(&loan->address, queue->device, queue->stream, bytes)));
  }
  loan->bytes = bytes;
  return STATUS_OK;
}

static void give_back(Loan *loan, const Queue *queue) {
  if (loan->owner)
    Py_DECREF(loan->owner);
  else if (loan->address)
    memory_free(queue->device, queue->stream, loan->address);
  *loan = (Loan){0};
}

Status queue_borrow(char **address, Queue *queue, int64_t bytes) {
  Loan *loan = &queue->loans[queue->loan_count++];
  TRY(borrow(loan, queue, bytes));
  *address = loan->address;
  return STATUS_OK;
}

static Status grow_workspace(Queue *queue, int64_t bytes) {
  if (queue->workspace.owner) TRY(stream_follow(queue->lender->stream, queue->stream));
  give_back(&queue->workspace, queue);
  return borrow(&queue->workspace, queue, bytes);
}

static Status allocate_workspace(void *context, int64_t bytes, char **address) {
  Queue *queue = context;
  if (bytes > queue->workspace.bytes) TRY(WITH_GIL(grow_workspace(queue, bytes)));
  *address = queue->workspace.address;
  return STATUS_OK;
}

Allocator queue_allocator(Queue *queue) {
  return (Allocator){allocate_workspace, queue};
}

// Their pools reuse a freed operand in their own order, and their next work may read the result.
static Status make_others_wait(const Queue *queue) {
  for (int i = 0; i < queue->other_count; i++) TRY(stream_follow(queue->others[i], queue->stream));
  if (!queue->kept || queue->capturing) return STATUS_OK;
  return queue->host_waits ? WITHOUT_GIL(stream_finish(queue->stream))
                           : keep_alive(queue->kept, queue->stream);
}

// Some of the work may have been queued before it failed.
static Status make_others_wait_after_failure(const Queue *queue, Status status) {
  PyObject *class = NULL, *error = NULL, *traceback = NULL;
  raise_status(status);
  PyErr_Fetch(&class, &error, &traceback);
  (void)make_others_wait(queue);
  PyErr_Restore(class, error, traceback);
  return STATUS_RAISED;
}

Status queue_close(Queue *queue, Status status) {
  if (queue->begun)
    status = status == STATUS_OK ? make_others_wait(queue) : make_others_wait_after_failure(queue, status);
  give_back(&queue->workspace, queue);
  for (int i = 0; i < queue->loan_count; i++) give_back(&queue->loans[i], queue);
  Py_XDECREF(queue->kept);
  return device_leave_after(status, queue->device, queue->previous);
}
