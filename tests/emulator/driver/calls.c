// Starting the driver, finding its functions, and failing on request.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "driver/driver.h"

Usage usage;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pid_t initializer;
static _Thread_local CUresult refusal;
static _Thread_local char explanation[2048];

static struct {
  char function[64];
  int after, times;
  CUresult result;
} injected;

void emulator_fail(const char *function, int after, int times, int result) {
  (void)snprintf(injected.function, sizeof injected.function, "%s", function);
  injected.after = after, injected.times = times, injected.result = result;
}

int64_t setting(const char *name, int64_t otherwise) {
  const char *text = getenv(name);
  return text ? strtoll(text, NULL, 0) : otherwise;
}

CUresult refuse(CUresult result, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(explanation, sizeof explanation, format, arguments);
  va_end(arguments);
  return refusal = result;
}

static CUresult injected_failure(const char *function) {
  const size_t length = strcspn(function, "_");  // Without the version.
  if (!injected.times || strlen(injected.function) != length ||
      strncmp(function, injected.function, length) != 0 || injected.after-- > 0)
    return CUDA_SUCCESS;
  injected.times--;
  return refuse(injected.result, "an injected failure of %s", function);
}

CUresult call_begin(const char *function, Needs needs) {
  CUresult result = CUDA_SUCCESS;
  if (is_in_destructor) abort();
  if (initializer != getpid()) return refuse(CUDA_ERROR_NOT_INITIALIZED, "%s came before cuInit", function);
  if (needs == NEEDS_CONTEXT && !current)
    return refuse(CUDA_ERROR_INVALID_CONTEXT, "%s needs a context", function);
  pthread_mutex_lock(&lock);
  result = injected_failure(function);
  if (result == CUDA_SUCCESS) result = capture_check_call(function);
  if (result != CUDA_SUCCESS) pthread_mutex_unlock(&lock);
  return result;
}

void call_end(const CUresult *begun) {
  if (*begun == CUDA_SUCCESS) pthread_mutex_unlock(&lock);
}

CUresult cuInit(unsigned flags) {
  if (initializer && initializer != getpid()) return CUDA_ERROR_NOT_INITIALIZED;
  if (!setting("EMULATOR_DEVICES", 1)) return CUDA_ERROR_NO_DEVICE;
  const CUresult result = injected_failure(__func__);
  if (result == CUDA_SUCCESS) initializer = getpid();
  return result;
}

CUresult cuDriverGetVersion(int *version) {
  *version = (int)setting("EMULATOR_DRIVER_VERSION", 13000);
  return CUDA_SUCCESS;
}

CUresult cuGetProcAddress(const char *symbol, void **function, int version, cuuint64_t flags,
                          CUdriverProcAddressQueryResult *status) {
  void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  char versioned[128];
  (void)snprintf(versioned, sizeof versioned, "%s_v2", symbol);
  *function = dlsym(library, versioned);
  if (!*function) *function = dlsym(library, symbol);
  if (status) *status = *function ? CU_GET_PROC_ADDRESS_SUCCESS : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
  return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult result, const char **name) {
  *name = result == CUDA_ERROR_OUT_OF_MEMORY ? "CUDA_ERROR_OUT_OF_MEMORY" : "emulated";
  return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult result, const char **text) {
  *text = result == refusal ? explanation : "an error of the emulated driver";
  return CUDA_SUCCESS;
}
