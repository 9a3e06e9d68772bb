#include "cuda/memory.h"

#include <inttypes.h>

static CUresult allocate(CUdeviceptr *pointer, const Device *device, CUstream stream, int64_t bytes) {
  if (bytes > device->hardware.memory_bytes) return CUDA_ERROR_OUT_OF_MEMORY;
  if (!device->pool) return driver.allocate(pointer, (size_t)bytes);
  const CUresult result = driver.allocate_from_pool(pointer, (size_t)bytes, device->pool, stream);
  // A pool that could not grow far enough may keep what it gathered on the way.
  if (result == CUDA_ERROR_OUT_OF_MEMORY) (void)driver.trim_pool(device->pool, 0);
  return result;
}

Status memory_allocate(char **address, const Device *device, CUstream stream, int64_t bytes) {
  *address = NULL;
  if (bytes == 0) return STATUS_OK;
  CUdeviceptr pointer = 0;
  // Without a pool the memory would not outlive a capture, so the driver is left to refuse it.
  const CUstreamCaptureMode mode = driver_relax_capture();
  if (!device->pool) driver_restore_capture(mode);
  const CUresult result = allocate(&pointer, device, stream, bytes);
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
static void give_back(const Device *device, CUstream stream, char *address, bool when_idle) {
  CUcontext previous;
  if (!address || !driver_is_open() || driver.get_context(&previous) != CUDA_SUCCESS) return;
  if (previous != device->context && driver.set_context(device->context) != CUDA_SUCCESS) return;
  const CUstreamCaptureMode mode = driver_relax_capture();
  if (when_idle || !device->pool) (void)driver.finish_context();
  if (device->pool)
    (void)driver.free_to_pool((CUdeviceptr)address, stream);
  else
    (void)driver.deallocate((CUdeviceptr)address);
  driver_restore_capture(mode);
  if (previous != device->context) (void)driver.set_context(previous);
}

void memory_free(const Device *device, CUstream stream, char *address) {
  give_back(device, stream, address, false);
}

void memory_free_when_idle(const Device *device, char *address) {
  give_back(device, CU_STREAM_LEGACY, address, true);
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
  TRY(driver_check(driver.finish_context(),
                   doing));  // Memory is unused only once its free has been seen to run.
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

static Status allocate_workspace(void *context, int64_t bytes, char **address) {
  PoolWorkspace *workspace = context;
  if (bytes > workspace->bytes) {
    memory_free(workspace->device, workspace->stream, workspace->address);
    workspace->bytes = 0;
    TRY(memory_allocate(&workspace->address, workspace->device, workspace->stream, bytes));
    workspace->bytes = bytes;
  }
  *address = workspace->address;
  return STATUS_OK;
}

Allocator pool_allocator(PoolWorkspace *workspace) {
  return (Allocator){allocate_workspace, workspace};
}
