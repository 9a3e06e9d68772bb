// A thread's asynchronous work, in the groups that its commits close.
#include <stdlib.h>

#include "gpu/threads.h"

void queue_add(Queue *queue, const void *item, size_t bytes) {
  if (queue->count == queue->capacity) {
    queue->capacity = 2 * queue->capacity + 8;
    char *items = realloc(queue->items, queue->capacity * bytes);
    if (!items) abort();
    queue->items = items;
  }
  memcpy(queue->items + queue->count++ * bytes, item, bytes);
}

void queue_close_group(Queue *queue) {
  if (queue->groups == COUNT_OF(queue->group_ends)) {  // No wait can tell the two oldest apart.
    memmove(queue->group_ends, queue->group_ends + 1, sizeof queue->group_ends - sizeof(int));
    queue->groups--;
  }
  queue->group_ends[queue->groups++] = queue->count;
}

int queue_due(const Queue *queue, int groups) {
  return queue->groups > groups ? queue->group_ends[queue->groups - groups - 1] : 0;
}

void queue_drop(Queue *queue, int groups, size_t bytes) {
  if (queue->groups <= groups) return;
  const int due = queue_due(queue, groups);
  queue->count -= due;
  if (due) memmove(queue->items, queue->items + due * bytes, queue->count * bytes);
  for (int i = 0; i < groups; i++) queue->group_ends[i] = queue->group_ends[queue->groups - groups + i] - due;
  queue->groups = groups;
}
