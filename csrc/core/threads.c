// The thread pool: a caller offers its job to idle helpers, works on it too, and takes back unclaimed offers.
// So no caller ever waits for a helper that is asleep, or busy with another caller's job.
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "core/threads.h"

#include <fenv.h>
#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "core/cores.h"

enum { MOST_THREADS = 256, CACHE_LINE_PAIR = 128 };

// Long enough to bridge the Python between two products in a loop, short enough to pass for idle.
static const double SPIN_SECONDS = 300e-6;

typedef struct {
  Task task;
  void *context;
  int64_t count;
  fenv_t environment;  // The caller's rounding and flushing, so that every thread computes the same bits.
  _Atomic int64_t next;
  atomic_int joined, left;  // Helpers.
  _Atomic Status status;
  char message[4096];
} SharedWork;

// A helper's offer is NULL while it is idle, a job until it accepts, and then BUSY.
static struct {
  ALIGNED(CACHE_LINE_PAIR) _Atomic(SharedWork *) offer;
  atomic_bool asleep;
} helpers[MOST_THREADS - 1];
static SharedWork busy_marker;
#define BUSY (&busy_marker)

static atomic_int helper_count, sleeping_callers;
static atomic_int allowed, available;  // 0 until they are asked for.
static _Thread_local int limit;
static pthread_mutex_t growth = PTHREAD_MUTEX_INITIALIZER;

// A bell counts its rings. A sleeper reads it, checks its condition, and sleeps unless it has rung since.
static atomic_uint helpers_bell, callers_bell;

static void bell_wait(atomic_uint *bell, unsigned rings, unsigned listener) {
  syscall(SYS_futex, bell, FUTEX_WAIT_BITSET_PRIVATE, rings, NULL, NULL, listener);
}

static void bell_ring(atomic_uint *bell, unsigned listeners) {
  ++*bell;
  syscall(SYS_futex, bell, FUTEX_WAKE_BITSET_PRIVATE, INT_MAX, NULL, NULL, listeners);
}

static unsigned listener_bit(int helper) {
  return 1u << helper % 32;
}

double threads_clock(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

typedef struct {
  int turns;
  double deadline;
} Spin;

// One turn of a busy wait. False once it is time to sleep.
static bool spin(Spin *state) {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  __asm__ volatile("yield");
#endif
  if (++state->turns % 256) return true;
  if (state->turns == 256)
    state->deadline = threads_clock() + SPIN_SECONDS;
  else
    sched_yield();  // The thread waited for may need this very core.
  return threads_clock() < state->deadline;
}

static void run_tasks(SharedWork *job, int64_t index, int worker) {
  for (; index < job->count && job->status == STATUS_OK; index = job->next++) {
    const Status status = job->task(job->context, index, worker);
    Status none = STATUS_OK;
    if (status != STATUS_OK && atomic_compare_exchange_strong(&job->status, &none, status))
      (void)snprintf(job->message, sizeof job->message, "%s", status_message());
  }
}

static SharedWork *accept_offer(int helper) {
  for (Spin state = {0};;) {
    SharedWork *job = helpers[helper].offer;
    if (job && atomic_compare_exchange_strong(&helpers[helper].offer, &job, BUSY)) return job;
    if (spin(&state)) continue;
    const unsigned rings = helpers_bell;
    helpers[helper].asleep = true;
    if (!helpers[helper].offer) bell_wait(&helpers_bell, rings, listener_bit(helper));
    helpers[helper].asleep = false;
    state = (Spin){0};
  }
}

static void *serve(void *slot) {
  const int helper = (int)(((char *)slot - (char *)helpers) / sizeof helpers[0]);
  pthread_setname_np(pthread_self(), "cgemm");
  for (;;) {
    SharedWork *job = accept_offer(helper);
    fesetenv(&job->environment);
    const int worker = ++job->joined;
    run_tasks(job, job->next++, worker);
    helpers[helper].offer = NULL;
    job->left++;  // The job may be gone from here on.
    if (sleeping_callers) bell_ring(&callers_bell, FUTEX_BITSET_MATCH_ANY);
  }
  return NULL;
}

// A forked child has none of the helpers, and starts its own, on the cores that it is given.
static void forget_helpers(void) {
  memset(helpers, 0, sizeof helpers);
  helper_count = sleeping_callers = allowed = available = 0;
  pthread_mutex_init(&growth, NULL);
}

static void watch_for_forks(void) {
  pthread_atfork(NULL, NULL, forget_helpers);
}

// Where the system refuses a thread, jobs run on those there are.
static void start_helpers(int wanted) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, watch_for_forks);
  sigset_t all, previous;  // Signals are for the program's own threads.
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  pthread_mutex_lock(&growth);
  pthread_t threads[MOST_THREADS];
  int count = 0;
  while (helper_count < wanted && pthread_create(&threads[count], NULL, serve, &helpers[helper_count]) == 0) {
    pthread_detach(threads[count++]);
    helper_count++;
  }
  pthread_mutex_unlock(&growth);
  cores_open_to(threads, count);
  pthread_sigmask(SIG_SETMASK, &previous, NULL);
}

