// A GPU, used through its primary context.
#pragma once
#include "cuda/driver.h"
#include "cuda/hardware.h"

enum { MOST_DEVICES = 64 };

typedef struct {
  int ordinal;
  int architecture;  // The real compute capability times ten, which cubins target.
  CUdevice handle;
  CUcontext context;
  CUmemoryPool pool;  // cgemm's own; NULL where the driver has none.
  Hardware hardware;
  char name[128];
} Device;

// Starts the driver but no context. With no GPU or no working driver it is a STATUS_CUDA_ERROR that says why.
Status device_count(int *count);

// Fills in all but the context and the pool, and so takes no GPU memory. An ordinal past the last GPU is a
// STATUS_VALUE_ERROR, and a GPU older than Turing a STATUS_CUDA_ERROR.
Status device_describe(const Device **device, int ordinal);

// Starts CUDA on first use, and fails as the two above do. Devices stay open until the process ends.
Status device_open(Device **device, int ordinal);

// The GPU that "cuda" means: that of this thread's current context, else 0.
Status device_current(int *ordinal);

// device_describe, of the current GPU if the ordinal is negative.
Status device_choose(const Device **device, int ordinal);

// The ordinal of that GPU.
Status device_resolve(int *ordinal, int where);

// The devices that this process has opened, one a call: pass NULL for the first. NULL after the last.
Device *device_next_open(const Device *previous);

// Makes the device's context current on this thread.
Status device_enter(const Device *device, CUcontext *previous);

// Puts back the one that was, after work that ended in `status`. The work's failure and its message come
// first.
Status device_leave(Status status, const Device *device, CUcontext previous);

// For clean-up, which leaves the thread's message alone. False in a forked child, or once the driver has shut
// down.
bool device_enter_silently(const Device *device, CUcontext *previous);
void device_leave_silently(const Device *device, CUcontext previous);
