// The pool's memory that outlives a call: a TensorView's. It belongs to the default stream.
#pragma once
#include "cuda/retired_memory.h"

typedef struct {
  Block block;     // First, so that retiring it frees the rest.
  bool is_shared;  // Whether streams that the default one does not follow may use it.
  _Atomic int owners;
} HeldMemory;

// As memory_allocate. With a `graph` that is being captured, that owns the memory too, as do its copies and
// executables: a chain of products drops its middle results before the first replay.
Status held_memory_allocate(HeldMemory **memory, const Device *device, int64_t bytes, CUgraph graph);

// For a destructor: it is silent, needs no context, waits for no work and spoils no capture. What cannot be
// freed now is retired.
void held_memory_drop(HeldMemory *memory);
