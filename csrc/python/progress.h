// The Monitor of a call: Ctrl-C, and the `progress` argument.
#pragma once
#include "python/support.h"

#include "core/monitor.h"

typedef struct {
  Monitor monitor;
  PyObject *callback;  // NULL when only Ctrl-C is watched.
  bool is_bar;
  int64_t done, total;  // As last reported.
} Progress;

extern const Monitor interruption;  // Watches only for Ctrl-C.

// `argument` is NULL, a bool or a callable. On success, progress_finish must follow.
Status progress_start(Progress *progress, PyObject *argument);

// Reports the end of the work if its `status`, which comes first, is STATUS_OK.
Status progress_finish(Progress *progress, Status status);
