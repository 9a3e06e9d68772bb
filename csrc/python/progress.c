#include "python/progress.h"

#include <pthread.h>
#include <unistd.h>

static Status report(Progress *progress, int64_t done, int64_t total) {
  progress->done = done, progress->total = total;
  OWNED PyObject *answer = PyObject_CallFunction(progress->callback, "LL", (long long)done, (long long)total);
  TRY_PYTHON(answer);
  return STATUS_OK;
}

static Status poll_with_gil(Progress *progress, int64_t done, int64_t total) {
  TRY_PYTHON(PyErr_CheckSignals() == 0);
  if (!progress->callback) return STATUS_OK;
  return report(progress, progress->part.index * total + done, progress->part.count * total);
}

// At exit, Python ends a daemon thread that asks for the GIL. The pool's threads are still using this one's
// stack, so it waits for the end of the process instead.
static void park(void *unused) {
  (void)unused;
  for (;;) pause();
}

static Status poll(void *context, int64_t done, int64_t total) {
  volatile Status status = STATUS_OK;  // The next line is a setjmp.
  pthread_cleanup_push(park, NULL);
  status = WITH_GIL(poll_with_gil(context, done, total));
  pthread_cleanup_pop(0);
  return status;
}

Status progress_start(Progress *progress, PyObject *argument) {
  *progress =
      (Progress){.monitor = {poll, progress}, .part = {0, 1}, .is_bar = argument == Py_True, .total = 1};
  if (progress->is_bar)
    TRY_PYTHON(progress->callback = call_function("cgemm._progress", "Bar", "()"));
  else if (argument != Py_False)
    progress->callback = Py_XNewRef(argument);
  return STATUS_OK;
}

Status progress_begin_part(Progress *progress, Part part) {
  progress->part = part;
  struct timespec now;
  if (part.index == 0 || clock_gettime(CLOCK_MONOTONIC, &now) != 0) return STATUS_OK;
  const int64_t tenths = now.tv_sec * 10 + now.tv_nsec / 100000000;
  if (tenths == progress->checked_at) return STATUS_OK;
  progress->checked_at = tenths;
  return WITH_GIL(PyErr_CheckSignals() == 0 ? STATUS_OK : STATUS_RAISED);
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
