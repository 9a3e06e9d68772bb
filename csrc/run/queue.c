#include "run/queue.h"

#include <stdio.h>

#include "cuda/memory.h"
#include "cuda/stream.h"

Status queue_open(Queue *queue, int ordinal, CUstream stream, bool checks_stream) {
  queue->stream = stream, queue->lender = (Lender){0};
  queue->other_count = queue->loan_count = 0;
  memset(queue->rooms, 0, sizeof queue->rooms);
  queue->capture_is_known = queue->capturing = queue->begun = false;
  TRY(device_open(&queue->device, ordinal));
  TRY(device_enter(queue->device, &queue->previous));
  const Status status = checks_stream ? stream_check(queue->device, stream) : STATUS_OK;
  return status == STATUS_OK ? status : queue_close(queue, status);
}

void queue_add(Queue *queue, CUstream stream) {
  if (!stream || stream == queue->stream) return;
  for (int i = 0; i < queue->other_count; i++)
    if (queue->others[i] == stream) return;
  queue->others[queue->other_count++] = stream;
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

Status queue_graph(CUgraph *graph, Queue *queue) {
  bool capturing = false;
  TRY(queue_is_capturing(&capturing, queue));
  *graph = NULL;
  for (int i = -1; capturing && !*graph && i < queue->other_count; i++) {
    CUstream stream = i < 0 ? queue->stream : queue->others[i];
    if (stream != CU_STREAM_LEGACY) TRY(stream_graph(graph, stream));
  }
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
  if (queue->other_count > 0) TRY(queue_is_capturing(&capturing, queue));
  if (capturing) TRY(forget_streams_outside_capture(queue));
  for (int i = 0; i < queue->other_count; i++) TRY(stream_follow(queue->stream, queue->others[i]));
  queue->begun = true;
  return STATUS_OK;
}

// A graph goes on using its memory after the call has given that back. cgemm's pool makes the allocation a
// node of the graph.
static Status borrow(Loan *loan, Queue *queue, int64_t bytes) {
  const Lender *lender = &queue->lender;
  *loan = (Loan){0};
  bool needs_pool = !lender->lend;
  if (!needs_pool && !(lender->serves_graphs && lender->stream == queue->stream))
    TRY(queue_is_capturing(&needs_pool, queue));
  loan->bytes = bytes;
  const Status status = needs_pool ? memory_allocate(&loan->address, queue->device, queue->stream, bytes)
                                   : lender->lend(lender->context, loan);
  if (status != STATUS_OK) loan->bytes = 0;
  // The block's last user may still be running on the lender's stream.
  return status == STATUS_OK && !needs_pool ? stream_follow(queue->stream, lender->stream) : status;
}

static void give_back(Loan *loan, const Queue *queue) {
  if (loan->owner)
    queue->lender.take_back(loan->owner);
  else if (loan->address)
    memory_free(queue->device, queue->stream, loan->address);
  *loan = (Loan){0};
}

Status queue_borrow(char **address, Queue *queue, int64_t bytes) {
  Loan *loan = &queue->loans[queue->loan_count];
  const Status status = borrow(loan, queue, bytes);
  if (loan->address || loan->owner) queue->loan_count++;
  *address = loan->address;
  return status;
}

Status queue_reserve(char **address, Queue *queue, Room room, int64_t bytes) {
  Loan *loan = &queue->rooms[room];
  if (bytes > loan->bytes) {
    if (loan->owner) TRY(stream_follow(queue->lender.stream, queue->stream));
    give_back(loan, queue);
    TRY(borrow(loan, queue, bytes));
  }
  *address = loan->address;
  return STATUS_OK;
}

static Status allocate_workspace(void *queue, int64_t bytes, char **address) {
  return queue_reserve(address, queue, ROOM_OF_PLAN, bytes);
}

static Status allocate_panel(void *queue, int64_t bytes, char **address) {
  return queue_reserve(address, queue, ROOM_OF_PANEL, bytes);
}

Allocator queue_allocator(Queue *queue) {
  return (Allocator){allocate_workspace, queue, allocate_panel};
}

// Their pools reuse a freed array in their own order, and their next work may read the result.
static Status make_others_wait(const Queue *queue) {
  for (int i = 0; i < queue->other_count; i++) TRY(stream_follow(queue->others[i], queue->stream));
  return STATUS_OK;
}

// Some of the work may have been queued before it failed.
static Status make_others_wait_after_failure(const Queue *queue, Status status) {
  char message[1024];
  (void)snprintf(message, sizeof message, "%s", status_message());
  return make_others_wait(queue) == STATUS_OK ? status : fail(status, "%s", message);
}

Status queue_close(Queue *queue, Status status) {
  if (queue->begun)
    status = status == STATUS_OK ? make_others_wait(queue) : make_others_wait_after_failure(queue, status);
  for (int i = 0; i < ROOM_COUNT; i++) give_back(&queue->rooms[i], queue);
  for (int i = 0; i < queue->loan_count; i++) give_back(&queue->loans[i], queue);
  return device_leave(status, queue->device, queue->previous);
}
