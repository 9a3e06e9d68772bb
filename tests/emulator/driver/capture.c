// A graph capture on some other thread, and the calls that would spoil it.
#include "driver/driver.h"

static struct {
  bool active, global, blocking, spoiled;
} capture;
static _Thread_local CUstreamCaptureMode thread_mode;

void emulator_begin_capture(int global, int blocking) {
  capture.global = global, capture.blocking = blocking, capture.spoiled = false, capture.active = true;
}

int emulator_end_capture(void) {
  capture.active = false;
  return !capture.spoiled;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
  const CUstreamCaptureMode previous = thread_mode;
  thread_mode = *mode, *mode = previous;
  return CUDA_SUCCESS;
}

static bool is_unsafe(const char *function) {
  static const char *const prefixes[] = {"cuMemAlloc",    "cuMemFree",          "cuMemHostAlloc",
                                         "cuMemPool",     "cuModule",           "cuStreamSynchronize",
                                         "cuStreamQuery", "cuEventSynchronize", "cuEventQuery"};
  for (int i = 0; i < COUNT_OF(prefixes); i++)
    if (strncmp(function, prefixes[i], strlen(prefixes[i])) == 0) return true;
  return false;
}

CUresult capture_check_call(const char *function) {
  if (!capture.active) return CUDA_SUCCESS;
  const bool strict = capture.global && thread_mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
  if (strcmp(function, "cuCtxSynchronize") != 0 && !(strict && is_unsafe(function))) return CUDA_SUCCESS;
  capture.spoiled = true;
  return refuse(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "%s has spoiled another thread's capture", function);
}

bool capture_blocks(CUstream stream) {
  return capture.active && capture.blocking && (!stream || stream == CU_STREAM_LEGACY);
}

CUresult capture_check_stream(CUstream stream) {
  if (!capture_blocks(stream)) return CUDA_SUCCESS;
  capture.spoiled = true;
  return refuse(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
                "the default stream has spoiled another thread's capture");
}
