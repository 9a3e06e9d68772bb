// One call's use of a GPU: its context, its stream and that stream's order among the operands', and the
// memory that it borrows.
#pragma once
#include "python/operand.h"

#include "core/program.h"
#include "cuda/allocator.h"
#include "cuda/device.h"

enum { QUEUE_MOST_OPERANDS = PROGRAM_MOST_ARGUMENTS + 8 };

typedef struct {
  char *address;
  int64_t bytes;
  PyObject *owner;  // NULL for memory of cgemm's pool.
} Loan;

typedef struct {
  Device *device;
  CUcontext previous;
  CUstream stream;
  const Operand *lender;  // Its library lends memory, if it has a pool that frees in stream order.
  int other_count, loan_count;
  CUstream others[QUEUE_MOST_OPERANDS];  // The operands' streams, but for `stream`.
  Loan loans[QUEUE_MOST_OPERANDS], workspace;
  PyObject *kept;   // NULL, or a list of what must outlive the work.
  bool host_waits;  // For the work, since one of those cannot be held past the call.
  bool capture_is_known, capturing, begun;
} Queue;

// Makes the GPU's context current. On success, queue_close must follow.
Status queue_open(Queue *queue, int ordinal, CUstream stream, const Operand *lender);

// Notes an operand that the work will use. All are added before queue_begin.
Status queue_add(Queue *queue, const Operand *operand);

// Whether the work goes into a graph.
Status queue_is_capturing(bool *capturing, Queue *queue);

// Makes the stream wait for the operands' streams.
Status queue_begin(Queue *queue);

// Memory for the work that is queued until queue_close.
Status queue_borrow(char **address, Queue *queue, int64_t bytes);

// The same for workspace, which each allocation replaces. It is for use without the GIL.
Allocator queue_allocator(Queue *queue);

// Makes the operands' streams wait for the work, whose `status` comes first, and gives everything back.
Status queue_close(Queue *queue, Status status);
