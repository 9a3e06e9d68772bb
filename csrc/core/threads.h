// The thread pool. It starts on first use, sleeps when idle, survives fork and serves concurrent callers.
#pragma once
#include "core/platform.h"
#include "core/status.h"

// The CPUs that the process could keep busy at the first call.
int threads_allowed(void);

// CGEMM_NUM_THREADS, else OMP_NUM_THREADS, else the CPUs allowed, as they were at the first call.
int threads_available(void);

// Changes that for the whole process. Helpers that are no longer needed sleep.
void threads_resize(int count);

// Makes that at most `count` for the calling thread, until it is called with 0.
void threads_limit(int count);

// `worker` is below the `workers` asked for, no two running tasks share one, and 0 is the calling thread.
typedef Status (*Task)(void *context, int64_t index, int worker);

// Runs task(0) to task(count - 1), begun in that order, on at most `workers` threads, and waits for them.
// The caller runs task(0), and may be given fewer threads, or none but its own. After a failure no task
// begins, and the first failure is returned with its message.
Status threads_run(Task task, void *context, int64_t count, int workers);

// Has each of at most `workers` threads run the task once, with its own number as the index, and waits for
// them. Only the caller is sure to. As a rule a number is the same thread from one call to the next.
Status threads_gather(Task task, void *context, int workers);

// Whether this thread last asked so recently that helpers, once woken, would stay awake until it asks again.
bool threads_in_demand(void);

// Seconds on a clock that never goes back.
double threads_clock(void);
