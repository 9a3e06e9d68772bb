// The Monitor of a call: Ctrl-C, and the `progress` argument.
#pragma once
#include "python/support.h"

#include "core/batches.h"
#include "core/monitor.h"

typedef struct {
  Monitor monitor;
  Part part;           // What is polled is this share of the whole.
  PyObject *callback;  // NULL when only Ctrl-C is watched.
  bool is_bar;
  int64_t done, total;  // As last reported.
  int64_t checked_at;   // When a part last looked for Ctrl-C, in tenths of a second.
} Progress;

// `argument` is NULL, a bool or a callable. On success, progress_finish must follow.
Status progress_start(Progress *progress, PyObject *argument);

// Begins a part. Parts too short to poll must not add up to a call that cannot be stopped. It needs no GIL.
Status progress_begin_part(Progress *progress, Part part);

// Reports the end of the work if its `status`, which comes first, is STATUS_OK.
Status progress_finish(Progress *progress, Status status);
