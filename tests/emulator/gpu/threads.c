// Clusters run one after another. Within one, each warp runs as far ahead of the others as it can, and the
// order of warps and lanes alternates, so that a missing barrier shows as a wrong result.
#include "gpu/threads.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <ucontext.h>

enum { STACK_BYTES = 256 << 10, GUARD_BYTES = 4096 };

// For functions that switch fibers: their callers may assume nothing of registers or memory.
#define OPAQUE __attribute__((noipa))

Thread *self;
const Launch *launch;
Block cluster[MOST_CLUSTER_BLOCKS];
const Place *emulator_place;

static Thread threads[MOST_CLUSTER_BLOCKS * MOST_THREADS];
static Group whole_cluster;
static void *scheduler[5];
static char fault[1024];

// ASan's, where it is loaded.
void __asan_unpoison_memory_region(const volatile void *address, size_t bytes) __attribute__((weak));

// Switching by these builtins makes no system call, as swapcontext would.
OPAQUE static void jump(void **place) {
  __builtin_longjmp(place, 1);
}

OPAQUE static void switch_to(void **from, void **to) {
  if (!__builtin_setjmp(from)) jump(to);
}

void emulator_fault(const char *format, ...) {
  const int length =
      snprintf(fault, sizeof fault, "thread %d of block %d ", self->place.thread, self->place.block);
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(fault + length, sizeof fault - length, format, arguments);
  va_end(arguments);
  jump(scheduler);
}

static bool can_run(const Thread *thread) {
  return thread->state != EXITED &&
         (!thread->awaited || (*thread->awaited & thread->mask) != thread->unwanted);
}

void thread_wait(const uint32_t *word, uint32_t mask, uint32_t unwanted, const char *what) {
  self->awaited = word, self->mask = mask, self->unwanted = unwanted, self->waiting_for = what;
  if (!can_run(self)) switch_to(self->resume, scheduler);
  self->awaited = NULL;
}

static void end_meeting_if_full(Group *group) {
  if (!group->arrived || group->arrived < group->living) return;
  if (group->action) group->action(group->members, group->count);
  group->arrived = 0, group->meetings++;
}

void group_meet(Group *group, Action action, void *offer, const char *what) {
  if (group->arrived && group->action != action) emulator_fault("has diverged from the others at %s", what);
  const uint32_t meeting = group->meetings;
  self->offer = offer, group->action = action, group->arrived++;
  end_meeting_if_full(group);
  thread_wait(&group->meetings, ~0U, meeting, what);
}

void warp_meet(Action action, void *offer, const char *what) {
  group_meet(&self->block->warps[self->place.thread / WARP], action, offer, what);
}

void emulator_cluster_synchronize(void) {
  group_meet(&whole_cluster, NULL, NULL, "the cluster's barrier");
}

void require_all_living(const Thread *members, int count) {
  for (int i = 0; i < count; i++)
    if (members[i].state == EXITED)
      emulator_fault("needs thread %d, which has exited", members[i].place.thread);
  if (count % WARP) emulator_fault("needs a whole warp");
}

// As on the hardware, a thread that has exited holds up no barrier.
static void exit_thread(void) {
  if (self->stores.count) emulator_fault("exits while a tensor store may be reading shared memory");
  if (self->multiplies.count) emulator_fault("exits with multiplies in flight");
  Block *block = self->block;
  // The next kernel waits only for this one, so no block may end before the previous kernel has.
  if (block->all.living == 1 && !block->has_followed) emulator_require_followed();
  self->state = EXITED;
  const int index = self->place.thread;
  Group *groups[] = {&block->warps[index / WARP], &block->warpgroups[index / WARPGROUP], &block->all,
                     &whole_cluster};
  for (int i = 0; i < COUNT_OF(groups); i++) {
    groups[i]->living--;
    end_meeting_if_full(groups[i]);
  }
}

// A fiber serves the same thread of one cluster after another.
static void fiber_main(void) {
  for (;;) {
    launch->entry(launch->parameters);
    exit_thread();
    switch_to(self->resume, scheduler);
  }
}

static void start_fiber(Thread *thread) {
  if (!thread->stack) {
    thread->stack = mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (thread->stack == MAP_FAILED || mprotect(thread->stack, GUARD_BYTES, PROT_NONE)) abort();
  } else if (__asan_unpoison_memory_region) {
    __asan_unpoison_memory_region(thread->stack, STACK_BYTES);  // The frames that a fault abandoned.
  }
  static ucontext_t context;
  if (getcontext(&context)) abort();
  // Staggered, or the tops of all the stacks would fight over the same lines of the cache.
  context.uc_stack =
      (stack_t){.ss_sp = thread->stack, .ss_size = STACK_BYTES - (thread - threads) % 61 * 576};
  makecontext(&context, fiber_main, 0);
  thread->state = RUNNING;
  setcontext(&context);
}

