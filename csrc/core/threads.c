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

// It is aligned so that an offer has room for a worker's number.
typedef struct {
  ALIGNED(MOST_THREADS) Task task;
  void *context;
  fenv_t environment;  // The caller's rounding and flushing, so that every thread computes the same bits.
  _Atomic Status status;
  char message[4096];
} SharedWork;

// A helper's offer is NULL while it is idle, a job's address plus its number there until it accepts, and then
// the plain address.
static struct {
  ALIGNED(CACHE_LINE_PAIR) _Atomic(char *) offer;
  atomic_bool asleep;
} helpers[MOST_THREADS - 1];

static int number_in(const char *offer) {
  return (int)((uintptr_t)offer % MOST_THREADS);
}

static atomic_int helper_count, sleeping_callers;
static atomic_int allowed, available;  // 0 until they are asked for.
static atomic_int resized;             // 0, or what a forked child keeps.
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

static void take_part(SharedWork *job, int worker) {
  const Status status = job->task(job->context, worker, worker);
  Status none = STATUS_OK;
  if (status != STATUS_OK && atomic_compare_exchange_strong(&job->status, &none, status))
    (void)snprintf(job->message, sizeof job->message, "%s", status_message());
}

static bool replace_offer(int helper, char *old, char *new) {
  return helpers[helper].offer == old && atomic_compare_exchange_strong(&helpers[helper].offer, &old, new);
}

static char *accept_offer(int helper) {
  for (Spin state = {0};;) {
    char *offer = helpers[helper].offer;
    if (offer && replace_offer(helper, offer, offer - number_in(offer))) return offer;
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
    char *offer = accept_offer(helper);
    SharedWork *job = (SharedWork *)(offer - number_in(offer));
    fesetenv(&job->environment);
    take_part(job, number_in(offer));
    helpers[helper].offer = NULL;  // The job may be gone from here on.
    if (sleeping_callers) bell_ring(&callers_bell, FUTEX_BITSET_MATCH_ANY);
  }
  return NULL;
}

// A forked child has none of the helpers, and starts its own, on the cores that it is given.
static void forget_helpers(void) {
  memset(helpers, 0, sizeof helpers);
  helper_count = sleeping_callers = allowed = 0;
  available = resized;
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

static void wait_for_helper(SharedWork *job, int helper) {
  for (Spin state = {0}; helpers[helper].offer == (char *)job;) {
    if (spin(&state)) continue;
    sleeping_callers++;
    for (unsigned rings = callers_bell; helpers[helper].offer == (char *)job; rings = callers_bell)
      bell_wait(&callers_bell, rings, FUTEX_BITSET_MATCH_ANY);
    sleeping_callers--;
  }
}

Status threads_gather(Task task, void *context, int workers) {
  const int wanted = MINIMUM(workers, MOST_THREADS) - 1;
  if (wanted <= 0) return task(context, 0, 0);
  if (helper_count < wanted) start_helpers(wanted);

  SharedWork job;  // No initialiser, which would clear the whole message.
  job.task = task, job.context = context;
  fegetenv(&job.environment);
  atomic_init(&job.status, STATUS_OK);

  int offers = 0, asked = 0;
  unsigned sleepers = 0;
  for (; asked < helper_count && offers < wanted; asked++) {
    if (!replace_offer(asked, NULL, (char *)&job + offers + 1)) continue;
    offers++;
    if (helpers[asked].asleep) sleepers |= listener_bit(asked);
  }
  if (sleepers) bell_ring(&helpers_bell, sleepers);

  take_part(&job, 0);
  for (int helper = 0; helper < asked; helper++) {
    char *offer = helpers[helper].offer;
    if (number_in(offer) && offer - number_in(offer) == (char *)&job)
      (void)replace_offer(helper, offer, NULL);
  }
  for (int helper = 0; helper < asked; helper++) wait_for_helper(&job, helper);
  return job.status == STATUS_OK ? STATUS_OK : fail(job.status, "%s", job.message);
}

typedef struct {
  Task task;
  void *context;
  int64_t count;
  _Atomic int64_t next;
} TaskQueue;

static Status run_tasks(void *context, int64_t unused, int worker) {
  (void)unused;
  TaskQueue *queue = context;
  for (int64_t index = worker ? queue->next++ : 0; index < queue->count; index = queue->next++) {
    const Status status = queue->task(queue->context, index, worker);
    if (status == STATUS_OK) continue;
    queue->next = queue->count;
    return status;
  }
  return STATUS_OK;
}

Status threads_run(Task task, void *context, int64_t count, int workers) {
  return threads_gather(run_tasks, &(TaskQueue){task, context, count, 1}, (int)MINIMUM(count, workers));
}

bool threads_in_demand(void) {
  static _Thread_local double asked;
  const double before = asked;
  asked = threads_clock();
  return asked < before + SPIN_SECONDS;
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
  available = resized = MINIMUM(MAXIMUM(count, 1), MOST_THREADS);
}

void threads_limit(int count) {
  limit = count;
}
