// The described hardware, its contexts, and streams and events, on which all work is done at once.
#include <stdio.h>
#include <stdlib.h>

#include "driver/driver.h"

enum { MOST_DEVICES = 8, MOST_HANDLES = 4096 };

// Real GPUs but for their few multiprocessors, which make small products take several waves.
static const Model MODELS[] = {
    {"h100", 90, 4, 227, 228, 2, 50, 1980, 2619, 5120},
    {"a100", 80, 4, 163, 164, 2, 40, 1410, 1215, 5120},
    {"rtx4090", 89, 4, 99, 100, 64, 72, 2520, 10501, 384},
    {"t4", 75, 4, 64, 64, 32, 4, 1590, 5001, 256},
};

const Model *model = MODELS;
_Thread_local CUcontext current;
static struct CUctx_st contexts[MOST_DEVICES];

__attribute__((constructor)) static void choose_model(void) {
  const char *name = getenv("EMULATOR_GPU");
  for (int i = 0; name && i < COUNT_OF(MODELS); i++)
    if (strcmp(name, MODELS[i].name) == 0) model = &MODELS[i];
}

static int device_count(void) {
  return (int)MINIMUM(setting("EMULATOR_DEVICES", 1), MOST_DEVICES);
}

CUresult cuDeviceGetCount(int *count) {
  CALL(NEEDS_DRIVER);
  *count = device_count();
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
  CALL(NEEDS_DRIVER);
  *device = ordinal;
  return ordinal >= 0 && ordinal < device_count() ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetName(char *name, int capacity, CUdevice device) {
  CALL(NEEDS_DRIVER);
  const char *chosen = getenv("EMULATOR_NAME");
  (void)snprintf(name, capacity, "emulated %s", chosen ? chosen : model->name);
  return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice device) {
  CALL(NEEDS_DRIVER);
  *bytes = memory_capacity();
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
  CALL(NEEDS_DRIVER);
  const int architecture = (int)setting("EMULATOR_ARCHITECTURE", model->architecture);
  const int values[][2] = {
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, architecture / 10},
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, architecture % 10},
      {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
       (int)setting("EMULATOR_MULTIPROCESSORS", model->multiprocessors)},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, model->block_shared_kib << 10},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, model->multiprocessor_shared_kib << 10},
      {CU_DEVICE_ATTRIBUTE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO, model->float64_slowdown},
      {CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, model->l2_mib << 20},
      {CU_DEVICE_ATTRIBUTE_CLOCK_RATE, 1000 * (int)setting("EMULATOR_MEGAHERTZ", model->megahertz)},
      {CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE, 1000 * model->memory_megahertz},
      {CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH, model->bus_bits},
  };
  for (int i = 0; i < COUNT_OF(values); i++)
    if (values[i][0] == (int)attribute) {
      *value = values[i][1];
      return CUDA_SUCCESS;
    }
  return refuse(CUDA_ERROR_INVALID_VALUE, "the attribute %d is not emulated", attribute);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  CALL(NEEDS_DRIVER);
  REQUIRE(device >= 0 && device < device_count());
  *context = &contexts[device], contexts[device].ordinal = device;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context) {
  CALL(NEEDS_DRIVER);
  *context = current;
  return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
  CALL(NEEDS_DRIVER);
  current = context;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device) {
  CALL(NEEDS_CONTEXT);
  *device = current->ordinal;
  return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void) {
  CALL(NEEDS_CONTEXT);
  memory_after_wait(true);
  return CUDA_SUCCESS;
}

// A stream or an event is the address of a slot, which holds its context while it exists.
static CUcontext streams[MOST_HANDLES], events[MOST_HANDLES];

static CUresult handle_create(void *handle, CUcontext *slots, int64_t *count) {
  for (CUcontext *slot = slots; slot < slots + MOST_HANDLES; slot++)
    if (!*slot) {
      *slot = current, *(CUcontext **)handle = slot, ++*count;
      return CUDA_SUCCESS;
    }
  return refuse(CUDA_ERROR_OUT_OF_MEMORY, "%d streams or events exist: some must be leaking", MOST_HANDLES);
}

static CUresult handle_check(const void *handle, const CUcontext *slots) {
  const uintptr_t offset = (uintptr_t)handle - (uintptr_t)slots;
  if (offset < sizeof streams && offset % sizeof(CUcontext) == 0 && *(const CUcontext *)handle)
    return CUDA_SUCCESS;
  return refuse(CUDA_ERROR_INVALID_HANDLE, "%p is no stream or event", handle);
}

static CUresult handle_destroy(void *handle, const CUcontext *slots, int64_t *count) {
  const CUresult result = handle_check(handle, slots);
  if (result == CUDA_SUCCESS) *(CUcontext *)handle = NULL, --*count;
  return result;
}

static bool is_default(CUstream stream) {
  return !stream || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD;
}

CUresult stream_check(CUstream stream) {
  return is_default(stream) ? CUDA_SUCCESS : handle_check(stream, streams);
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
  CALL(NEEDS_CONTEXT);
  return handle_create((void *)stream, streams, &usage.streams);
}

CUresult cuStreamDestroy(CUstream stream) {
  CALL(NEEDS_DRIVER);
  return handle_destroy(stream, streams, &usage.streams);
}

CUresult cuStreamSynchronize(CUstream stream) {
  CALL(is_default(stream) ? NEEDS_CONTEXT : NEEDS_DRIVER);
  REQUIRE_STREAM(stream);
  memory_after_wait(false);
  return CUDA_SUCCESS;
}

CUresult cuStreamQuery(CUstream stream) {
  CALL(is_default(stream) ? NEEDS_CONTEXT : NEEDS_DRIVER);
  REQUIRE_STREAM(stream);
  return CUDA_SUCCESS;
}

static CUresult reach_host_function(CUstream stream) {
  CALL(is_default(stream) ? NEEDS_CONTEXT : NEEDS_DRIVER);
  REQUIRE_STREAM(stream);
  return CUDA_SUCCESS;
}

CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void *context) {
  const CUresult result = reach_host_function(stream);
  if (result == CUDA_SUCCESS) function(context);
  return result;
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext *context) {
  CALL(is_default(stream) ? NEEDS_CONTEXT : NEEDS_DRIVER);
  REQUIRE_STREAM(stream);
  *context = is_default(stream) ? current : *(CUcontext *)stream;
  return CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
  CALL(is_default(stream) ? NEEDS_CONTEXT : NEEDS_DRIVER);
  REQUIRE_STREAM(stream);
  return handle_check(event, events);
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status) {
  CALL(is_default(stream) ? NEEDS_CONTEXT : NEEDS_DRIVER);
  if (capture_blocks(stream)) return CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
  *status =
      setting("EMULATOR_CAPTURING", 0) ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
  return stream_check(stream);
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
  CALL(NEEDS_CONTEXT);
  return handle_create((void *)event, events, &usage.events);
}

CUresult cuEventDestroy(CUevent event) {
  CALL(NEEDS_DRIVER);
  return handle_destroy(event, events, &usage.events);
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  CALL(is_default(stream) ? NEEDS_CONTEXT : NEEDS_DRIVER);
  REQUIRE_STREAM(stream);
  return handle_check(event, events);
}

CUresult cuEventQuery(CUevent event) {
  CALL(NEEDS_DRIVER);
  return handle_check(event, events);
}

CUresult cuEventSynchronize(CUevent event) {
  CALL(NEEDS_DRIVER);
  return handle_check(event, events);
}
