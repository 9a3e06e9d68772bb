#include "cuda/memory.h"

#include <inttypes.h>

#include "cuda/retired_memory.h"
#include "cuda/stream.h"

static CUresult allocate(CUdeviceptr *pointer, const Device *device, CUstream stream, int64_t bytes) {
  if (bytes > device->hardware.memory_bytes) return CUDA_ERROR_OUT_OF_MEMORY;
  if (!device->pool) return driver.allocate(pointer, (size_t)bytes);
  const CUresult result = driver.allocate_from_pool(pointer, (size_t)bytes, device->pool, stream);
  // A pool that could not grow far enough may keep what it gathered on the way.
  if (result == CUDA_ERROR_OUT_OF_MEMORY) (void)driver.trim_pool(device->pool, 0);
  return result;
}

// Refuses what the driver would, but before it has spoiled a capture.
static Status check_capture(const Device *device, CUstream stream) {
  if (device->pool && stream && stream != CU_STREAM_LEGACY) return STATUS_OK;
  bool capturing;
  TRY(stream_is_capturing(&capturing, stream));
  if (!capturing) return STATUS_OK;
  if (!device->pool)
    return fail(STATUS_CUDA_ERROR, "cuda:%d has no memory pools, so a graph cannot allocate workspace",
                device->ordinal);
  return fail(STATUS_CUDA_ERROR,
              "the default stream cannot be used while a blocking stream captures a CUDA graph: capture on a "
              "non-blocking stream");
}

Status memory_allocate(char **address, const Device *device, CUstream stream, int64_t bytes) {
  *address = NULL;
  if (bytes == 0) return STATUS_OK;
  TRY(check_capture(device, stream));
  CUdeviceptr pointer = 0;
  const CUstreamCaptureMode mode = driver_relax_capture();
  // Asked first: the collector may free it meanwhile.
  const bool any_retired = retired_memory_bytes(device) > 0;
  CUresult result = allocate(&pointer, device, stream, bytes);
  if (result == CUDA_ERROR_OUT_OF_MEMORY && any_retired && retired_memory_collect(device))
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

// Freeing fails only when the context is already lost, and its memory with it, so nothing is reported.
void memory_free(const Device *device, CUstream stream, char *address) {
  CUcontext previous;
  if (!address || !device_enter_silently(device, &previous)) return;
  const CUstreamCaptureMode mode = driver_relax_capture();
  if (device->pool)
    (void)driver.free_to_pool((CUdeviceptr)address, stream);
  else if (driver.finish_stream(stream) == CUDA_SUCCESS)
    (void)driver.deallocate((CUdeviceptr)address);
  driver_restore_capture(mode);
  device_leave_silently(device, previous);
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
  (void)retired_memory_collect(device);
  // Memory is unused only once its free has been seen to run.
  TRY(driver_check(retired_memory_await_users(), doing));
  if (stream_is_outside_capture(CU_STREAM_LEGACY)) TRY(stream_finish(CU_STREAM_LEGACY));
  return device->pool ? driver_check(driver.trim_pool(device->pool, 0), doing) : STATUS_OK;
}

Status memory_trim(void) {
  for (const Device *device = device_next_open(NULL); device; device = device_next_open(device)) {
    CUcontext previous;
    TRY(device_enter(device, &previous));
    TRY(device_leave(trim(device), device, previous));
  }
  return STATUS_OK;
}
