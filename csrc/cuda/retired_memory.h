// Dropped memory that cannot be freed until the whole device has been waited for.
#pragma once
#include "cuda/device.h"

enum { SHARE_WORTH_A_WAIT = 64 };  // Of the GPU. With more retired, allocations wait for the collector.

typedef struct Block {
  const Device *device;
  char *address;
  int64_t bytes;
  struct Block *next;
} Block;

// Takes a block that came from malloc, and calls no CUDA. Once much is retired, another thread collects it.
void retired_memory_add(Block *memory);

int64_t retired_memory_bytes(const Device *device);

// If any is, waits for the device and frees it. False if the wait failed. The context must be current.
bool retired_memory_collect(const Device *device);

// Waits for every stream of the current context, and spoils no capture if this thread's is relaxed.
CUresult retired_memory_await_users(void);

// A pool's threshold covers the memory in use too, so it follows what is held or retired. Gives the new one,
// or 0.
cuuint64_t retired_memory_count_held(const Device *device, int64_t change);

// Stops collections at exit. Call it ahead for a block that may be retired during the exit itself.
void retired_memory_watch_for_exit(void);
