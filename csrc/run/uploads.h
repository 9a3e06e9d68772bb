// For a job on a GPU: brings its host arrays there, and finds room for a result that `out` cannot take.
#pragma once
#include "run/job.h"

// With no queue nothing is done, but the product is laid out as it would be. It adds to `bytes`.
Status uploads_make(int64_t *bytes, Job *job, Queue *queue);

// A graph cannot copy to or from the host.
Status uploads_check_capture(Job *job);
