// cgemm's own GPU memory, from a stream-ordered pool, for callers whose library has none to lend.
#pragma once
#include "cuda/device.h"

// Aligned to 256 bytes and usable on `stream`, also during capture. No bytes give NULL, and a full GPU is a
// STATUS_MEMORY_ERROR. The device's context must be current.
Status memory_allocate(char **address, const Device *device, CUstream stream, int64_t bytes);

// Frees after the work now on `stream`, which must still exist. It needs no current context and leaves the
// thread's message alone, and does nothing for NULL, in a forked child, or once the driver has shut down.
void memory_free(const Device *device, CUstream stream, char *address);

// What an allocation could have now: the GPU's free memory and the pool's. The context must be current.
Status memory_available(int64_t *bytes, const Device *device);

// Waits for each GPU, and gives its pool's unused memory back to the driver. It never starts CUDA. Capture
// must be relaxed.
Status memory_trim(void);
