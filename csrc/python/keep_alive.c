#include "python/keep_alive.h"

#include <pthread.h>

#include "cuda/stream.h"

struct Held {
  PyObject *object;
  Held *next;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Held *finished;
static bool python_is_ending;

static void let_go(Held *held) {
  Py_DECREF(held->object);
  free(held);
}

void keep_alive_release(void) {
  pthread_mutex_lock(&lock);
  Held *held = finished;
  finished = NULL;
  pthread_mutex_unlock(&lock);
  while (held) {
    Held *next = held->next;
    let_go(held);
    held = next;
  }
}

static int release_when_pending(void *Py_UNUSED(unused)) {
  keep_alive_release();
  return 0;
}

// A thread of the driver's or of XLA's must never wait for the GIL, whose holder may be waiting for it.
static void on_finished(void *context) {
  Held *held = context;
  pthread_mutex_lock(&lock);
  held->next = finished;
  finished = held;
  if (!held->next && !python_is_ending) (void)Py_AddPendingCall(release_when_pending, NULL);
  pthread_mutex_unlock(&lock);
}

static PyObject *on_exit_of_python(PyObject *Py_UNUSED(self), PyObject *Py_UNUSED(unused)) {
  pthread_mutex_lock(&lock);
  python_is_ending = true;
  pthread_mutex_unlock(&lock);
  Py_RETURN_NONE;
}

static void unlock_in_child(void) {
  lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

Status keep_alive_start(void) {
  static PyMethodDef exit_method = {"stop_keeping_alive", on_exit_of_python, METH_NOARGS, NULL};
  if (pthread_atfork(NULL, NULL, unlock_in_child))
    return fail(STATUS_MEMORY_ERROR, "the host is out of memory");
  return discard(call_function("atexit", "register", "(N)", PyCFunction_New(&exit_method, NULL)));
}

Status keep_alive_begin(Held **held, PyObject *object) {
  keep_alive_release();
  *held = malloc(sizeof **held);
  if (!*held) return fail(STATUS_MEMORY_ERROR, "the host is out of memory");
  (*held)->object = Py_NewRef(object);
  return STATUS_OK;
}

void keep_alive_end(Held *held) {
  if (!Py_IsInitialized() || !PyGILState_GetThisThreadState()) {
    on_finished(held);
    return;
  }
  const PyGILState_STATE gil = PyGILState_Ensure();
  let_go(held);
  PyGILState_Release(gil);
}

// Holds `object` until the work now on `stream` is done.
static Status keep_alive(PyObject *object, CUstream stream) {
  Held *held = NULL;
  TRY(keep_alive_begin(&held, object));
  const Status status = driver_check(driver.call_after(stream, on_finished, held), "watching a stream");
  if (status != STATUS_OK) let_go(held);
  return status;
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
