// The CUDA driver, opened on first use so that nothing links against it.
#pragma once
#include <cuda.h>
#include <cudaTypedefs.h>

#include "core/platform.h"
#include "core/status.h"

// Each row: our name, since cuda.h turns the driver's own into macros; the driver's; and the version of the
// function that CUDA 12.0 has. cuCtxSynchronize and cuCtxRecordEvent are left out on purpose: either spoils
// every thread's graph capture, whatever its mode.
#define DRIVER_FUNCTIONS(ROW)                                          \
  ROW(error_name, cuGetErrorName, 6000)                                \
  ROW(error_text, cuGetErrorString, 6000)                              \
  ROW(initialize, cuInit, 2000)                                        \
  ROW(count_devices, cuDeviceGetCount, 2000)                           \
  ROW(get_device, cuDeviceGet, 2000)                                   \
  ROW(device_name, cuDeviceGetName, 2000)                              \
  ROW(device_memory, cuDeviceTotalMem, 3020)                           \
  ROW(device_attribute, cuDeviceGetAttribute, 2000)                    \
  ROW(retain_context, cuDevicePrimaryCtxRetain, 7000)                  \
  ROW(get_context, cuCtxGetCurrent, 4000)                              \
  ROW(set_context, cuCtxSetCurrent, 4000)                              \
  ROW(context_device, cuCtxGetDevice, 2000)                            \
  ROW(load_module, cuModuleLoadData, 2000)                             \
  ROW(module_function, cuModuleGetFunction, 2000)                      \
  ROW(unload_module, cuModuleUnload, 2000)                             \
  ROW(set_function_attribute, cuFuncSetAttribute, 9000)                \
  ROW(launch_kernel, cuLaunchKernelEx, 11060)                          \
  ROW(encode_tensor_map, cuTensorMapEncodeTiled, 12000)                \
  ROW(pointer_attributes, cuPointerGetAttributes, 7000)                \
  ROW(memory_state, cuMemGetInfo, 3020)                                \
  ROW(allocate, cuMemAlloc, 3020)                                      \
  ROW(deallocate, cuMemFree, 3020)                                     \
  ROW(allocate_pinned, cuMemHostAlloc, 2020)                           \
  ROW(free_pinned, cuMemFreeHost, 2000)                                \
  ROW(create_pool, cuMemPoolCreate, 11020)                             \
  ROW(get_pool_attribute, cuMemPoolGetAttribute, 11020)                \
  ROW(set_pool_attribute, cuMemPoolSetAttribute, 11020)                \
  ROW(trim_pool, cuMemPoolTrimTo, 11020)                               \
  ROW(allocate_from_pool, cuMemAllocFromPoolAsync, 11020)              \
  ROW(free_to_pool, cuMemFreeAsync, 11020)                             \
  ROW(fill_words, cuMemsetD32Async, 3020)                              \
  ROW(upload, cuMemcpyHtoDAsync, 3020)                                 \
  ROW(download, cuMemcpyDtoHAsync, 3020)                               \
  ROW(create_stream, cuStreamCreate, 2000)                             \
  ROW(destroy_stream, cuStreamDestroy, 4000)                           \
  ROW(finish_stream, cuStreamSynchronize, 2000)                        \
  ROW(query_stream, cuStreamQuery, 2000)                               \
  ROW(stream_context, cuStreamGetCtx, 9020)                            \
  ROW(stream_wait, cuStreamWaitEvent, 3020)                            \
  ROW(call_after, cuLaunchHostFunc, 10000)                             \
  ROW(capture_state, cuStreamIsCapturing, 10000)                       \
  ROW(capture_details, cuStreamGetCaptureInfo, 11030)                  \
  ROW(create_user_object, cuUserObjectCreate, 11030)                   \
  ROW(release_user_object, cuUserObjectRelease, 11030)                 \
  ROW(give_to_graph, cuGraphRetainUserObject, 11030)                   \
  ROW(exchange_capture_mode, cuThreadExchangeStreamCaptureMode, 10010) \
  ROW(create_event, cuEventCreate, 2000)                               \
  ROW(destroy_event, cuEventDestroy, 4000)                             \
  ROW(record_event, cuEventRecord, 2000)                               \
  ROW(finish_event, cuEventSynchronize, 2000)                          \
  ROW(query_event, cuEventQuery, 2000)

typedef struct {
#define DECLARE(name, symbol, version) PFN_##symbol##_v##version name;
  DRIVER_FUNCTIONS(DECLARE)
#undef DECLARE
  int version;  // The newest CUDA that it runs: 13000 for 13.0.
} Driver;

// Filled in once any device is open.
extern Driver driver;

// Loads and initialises the driver, once. A failure is a STATUS_CUDA_ERROR that says why, at every call.
Status driver_open(void);

// Whether driver_open has succeeded in this very process: a forked child cannot use its parent's driver.
bool driver_is_open(void);

// After driver_open has failed: whether that is because the machine has no GPU, or hides them all.
bool driver_finds_no_gpu(void);

// Turns a failure into a status whose message says what was being done: "launching a kernel".
Status driver_check(CUresult result, const char *doing);

// While any thread captures a graph, the driver refuses calls that a replay would miss, and spoils the
// capture. Work that no graph depends on goes between these two, which lift that rule for this thread.
CUstreamCaptureMode driver_relax_capture(void);
void driver_restore_capture(CUstreamCaptureMode mode);