static bool replace_offer(int helper, SharedWork *old, SharedWork *new) {
  return helpers[helper].offer == old && atomic_compare_exchange_strong(&helpers[helper].offer, &old, new);
}

static void wait_for_helpers(SharedWork *job, int accepted) {
  for (Spin state = {0}; job->left < accepted;) {
    if (spin(&state)) continue;
    sleeping_callers++;
    for (unsigned rings = callers_bell; job->left < accepted; rings = callers_bell)
      bell_wait(&callers_bell, rings, FUTEX_BITSET_MATCH_ANY);
    sleeping_callers--;
  }
}

Status threads_run(Task task, void *context, int64_t count, int workers) {
  const int wanted = (int)MINIMUM(count, MINIMUM(workers, MOST_THREADS)) - 1;
  if (wanted <= 0) {
    for (int64_t index = 0; index < count; index++) TRY(task(context, index, 0));
    return STATUS_OK;
  }
  if (helper_count < wanted) start_helpers(wanted);

  SharedWork job;  // No initialiser, which would clear the whole message.
  job.task = task, job.context = context, job.count = count;
  fegetenv(&job.environment);
  atomic_init(&job.next, 1), atomic_init(&job.status, STATUS_OK);
  atomic_init(&job.joined, 0), atomic_init(&job.left, 0);

  int offers = 0, asked = 0;
  unsigned sleepers = 0;
  for (; asked < helper_count && offers < wanted; asked++) {
    if (!replace_offer(asked, NULL, &job)) continue;
    offers++;
    if (helpers[asked].asleep) sleepers |= listener_bit(asked);
  }
  if (sleepers) bell_ring(&helpers_bell, sleepers);

  run_tasks(&job, 0, 0);
  for (int helper = 0; helper < asked; helper++) offers -= replace_offer(helper, &job, NULL);
  wait_for_helpers(&job, offers);
  return job.status == STATUS_OK ? STATUS_OK : fail(job.status, "%s", job.message);
}

// OMP_NUM_THREADS may be a list, of which the first counts. What is no positive number is ignored.
static long positive_variable(const char *name) {
  const char *text = getenv(name);
  const long value = text ? strtol(text, NULL, 10) : 0;
  return MAXIMUM(value, 0);
}

int threads_allowed(void) {
  if (!allowed) allowed = cores_count();
  return allowed;
}

int threads_available(void) {
  if (!available) {
    long count = positive_variable("CGEMM_NUM_THREADS");
    if (!count) count = positive_variable("OMP_NUM_THREADS");
    if (!count) count = threads_allowed();
    available = (int)MINIMUM(count, MOST_THREADS);
  }
  return limit ? MINIMUM(limit, available) : available;
}

void threads_resize(int count) {
  available = MINIMUM(MAXIMUM(count, 1), MOST_THREADS);
}

void threads_limit(int count) {
  limit = count;
}
