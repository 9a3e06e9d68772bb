#include "python/progress.h"

#include <pthread.h>
#include <unistd.h>

static Status report(Progress *progress, int64_t done, int64_t total) {
  progress->done = done, progress->total = total;
  return discard(PyObject_CallFunction(progress->callback, "LL", (long long)done, (long long)total));
}

static Status poll_with_gil(Progress *progress, int64_t done, int64_t total) {
  TRY_PYTHON(PyErr_CheckSignals() == 0);
  return progress && progress->callback && total ? report(progress, done, total) : STATUS_OK;
}

// At exit, Python ends a daemon thread that asks for the GIL. The pool's threads are still using this one's
// stack, so it waits for the end of the process instead.
static void park(void *Py_UNUSED(unused)) {
  for (;;) pause();
}

static Status poll(void *context, int64_t done, int64_t total) {
  volatile Status status = STATUS_OK;  // The next line is a setjmp.
  pthread_cleanup_push(park, NULL);
  status = WITH_GIL(poll_with_gil(context, done, total));
  pthread_cleanup_pop(0);
  return status;
}

const Monitor interruption = {poll, NULL};

Status progress_start(Progress *progress, PyObject *argument) {
  *progress = (Progress){.monitor = {poll, progress}, .is_bar = argument == Py_True, .total = 1};
  if (progress->is_bar)
    TRY_PYTHON(progress->callback = call_function("cgemm._call.progress", "Bar", "()"));
  else if (argument != Py_False)
    progress->callback = Py_XNewRef(argument);
  return STATUS_OK;
}

Status progress_finish(Progress *progress, Status status) {
  if (!progress->callback) return status;
  if (status == STATUS_OK && progress->done < progress->total)
    status = report(progress, progress->total, progress->total);
  if (progress->is_bar) {
    PyObject *class = NULL, *error = NULL, *traceback = NULL;
    PyErr_Fetch(&class, &error, &traceback);
    Py_XDECREF(PyObject_CallMethod(progress->callback, "close", NULL));
    PyErr_Restore(class, error, traceback);  // A bar that cannot close spoils no result.
  }
  Py_CLEAR(progress->callback);
  return status;
}
