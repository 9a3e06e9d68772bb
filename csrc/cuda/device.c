#include "cuda/device.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

enum { OLDEST_ARCHITECTURE = 75, HOPPER = 90 };

typedef enum { UNKNOWN, DESCRIBED, OPEN } Stage;

static Device devices[MOST_DEVICES];
static _Atomic Stage stages[MOST_DEVICES];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

// CGEMM_GPU_ARCH describes the GPU as an older one, so that that generation's kernels can be run on it.
static Status force_generation(Hardware *hardware) {
  static const struct {
    int generation, block_kib, multiprocessor_kib;
  } generations[] = {{75, 64, 64},  {80, 163, 164}, {86, 99, 100},   {87, 163, 164},
                     {89, 99, 100}, {90, 227, 228}, {100, 227, 228}, {120, 99, 100}};
  const char *setting = getenv("CGEMM_GPU_ARCH");
  if (!setting || !*setting) return STATUS_OK;
  char *rest;
  const long wanted = strtol(setting + (strncmp(setting, "sm_", 3) ? 0 : 3), &rest, 10);
  for (int i = 0; i < COUNT_OF(generations); i++) {
    if (generations[i].generation != wanted || (*rest && strcmp(rest, "a") != 0)) continue;
    if (wanted >= hardware->generation) return STATUS_OK;
    if (wanted == HOPPER)
      return fail(STATUS_VALUE_ERROR, "CGEMM_GPU_ARCH is '%s', but Hopper's code runs on Hopper alone",
                  setting);
    hardware->generation = generations[i].generation;
    hardware->block_shared_bytes = MINIMUM(hardware->block_shared_bytes, generations[i].block_kib << 10);
    hardware->multiprocessor_shared_bytes =
        MINIMUM(hardware->multiprocessor_shared_bytes, generations[i].multiprocessor_kib << 10);
    return STATUS_OK;
  }
  return fail(STATUS_VALUE_ERROR, "CGEMM_GPU_ARCH is '%s', and must be 75, 80, 86, 87, 89, 90, 100 or 120",
              setting);
}

// Only the name tells Turing's small chips from its large ones: GTX 16, MX, CMP 30HX, and T400 to T2000.
static bool lacks_tensor_cores(const Device *device) {
  const char *name = device->name, *model = strstr(name, " T");
  return device->architecture == 75 &&
         (strstr(name, "GTX 16") || strstr(name, " MX") || strstr(name, "30HX") ||
          (model && strtol(model + 2, NULL, 10) >= 400));
}

static Status describe(Device *device, int ordinal) {
  const char *const doing = "describing the GPU";
  Hardware *hardware = &device->hardware;
  size_t memory_bytes = 0;
  int major = 0, minor = 0, kilohertz = 0, memory_kilohertz = 0, bus_bits = 0;
  const struct {
    int *value;
    CUdevice_attribute attribute;
  } queries[] = {
      {&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR},
      {&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR},
      {&hardware->multiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT},
      {&hardware->block_shared_bytes, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN},
      {&hardware->multiprocessor_shared_bytes, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR},
      {&hardware->float64_slowdown, CU_DEVICE_ATTRIBUTE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO},
      {&kilohertz, CU_DEVICE_ATTRIBUTE_CLOCK_RATE},
      {&memory_kilohertz, CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE},
      {&bus_bits, CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH},
  };
  TRY(driver_check(driver.get_device(&device->handle, ordinal), doing));
  TRY(driver_check(driver.device_name(device->name, sizeof device->name, device->handle), doing));
  TRY(driver_check(driver.device_memory(&memory_bytes, device->handle), doing));
  for (int i = 0; i < COUNT_OF(queries); i++)
    TRY(driver_check(driver.device_attribute(queries[i].value, queries[i].attribute, device->handle), doing));
  device->ordinal = ordinal;
  device->architecture = hardware->generation = 10 * major + minor;
  if (device->architecture < OLDEST_ARCHITECTURE)
    return fail(STATUS_CUDA_ERROR,
                "cuda:%d (%s) has compute capability %d.%d, and cgemm needs 7.5 (Turing) or later", ordinal,
                device->name, major, minor);
  hardware->lacks_tensor_cores = lacks_tensor_cores(device);
  hardware->memory_bytes = (int64_t)memory_bytes;
  // GPUs that share the host's memory may report no clocks.
  hardware->clock_hertz = kilohertz ? 1e3 * kilohertz : 1e9;
  hardware->memory_bandwidth = memory_kilohertz && bus_bits ? 2e3 * memory_kilohertz * bus_bits / 8 : 1e11;
  return force_generation(hardware);
}

