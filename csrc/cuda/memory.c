#include "cuda/memory.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>

// Memory that its owner has dropped, and that cannot be freed until the whole device has been waited for.
typedef struct Retired {
  char *address;
  struct Retired *next;
} Retired;

static struct {
  Retired *_Atomic first;
  _Atomic int64_t bytes;
} retired[MOST_DEVICES];

// Freeing fails only when the context is already lost, and its memory with it, so nothing is reported.
static void give_back(const Device *device, CUstream stream, char *address) {
  const CUstreamCaptureMode mode = driver_relax_capture();
  if (device->pool) {
    (void)driver.free_to_pool((CUdeviceptr)address, stream);
  } else {
    (void)driver.finish_context();
    (void)driver.deallocate((CUdeviceptr)address);
  }
  driver_restore_capture(mode);
}

static void add_retired(const Device *device, Retired *first, int64_t bytes) {
  Retired *last = first;
  while (last->next) last = last->next;
  while (!atomic_compare_exchange_weak(&retired[device->ordinal].first, &last->next, first)) continue;
  retired[device->ordinal].bytes += bytes;
}

// Whether any was freed. What is retired during the wait stays for the next one.
static bool free_retired(const Device *device) {
  const int64_t bytes = atomic_exchange(&retired[device->ordinal].bytes, 0);
  Retired *block = atomic_exchange(&retired[device->ordinal].first, NULL);
  if (!block) return false;
  // The driver refuses to wait while any stream is captured, and kernels may then still use the memory.
  if (driver.finish_context() != CUDA_SUCCESS) {
    add_retired(device, block, bytes);
    return false;
  }
  while (block) {
    Retired *next = block->next;
    give_back(device, CU_STREAM_LEGACY, block->address);
    free(block);
    block = next;
  }
  (void)driver.finish_stream(CU_STREAM_LEGACY);  // So that every stream can have it.
  return true;
}

// Without room even for the note, the memory is lost: that is better than freeing it under a kernel.
static void retire(const Device *device, char *address, int64_t bytes) {
  enum { LEAST_COUNTED = 1 << 16 };  // Bounds the length of the list.
  Retired *block = malloc(sizeof *block);
  if (!block) return;
  *block = (Retired){address, NULL};
  add_retired(device, block, MAXIMUM(bytes, LEAST_COUNTED));
}

void memory_collect(const Device *device) {
  enum { SHARE_WORTH_A_WAIT = 64 };
  if (retired[device->ordinal].bytes > device->hardware.memory_bytes / SHARE_WORTH_A_WAIT)
    (void)free_retired(device);
}

static CUresult allocate(CUdeviceptr *pointer, const Device *device, CUstream stream, int64_t bytes) {
  if (bytes > device->hardware.memory_bytes) return CUDA_ERROR_OUT_OF_MEMORY;
  if (!device->pool) return driver.allocate(pointer, (size_t)bytes);
  const CUresult result = driver.allocate_from_pool(pointer, (size_t)bytes, device->pool, stream);
  // A pool that could not grow far enough may keep what it gathered on the way.
  if (result == CUDA_ERROR_OUT_OF_MEMORY) (void)driver.trim_pool(device->pool, 0);
  return result;
}

// Using the default stream spoils the capture of any stream that synchronises with it. Asking does not.
static bool is_outside_capture(CUstream stream) {
  CUstreamCaptureStatus state = CU_STREAM_CAPTURE_STATUS_NONE;
  return driver.capture_state(stream, &state) == CUDA_SUCCESS && state == CU_STREAM_CAPTURE_STATUS_NONE;
}

static Status allocate_or_explain(char **address, const Device *device, CUstream stream, int64_t bytes,
                                  bool may_wait) {
  *address = NULL;
  if (bytes == 0) return STATUS_OK;
  CUdeviceptr pointer = 0;
  // Without a pool the memory would not outlive a capture, so the driver is left to refuse it.
  const CUstreamCaptureMode mode = driver_relax_capture();
  if (!device->pool) driver_restore_capture(mode);
  CUresult result = allocate(&pointer, device, stream, bytes);
  // Waiting for the device spoils a capture, in any mode.
  if (result == CUDA_ERROR_OUT_OF_MEMORY && may_wait && is_outside_capture(stream) && free_retired(device))
    result = allocate(&pointer, device, stream, bytes);
  driver_restore_capture(mode);
  if (result == CUDA_ERROR_OUT_OF_MEMORY)
    return fail(STATUS_MEMORY_ERROR,
                "cuda:%d has no room for %" PRId64
                " more bytes: free some arrays, or empty the cache of the library that holds its memory",
                device->ordinal, bytes);
  TRY(driver_check(result, "allocating GPU memory"));
  *address = (char *)pointer;
  return STATUS_OK;
}

Status memory_allocate(char **address, const Device *device, CUstream stream, int64_t bytes) {
  return allocate_or_explain(address, device, stream, bytes, true);
}

Status memory_allocate_beside_capture(char **address, const Device *device, CUstream stream, int64_t bytes) {
  return allocate_or_explain(address, device, stream, bytes, false);
}

// As device_enter and device_leave, but silent.
static bool enter(const Device *device, CUcontext *previous) {
  return driver_is_open() && driver.get_context(previous) == CUDA_SUCCESS &&
         (*previous == device->context || driver.set_context(device->context) == CUDA_SUCCESS);
}

static void leave(const Device *device, CUcontext previous) {
  if (previous != device->context) (void)driver.set_context(previous);
}

void memory_free(const Device *device, CUstream stream, char *address) {
  CUcontext previous;
  if (!address || !enter(device, &previous)) return;
  give_back(device, stream, address);
  leave(device, previous);
}

void memory_drop(const Device *device, char *address, int64_t bytes, bool shared) {
  CUcontext previous;
  if (!address || !enter(device, &previous)) return;
  if (!shared && device->pool && is_outside_capture(CU_STREAM_LEGACY))
    give_back(device, CU_STREAM_LEGACY, address);
  else
    retire(device, address, bytes);
  leave(device, previous);
}

Status memory_available(int64_t *bytes, const Device *device) {
  const char *const doing = "measuring free GPU memory";
  size_t unclaimed = 0, total = 0;
  cuuint64_t reserved = 0, used = 0;
  TRY(driver_check(driver.memory_state(&unclaimed, &total), doing));
  if (device->pool) {
    TRY(driver_check(driver.get_pool_attribute(device->pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, &reserved),
                     doing));
    TRY(driver_check(driver.get_pool_attribute(device->pool, CU_MEMPOOL_ATTR_USED_MEM_CURRENT, &used),
                     doing));
  }
  *bytes = (int64_t)(unclaimed + reserved - used);
  return STATUS_OK;
}

static Status trim(const Device *device) {
  const char *const doing = "releasing GPU memory";
  (void)free_retired(device);
  // Memory is unused only once its free has been seen to run.
  TRY(driver_check(driver.finish_context(), doing));
  return device->pool ? driver_check(driver.trim_pool(device->pool, 0), doing) : STATUS_OK;
}

Status memory_trim(void) {
  for (const Device *device = device_next_open(NULL); device; device = device_next_open(device)) {
    CUcontext previous;
    TRY(device_enter(device, &previous));
    TRY(device_leave_after(trim(device), device, previous));
  }
  return STATUS_OK;
}
