#include "cuda/driver.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

enum { OLDEST_VERSION = 12000 };

Driver driver;

static atomic_bool is_open;
static bool finds_no_gpu;
static char failure[512];

static const char FORKED[] =
    "CUDA was started before this process was forked, and cannot be used in the child: start workers with "
    "multiprocessing's 'spawn' or 'forkserver' method";

static void close_in_child(void) {
  if (atomic_exchange(&is_open, false)) (void)snprintf(failure, sizeof failure, "%s", FORKED);
}

static Status find_functions(void *library) {
  const PFN_cuDriverGetVersion_v2020 get_version = dlsym(library, "cuDriverGetVersion");
  const PFN_cuGetProcAddress_v12000 get_address = dlsym(library, "cuGetProcAddress_v2");
  const CUresult result = get_version ? get_version(&driver.version) : CUDA_ERROR_NOT_FOUND;
  if (result != CUDA_SUCCESS) {
    finds_no_gpu = result == CUDA_ERROR_STUB_LIBRARY;
    return fail(STATUS_CUDA_ERROR,
                "libcuda.so.1 is not a working NVIDIA driver (error %d): check LD_LIBRARY_PATH", result);
  }
  if (driver.version < OLDEST_VERSION || !get_address)
    return fail(
        STATUS_CUDA_ERROR,
        "the NVIDIA driver is too old: it runs CUDA %d.%d, and cgemm needs 12.0. Install driver 525 or later",
        driver.version / 1000, driver.version % 1000 / 10);
  static const struct {
    const char *symbol;
    void **address;
  } functions[] = {
#define LOCATE(name, symbol, version) {#symbol, (void **)&driver.name},
      DRIVER_FUNCTIONS(LOCATE)
#undef LOCATE
  };
  for (int i = 0; i < COUNT_OF(functions); i++) {
    CUdriverProcAddressQueryResult found;
    if (get_address(functions[i].symbol, functions[i].address, OLDEST_VERSION,
                    CU_GET_PROC_ADDRESS_LEGACY_STREAM, &found) != CUDA_SUCCESS ||
        !*functions[i].address)
      return fail(STATUS_CUDA_ERROR, "the NVIDIA driver lacks %s: update it", functions[i].symbol);
  }
  return STATUS_OK;
}

static Status start(void) {
  void *library = dlopen("libcuda.so.1", RTLD_NOW);
  if (!library) {
    finds_no_gpu = access("/dev/nvidiactl", F_OK) != 0;
    return fail(STATUS_CUDA_ERROR, "no NVIDIA driver was found (%s): a GPU needs driver 525 or later",
                dlerror());
  }
  TRY(find_functions(library));
  const CUresult result = driver.initialize(0);
  if (result == CUDA_ERROR_NOT_INITIALIZED)
    return fail(STATUS_CUDA_ERROR, "%s", FORKED);  // By another library.
  int count = 0;
  if (result != CUDA_ERROR_NO_DEVICE) {
    TRY(driver_check(result, "starting the NVIDIA driver"));
    TRY(driver_check(driver.count_devices(&count), "counting GPUs"));
  }
  finds_no_gpu = count == 0;
  if (finds_no_gpu)
    return fail(STATUS_CUDA_ERROR,
                "the NVIDIA driver finds no GPU: check nvidia-smi and CUDA_VISIBLE_DEVICES");
  if (pthread_atfork(NULL, NULL, close_in_child)) return fail(STATUS_MEMORY_ERROR, "out of memory");
  return STATUS_OK;
}

static void start_once(void) {
  if (start() == STATUS_OK)
    is_open = true;
  else
    (void)snprintf(failure, sizeof failure, "%s", status_message());
}

Status driver_open(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  if (!is_open) pthread_once(&once, start_once);
  return is_open ? STATUS_OK : fail(STATUS_CUDA_ERROR, "%s", failure);
}

bool driver_is_open(void) {
  return is_open;
}

bool driver_finds_no_gpu(void) {
  return finds_no_gpu;
}

static const char *advice(CUresult result) {
  switch (result) {
    case CUDA_ERROR_OUT_OF_MEMORY: return "Free some of the GPU's memory";
    case CUDA_ERROR_ILLEGAL_ADDRESS:
    case CUDA_ERROR_MISALIGNED_ADDRESS:
    case CUDA_ERROR_ILLEGAL_INSTRUCTION:
    case CUDA_ERROR_ASSERT:
    case CUDA_ERROR_LAUNCH_TIMEOUT:
    case CUDA_ERROR_LAUNCH_FAILED:
      return "An earlier kernel, of any library, has faulted, and CUDA cannot recover: restart the process";
    case CUDA_ERROR_INVALID_HANDLE: return "Check that the stream exists, and belongs to the operands' GPU";
    case CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED:
    case CUDA_ERROR_STREAM_CAPTURE_INVALIDATED:
    case CUDA_ERROR_STREAM_CAPTURE_ISOLATION:
    case CUDA_ERROR_STREAM_CAPTURE_IMPLICIT:
      return "A CUDA graph is being captured: keep the call and its operands on the capturing stream";
    default: return "Check nvidia-smi and `python -m cgemm info`";
  }
}

Status driver_check(CUresult result, const char *doing) {
  if (result == CUDA_SUCCESS) return STATUS_OK;
  const char *name = NULL, *text = NULL;
  if (driver.error_name(result, &name) != CUDA_SUCCESS) name = "unnamed";
  if (driver.error_text(result, &text) != CUDA_SUCCESS) text = "unknown error";
  return fail(result == CUDA_ERROR_OUT_OF_MEMORY ? STATUS_MEMORY_ERROR : STATUS_CUDA_ERROR,
              "CUDA failed while %s: %s (%s, %d). %s", doing, text, name, result, advice(result));
}

// An exchange fails only once the driver has shut down, which the call that follows it reports.
CUstreamCaptureMode driver_relax_capture(void) {
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  (void)driver.exchange_capture_mode(&mode);
  return mode;
}

void driver_restore_capture(CUstreamCaptureMode mode) {
  (void)driver.exchange_capture_mode(&mode);
}