// Some virtual GPUs have no pools.
static Status create_pool(Device *device) {
  const CUmemPoolProps properties = {
      .allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
      .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = device->ordinal}};
  if (driver.create_pool(&device->pool, &properties) != CUDA_SUCCESS) {
    device->pool = NULL;
    return STATUS_OK;
  }
  cuuint64_t kept_bytes = (cuuint64_t)hardware_kept_bytes(&device->hardware);
  return driver_check(driver.set_pool_attribute(device->pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &kept_bytes),
                      "creating a memory pool");
}

static Status start_context(Device *device) {
  if (!device->context) {
    CUcontext context;
    TRY(driver_check(driver.retain_context(&context, device->handle), "starting the GPU's context"));
    device->context = context;
  }
  CUcontext previous;
  TRY(device_enter(device, &previous));
  return device_leave(create_pool(device), device, previous);
}

static Status advance(int ordinal, Stage stage) {
  if (stages[ordinal] == UNKNOWN) {
    TRY(describe(&devices[ordinal], ordinal));
    stages[ordinal] = DESCRIBED;
  }
  if (stages[ordinal] < stage) {
    TRY(start_context(&devices[ordinal]));
    stages[ordinal] = OPEN;
  }
  return STATUS_OK;
}

static Status reach(int ordinal, Stage stage) {
  TRY(driver_open());
  if (ordinal >= 0 && ordinal < MOST_DEVICES && stages[ordinal] >= stage) return STATUS_OK;
  int count;
  TRY(device_count(&count));
  if (ordinal < 0 || ordinal >= count)
    return fail(STATUS_VALUE_ERROR, "device cuda:%d does not exist: the last GPU is cuda:%d", ordinal,
                count - 1);
  pthread_mutex_lock(&lock);
  const CUstreamCaptureMode mode = driver_relax_capture();
  const Status status = advance(ordinal, stage);
  driver_restore_capture(mode);
  pthread_mutex_unlock(&lock);
  return status;
}

Status device_count(int *count) {
  TRY(driver_open());
  TRY(driver_check(driver.count_devices(count), "counting GPUs"));
  *count = MINIMUM(*count, MOST_DEVICES);
  return STATUS_OK;
}

Status device_describe(const Device **device, int ordinal) {
  TRY(reach(ordinal, DESCRIBED));
  *device = &devices[ordinal];
  return STATUS_OK;
}

Status device_choose(const Device **device, int ordinal) {
  if (ordinal < 0) TRY(device_current(&ordinal));
  return device_describe(device, ordinal);
}

Status device_resolve(int *ordinal, int where) {
  const Device *device = NULL;
  TRY(device_choose(&device, where));
  *ordinal = device->ordinal;
  return STATUS_OK;
}

Status device_open(Device **device, int ordinal) {
  TRY(reach(ordinal, OPEN));
  *device = &devices[ordinal];
  return STATUS_OK;
}

Status device_current(int *ordinal) {
  TRY(driver_open());
  CUcontext context;
  TRY(driver_check(driver.get_context(&context), "finding the current GPU"));
  *ordinal = 0;
  return context ? driver_check(driver.context_device(ordinal), "finding the current GPU") : STATUS_OK;
}

Device *device_next_open(const Device *previous) {
  for (int ordinal = previous ? previous->ordinal + 1 : 0; ordinal < MOST_DEVICES; ordinal++)
    if (stages[ordinal] == OPEN && driver_is_open()) return &devices[ordinal];
  return NULL;
}

Status device_enter(const Device *device, CUcontext *previous) {
  TRY(driver_open());
  TRY(driver_check(driver.get_context(previous), "finding the current context"));
  if (*previous == device->context) return STATUS_OK;
  return driver_check(driver.set_context(device->context), "entering the GPU's context");
}

bool device_enter_silently(const Device *device, CUcontext *previous) {
  return driver_is_open() && driver.get_context(previous) == CUDA_SUCCESS &&
         (*previous == device->context || driver.set_context(device->context) == CUDA_SUCCESS);
}

void device_leave_silently(const Device *device, CUcontext previous) {
  if (previous != device->context) (void)driver.set_context(previous);
}

Status device_leave(Status status, const Device *device, CUcontext previous) {
  if (previous == device->context) return status;
  const CUresult result = driver.set_context(previous);
  return status != STATUS_OK ? status : driver_check(result, "restoring the caller's context");
}
