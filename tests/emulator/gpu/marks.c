// The marks by which a block hands data to another. A launch must erase all that it sets.
#include "gpu/threads.h"

typedef struct {
  const uint64_t *place;
  uint64_t value;
} Mark;

static Queue marks;

void emulator_mark_set(uint64_t *place, uint64_t mark) {
  if (*place == mark) emulator_fault("sets a mark that is there already");
  *place = mark;
  queue_add(&marks, &(Mark){place, mark}, sizeof(Mark));
}

// Clusters run in order, so one that is not set yet never will be.
void emulator_mark_await(const uint64_t *place, uint64_t mark) {
  if (*place != mark) emulator_fault("waits for a mark that no earlier block has set");
}

bool marks_forget(void) {
  bool any_left = false;
  for (; marks.count > 0; marks.count--) {
    const Mark *mark = (const Mark *)marks.items + marks.count - 1;
    any_left |= *mark->place == mark->value;
  }
  return any_left;
}
