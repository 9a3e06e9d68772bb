// The pool's memory that outlives a call: a TensorView's. It belongs to the default stream.
#pragma once
#include "cuda/device.h"

enum { SHARE_WORTH_A_WAIT = 64 };  // Of the GPU. With more retired, allocations wait for the collector.

cuuint64_t held_memory_count(const Device *device, int64_t change);

// Waits for every stream of the current context, and spoils no capture if this thread's is relaxed.
CUresult held_memory_await_users(void);

typedef enum { USED_ON_DEFAULT_STREAM, USED_ON_ANY_STREAM, USED_BY_A_GRAPH } Users;

// For a destructor: it is silent, needs no context, waits for no work and spoils no capture. What cannot be
// freed now is retired, and once that is much, another thread collects it. A graph's memory stays until room
// is needed, since a chain of products drops its middle results before the first replay.
void held_memory_drop(const Device *device, char *address, int64_t bytes, Users users);

int64_t held_memory_retired_bytes(const Device *device);

// If any is, waits for the device and frees it. False if the wait failed. The context must be current.
bool held_memory_collect(const Device *device, bool of_graphs_too);
