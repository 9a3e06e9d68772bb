#include "cuda/stream.h"

// NULL and CU_STREAM_LEGACY are two names for one stream.
static CUstream canonical(CUstream stream) {
  return stream ? stream : CU_STREAM_LEGACY;
}

Status stream_follow(CUstream waiter, CUstream producer) {
  const char *const doing = "ordering one stream after another";
  if (canonical(waiter) == canonical(producer)) return STATUS_OK;
  CUevent event;
  TRY(driver_check(driver.create_event(&event, CU_EVENT_DISABLE_TIMING), doing));
  CUresult result = driver.record_event(event, producer);
  if (result == CUDA_SUCCESS) result = driver.stream_wait(waiter, event, 0);
  const CUresult destroyed = driver.destroy_event(event);  // The driver keeps it until the wait is over.
  return driver_check(result != CUDA_SUCCESS ? result : destroyed, doing);
}

Status stream_finish(CUstream stream) {
  const CUstreamCaptureMode mode = driver_relax_capture();
  const CUresult result = driver.finish_stream(stream);
  driver_restore_capture(mode);
  return driver_check(result, "waiting for a stream");
}

Status stream_is_capturing(bool *capturing, CUstream stream) {
  CUstreamCaptureStatus state = CU_STREAM_CAPTURE_STATUS_NONE;
  const CUresult result = driver.capture_state(stream, &state);
  // Work on the legacy stream would join the capture of any stream that synchronises with it.
  const bool implicitly = result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
  *capturing = implicitly || state != CU_STREAM_CAPTURE_STATUS_NONE;
  return implicitly ? STATUS_OK : driver_check(result, "asking about a stream");
}

Status stream_graph(CUgraph *graph, CUstream stream) {
  CUstreamCaptureStatus state = CU_STREAM_CAPTURE_STATUS_NONE;
  CUresult result = driver.capture_details(stream, &state, NULL, graph, NULL, NULL);
  if (state != CU_STREAM_CAPTURE_STATUS_ACTIVE) *graph = NULL;
  if (state == CU_STREAM_CAPTURE_STATUS_INVALIDATED) result = CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
  return driver_check(result, "asking about a stream");
}

bool stream_is_outside_capture(CUstream stream) {
  CUstreamCaptureStatus state = CU_STREAM_CAPTURE_STATUS_NONE;
  return driver.capture_state(stream, &state) == CUDA_SUCCESS && state == CU_STREAM_CAPTURE_STATUS_NONE;
}

Status stream_check(const Device *device, CUstream stream) {
  const char *const doing = "asking about a stream";
  if (canonical(stream) == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD) return STATUS_OK;
  CUcontext context;
  const CUresult found = driver.stream_context(stream, &context);
  if (found == CUDA_ERROR_INVALID_HANDLE)
    return fail(STATUS_VALUE_ERROR, "stream %p is not a CUDA stream", (void *)stream);
  // CUDA 12 does not answer for a green context's stream. One of another GPU is then refused at the launch.
  if (found == CUDA_ERROR_NOT_SUPPORTED) return STATUS_OK;
  TRY(driver_check(found, doing));
  if (context == device->context) return STATUS_OK;
  CUdevice owner = device->handle;
  TRY(driver_check(driver.set_context(context), doing));
  const CUresult result = driver.context_device(&owner);
  TRY(driver_check(driver.set_context(device->context), doing));
  TRY(driver_check(result, doing));
  if (owner == device->handle) return STATUS_OK;
  return fail(STATUS_VALUE_ERROR, "stream belongs to cuda:%d, but the operands are on cuda:%d", owner,
              device->ordinal);
}
