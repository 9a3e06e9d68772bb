// Shared memory, votes, shuffles and registers.
#include "gpu/threads.h"

uint32_t emulator_shared_address(const void *pointer, int bytes, int alignment) {
  const ptrdiff_t offset = (const char *)pointer - self->block->shared;
  if (offset < 0 || offset + bytes > launch->shared_bytes)
    emulator_fault("names %d bytes at %td, outside its %d of shared memory", bytes, offset,
                   launch->shared_bytes);
  if (offset % alignment) emulator_fault("names shared memory at %td, no multiple of %d", offset, alignment);
  return SHARED_BASE + offset;
}

void *shared_in_block(const void *pointer, int rank) {
  if (rank < 0 || rank >= launch->cluster_blocks)
    emulator_fault("names block %d of a cluster of %d", rank, launch->cluster_blocks);
  if (!cluster[rank].all.living)
    emulator_fault("reaches into block %d of its cluster, which has exited", rank);
  return cluster[rank].shared + ((const char *)pointer - self->block->shared);
}

// Everyone learns who said true: bit i stands for the members whose place in their warp is i.
static void count_votes(Thread *members, int count) {
  uint32_t votes = 0;
  for (int i = 0; i < count; i++)
    if (members[i].state != EXITED) votes |= *(uint32_t *)members[i].offer << i % WARP;
  for (int i = 0; i < count; i++)
    if (members[i].state != EXITED) *(uint32_t *)members[i].offer = votes;
}

bool emulator_block_any(bool vote) {
  uint32_t votes = vote;
  group_meet(&self->block->all, count_votes, &votes, "the block's barrier");
  return votes != 0;
}

uint32_t emulator_ballot(bool vote) {
  uint32_t votes = vote;
  warp_meet(count_votes, &votes, "a warp's barrier or vote");
  return votes;
}

typedef struct {
  uint32_t given, taken;
  int lane;
} Shuffle;

static void shuffle(Thread *lanes, int count) {
  for (int i = 0; i < count; i++) {
    if (lanes[i].state == EXITED) continue;
    Shuffle *mine = lanes[i].offer;
    if (mine->lane >= count || lanes[mine->lane].state == EXITED)
      emulator_fault("is in a shuffle that reads lane %d, which is not running", mine->lane);
    mine->taken = ((Shuffle *)lanes[mine->lane].offer)->given;
  }
}

uint32_t emulator_shuffle(uint32_t value, int lane) {
  Shuffle mine = {.given = value, .lane = lane & (WARP - 1)};
  warp_meet(shuffle, &mine, "a shuffle");
  return mine.taken;
}

void emulator_follow_previous_kernel(void) {
  self->has_followed = self->block->has_followed = true;
}

void emulator_require_followed(void) {
  if (launch->overlaps_previous && !self->has_followed)
    emulator_fault("has not waited for the previous kernel, which its launch may overlap");
}

void emulator_turn(int warpgroup, bool waiting) {
  enum { BOTH = 2 * WARPGROUP };
  uint32_t *arrivals = &self->block->turns[warpgroup];
  const uint32_t meeting = (*arrivals)++ & -BOTH;
  if (waiting) thread_wait(arrivals, -BOTH, meeting, "its warpgroup's turn");
}

void emulator_warpgroup_synchronize(void) {
  Block *block = self->block;
  group_meet(&block->warpgroups[(self - block->all.members) / WARPGROUP], NULL, NULL,
             "a warpgroup's barrier");
}

// A claim waits until other threads of the block have released enough, for ever if they never do.
void emulator_set_registers(int count, bool claiming) {
  if (count % 8 || count < 24 || count > 256 ||
      (claiming ? count < self->registers : count > self->registers))
    emulator_fault("cannot go from %d registers to %d", self->registers, count);
  uint32_t *spare = &self->block->spare_registers;
  while ((int)*spare < count - self->registers) thread_wait(spare, ~0U, *spare, "a claim of registers");
  *spare += self->registers - count;
  self->registers = count;
}
