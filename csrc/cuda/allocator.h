// Where a call's GPU workspace comes from.
#pragma once
#include "core/platform.h"
#include "core/status.h"

// Memory is aligned to 256 bytes and usable on the call's stream. The allocator's owner gives it back after
// the call, in that stream's order. `allocate` may take the GIL; a full GPU is STATUS_MEMORY_ERROR.
typedef struct {
  Status (*allocate)(void *context, int64_t bytes, char **address);
  void *context;
} Allocator;
