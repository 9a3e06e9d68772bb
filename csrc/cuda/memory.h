// cgemm's own GPU memory, from a stream-ordered pool, for callers whose library has none to lend.
#pragma once
#include "cuda/device.h"

// Aligned to 256 bytes and usable on `stream`, also during capture. No bytes give NULL, and a full GPU is a
// STATUS_MEMORY_ERROR. The device's context must be current.
Status memory_allocate(char **address, const Device *device, CUstream stream, int64_t bytes);

// The same on a stream that is not captured, while another is.
Status memory_allocate_beside_capture(char **address, const Device *device, CUstream stream, int64_t bytes);

// Frees after the work now on `stream`, which must still exist. It needs no current context and leaves the
// thread's message alone, and does nothing for NULL, in a forked child, or once the driver has shut down.
void memory_free(const Device *device, CUstream stream, char *address);

// The same for a destructor, which may run in the middle of a graph capture, and so never waits. The memory
// was last used on the default stream or, if `shared`, on any. What cannot be freed now is retired, until
// memory_collect, memory_trim, or an allocation that finds the GPU full outside a capture.
void memory_drop(const Device *device, char *address, int64_t bytes, bool shared);

// If much memory is retired, waits for the device and frees it. For a caller that is not capturing, with the
// context current.
void memory_collect(const Device *device);

// What an allocation could have now: the GPU's free memory and the pool's. The context must be current.
Status memory_available(int64_t *bytes, const Device *device);

// Gives the pools' unused memory back to the driver. It never starts CUDA.
Status memory_trim(void);