OPAQUE static void run_thread(Thread *thread) {
  self = thread, emulator_place = &thread->place;
  if (__builtin_setjmp(scheduler)) return;
  if (self->state == UNBORN) start_fiber(self);
  jump(self->resume);
}

static bool run_warp(const Group *warp, bool backwards) {
  bool ran = false;
  for (int lane = 0, idle = 0; idle < warp->count && !*fault; lane = (lane + 1) % warp->count) {
    Thread *thread = &warp->members[backwards ? warp->count - 1 - lane : lane];
    idle++;
    if (!can_run(thread)) continue;
    run_thread(thread);
    ran = true, idle = 0;
  }
  return ran;
}

static Group group_of(Thread *members, int count) {
  return (Group){.members = members, .count = count, .living = count};
}

static void start_cluster(int first_block) {
  const int count = launch->threads;
  whole_cluster = group_of(threads, launch->cluster_blocks * count);
  for (int rank = 0; rank < launch->cluster_blocks; rank++) {
    Block *block = &cluster[rank];
    Thread *members = &threads[(ptrdiff_t)rank * count];
    memset(block->shared, POISON, launch->shared_bytes);
    block->all = group_of(members, count), block->spare_registers = 0, block->has_followed = false;
    memset(block->turns, 0, sizeof block->turns);
    for (int i = 0; i < count; i++) {
      if (i % WARP == 0) block->warps[i / WARP] = group_of(&members[i], MINIMUM(WARP, count - i));
      if (i % WARPGROUP == 0)
        block->warpgroups[i / WARPGROUP] = group_of(&members[i], MINIMUM(WARPGROUP, count - i));
      Thread *thread = &members[i];
      thread->place = (Place){i, count, first_block + rank, launch->blocks, block->shared};
      thread->block = block, thread->awaited = NULL, thread->registers = launch->registers;
      thread->has_followed = thread->has_fenced_sums = false;
      Queue *queues[] = {&thread->copies, &thread->stores, &thread->multiplies};
      for (int j = 0; j < COUNT_OF(queues); j++) queues[j]->count = queues[j]->groups = 0;
      if (thread->state == EXITED) thread->state = RUNNING;
    }
  }
}

static void describe_deadlock(void) {
  size_t length = snprintf(fault, sizeof fault, "deadlock:");
  const char *previous = NULL;
  for (const Thread *thread = threads; thread < threads + whole_cluster.count && length < sizeof fault;
       thread++) {
    const char *what = thread->state == EXITED ? NULL : thread->waiting_for;
    if (what && what != previous)
      length += snprintf(fault + length, sizeof fault - length, " from thread %d of block %d, at %s;",
                         thread->place.thread, thread->place.block, what);
    previous = what;
  }
}

// What the copy engine does is checked like a thread's work, so its faults come back here too.
OPAQUE static bool run_copy_engine(void) {
  if (__builtin_setjmp(scheduler)) return true;
  return tensor_loads_advance();
}

static void run_cluster(bool backwards) {
  const int warps = DIVIDE_UP(launch->threads, WARP), count = warps * launch->cluster_blocks;
  while (whole_cluster.living && !*fault) {
    bool ran = false;
    for (int i = 0; i < count; i++) {
      const int index = backwards ? count - 1 - i : i;
      ran |= run_warp(&cluster[index / warps].warps[index % warps], backwards);
    }
    if (!ran && !run_copy_engine()) describe_deadlock();
  }
  if (!*fault) run_copy_engine();  // Any load still in flight has lost its block.
}

const char *gpu_run(const Launch *wanted) {
  static unsigned launches;
  launch = wanted, *fault = 0, launches++;
  for (int rank = 0; rank < launch->cluster_blocks; rank++)
    if (posix_memalign((void **)&cluster[rank].shared, SHARED_BASE, launch->shared_bytes)) abort();
  for (int index = 0; index < launch->blocks / launch->cluster_blocks && !*fault; index++) {
    start_cluster(index * launch->cluster_blocks);
    run_cluster((index + launches) % 2);
  }
  for (int rank = 0; rank < launch->cluster_blocks; rank++) free(cluster[rank].shared);
  const bool left_marks = marks_forget();
  if (!*fault) return left_marks ? "a mark is left for the next launch to find" : NULL;
  tensor_loads_cancel();
  for (int i = 0; i < whole_cluster.count; i++) threads[i].state = UNBORN;
  return fault;
}
