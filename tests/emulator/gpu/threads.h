// A kernel's threads as fibers, and the ways in which they wait for each other.
#pragma once
#include "gpu/instructions.h"
#include "gpu/launch.h"

enum {
  WARP = 32,
  WARPGROUP = 128,
  MOST_THREADS = 1024,
  MOST_CLUSTER_BLOCKS = 8,
  SHARED_BASE = 1024,  // Where dynamic shared memory starts on the hardware.
  POISON = 0xFF,       // A NaN in every float type.
};

// Asynchronous work that one thread has begun. It is done as late as the program allows: when waited for.
typedef struct {
  char *items;
  int count, capacity;
  int group_ends[64], groups;
} Queue;

typedef struct Block Block;

typedef struct {
  Place place;
  Block *block;
  enum { UNBORN, RUNNING, EXITED } state;
  void *resume[5];
  char *stack;
  const uint32_t *awaited;  // It can go on when the bits of `mask` in this word differ from `unwanted`.
  uint32_t mask, unwanted;
  const char *waiting_for;
  void *offer;  // What it brought to a meeting.
  Queue copies, stores, multiplies;
  int registers;
  bool has_followed, has_fenced_sums;
} Thread;

// Threads that meet. When the last has come, the action is run once for them all.
typedef void (*Action)(Thread *members, int count);
typedef struct {
  Thread *members;
  int count, living, arrived;
  uint32_t meetings;
  Action action;
} Group;

struct Block {
  Group all, warps[MOST_THREADS / WARP], warpgroups[MOST_THREADS / WARPGROUP];
  char *shared;
  uint32_t spare_registers;
  bool has_followed;  // Whether any of its threads has.
  uint32_t turns[3];  // The arrivals so far at the named barriers.
};

extern Thread *self;
extern const Launch *launch;
extern Block cluster[MOST_CLUSTER_BLOCKS];

void thread_wait(const uint32_t *word, uint32_t mask, uint32_t unwanted, const char *what);
void group_meet(Group *group, Action action, void *offer, const char *what);
void warp_meet(Action action, void *offer, const char *what);
void require_all_living(const Thread *members, int count);

// The same place in another block of the cluster, which must be running.
void *shared_in_block(const void *pointer, int rank);

void queue_add(Queue *queue, const void *item, size_t bytes);
void queue_close_group(Queue *queue);
// How many items are due when only the latest `groups` may stay.
int queue_due(const Queue *queue, int groups);
void queue_drop(Queue *queue, int groups, size_t bytes);

// Lands the oldest tensor load in flight, if there is one. The other forgets them all.
bool tensor_loads_advance(void);
void tensor_loads_cancel(void);

// Ends a launch. Tells whether any mark that it set is still there.
bool marks_forget(void);

// Where a byte of shared memory goes when its 16-byte chunk is swizzled within `span` bytes.
static inline uint32_t swizzled(uint32_t address, int span) {
  return span ? address ^ (address >> 3 & (uint32_t)(span - 16)) : address;
}
