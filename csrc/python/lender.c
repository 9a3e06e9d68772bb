#include "python/lender.h"

#include "cuda/stream.h"
#include "python/allocation.h"
#include "python/keep_alive.h"

static Status lend(const void *model, Loan *loan) {
  Operand block;
  operand_start(&block, NULL, "temporary GPU memory");
  block.view.type = TYPE_UINT8, block.view.rank = 1, block.view.sizes[0] = loan->bytes;
  const Status status = WITH_GIL(allocate_like(&block, loan->bytes, model, false));
  loan->owner = block.object, loan->address = block.view.data;
  return status;
}

static void take_back(void *owner) {
  (void)WITH_GIL((Py_DECREF((PyObject *)owner), STATUS_OK));
}

Lender lender_of(const Operand *model) {
  const bool has_pool = model->library == LIBRARY_TORCH || model->library == LIBRARY_CUPY;
  return (Lender){has_pool ? lend : NULL, take_back, model, model->stream, model->library == LIBRARY_TORCH};
}

static Status hold(Queue *queue, const Operand *operands, int count) {
  OWNED PyObject *kept = NULL;
  bool waits = false, capturing = false;
  for (const Operand *operand = operands; operand < operands + count; operand++) {
    if (!operand->freed_at_will) continue;
    waits |= operand->may_be_donated;
    if (!kept) TRY_PYTHON(kept = PyList_New(0));
    TRY_PYTHON(PyList_Append(kept, operand->object) == 0);
    if (operand->memory) TRY_PYTHON(PyList_Append(kept, operand->memory) == 0);
  }
  if (kept) TRY(queue_is_capturing(&capturing, queue));
  if (!kept || capturing) return STATUS_OK;
  return waits ? WITHOUT_GIL(stream_finish(queue->stream)) : keep_alive(kept, queue->stream);
}

// Some of the work may have been queued before it failed.
Status hold_operands(Queue *queue, const Operand *operands, int count, Status status) {
  if (!queue->begun) return status;
  if (status == STATUS_OK) return hold(queue, operands, count);
  PyObject *class = NULL, *error = NULL, *traceback = NULL;
  raise_status(status);
  PyErr_Fetch(&class, &error, &traceback);
  (void)hold(queue, operands, count);
  PyErr_Restore(class, error, traceback);
  return STATUS_RAISED;
}
