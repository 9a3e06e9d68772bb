#include "cuda/compiler.h"

#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/threads.h"
#include "cuda/background.h"
#include "cuda/locator.h"

enum { NEWEST_NVRTC = 13, BUCKETS = 1024, LONGEST_NAME = 64 };

// A kernel that is on a GPU. Entries are only ever added, so finding one takes no lock.
typedef struct Loaded {
  const struct Loaded *next;
  const Device *device;
  CUfunction function;
  int shared_bytes;
  char name[LONGEST_NAME], definitions[];
} Loaded;

static const Loaded *_Atomic buckets[BUCKETS];
static pthread_mutex_t loading = PTHREAD_MUTEX_INITIALIZER;

static const Loaded *_Atomic *bucket_of(const Specialization *kernel) {
  return &buckets[hash_bytes(0, kernel->definitions, strlen(kernel->definitions)) % BUCKETS];
}

static bool same_source(const Specialization *kernel, const char *name, const char *definitions) {
  return strcmp(kernel->name, name) == 0 && strcmp(kernel->definitions, definitions) == 0;
}

static CUfunction find_loaded(const Device *device, const Specialization *kernel) {
  for (const Loaded *loaded = *bucket_of(kernel); loaded; loaded = loaded->next)
    if (loaded->device == device && loaded->shared_bytes >= kernel->shared_bytes &&
        same_source(kernel, loaded->name, loaded->definitions))
      return loaded->function;
  return NULL;
}

static Status load_function(CUfunction *function, const Specialization *kernel, const char *cubin) {
  char entry[LONGEST_NAME + 8];
  (void)snprintf(entry, sizeof entry, "cgemm_%s", kernel->name);
  CUmodule module;
  TRY(driver_check(driver.load_module(&module, cubin), "loading a kernel"));
  CUresult result = driver.module_function(function, module, entry);
  if (result == CUDA_SUCCESS && kernel->shared_bytes)
    result = driver.set_function_attribute(*function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                           kernel->shared_bytes);
  if (result != CUDA_SUCCESS) (void)driver.unload_module(module);
  return driver_check(result, "preparing a kernel");
}

// With the lock held.
static Status add_loaded(const Device *device, Specialization *kernel, const char *cubin) {
  kernel->function = find_loaded(device, kernel);  // Another thread may have been quicker.
  if (kernel->function) return STATUS_OK;
  const size_t bytes = strlen(kernel->definitions) + 1;
  Loaded *loaded = malloc(sizeof *loaded + bytes);
  if (!loaded) return fail(STATUS_MEMORY_ERROR, "out of memory while loading a kernel");
  *loaded = (Loaded){.next = *bucket_of(kernel), .device = device, .shared_bytes = kernel->shared_bytes};
  const Status status = load_function(&loaded->function, kernel, cubin);
  if (status != STATUS_OK) {
    free(loaded);
    return status;
  }
  (void)snprintf(loaded->name, sizeof loaded->name, "%s", kernel->name);
  memcpy(loaded->definitions, kernel->definitions, bytes);
  kernel->function = loaded->function;
  *bucket_of(kernel) = loaded;
  return STATUS_OK;
}

// Takes the cubin, if there is one.
static Status load_compiled(const Device *device, Specialization *kernel, Compiled *compiled) {
  Status status = STATUS_OK;
  if (compiled->cubin) {
    pthread_mutex_lock(&loading);
    const CUstreamCaptureMode mode = driver_relax_capture();
    status = add_loaded(device, kernel, compiled->cubin);
    driver_restore_capture(mode);
    pthread_mutex_unlock(&loading);
  }
  compiled_free(compiled);
  return status;
}

// Ampere's run on Ada too. One that the driver refuses, as from a newer NVRTC than it knows, is compiled
// instead.
static Status load_installed(const Device *device, Specialization *kernel) {
  const Wanted wanted = {device->architecture / 10 == 8 ? 80 : device->architecture, kernel->name,
                         kernel->definitions};
  Compiled compiled = {0};
  TRY(nvrtc_fetch(&compiled, NULL, &wanted, installed_folder(), false));
  const Status status = load_compiled(device, kernel, &compiled);
  return status == STATUS_CUDA_ERROR ? STATUS_OK : status;
}

// A driver runs the cubins of any NVRTC up to its own major version.
static Status choose_for(const Nvrtc **nvrtc, const Device *device) {
  return nvrtc_choose(nvrtc, device->architecture, MINIMUM(NEWEST_NVRTC, driver.version / 1000));
}

// The different kernels of one call that are nowhere but, perhaps, in the cache.
typedef struct {
  const Nvrtc *nvrtc;
  Urgency urgency;
  char folder[PATH_MAX];
  int count;
  struct Missing {
    Specialization *kernel;
    Wanted wanted;
    Compiled compiled;
  } missing[];
} Build;

static Status fetch_missing(void *context, int64_t index, int worker) {
  (void)worker;
  Build *build = context;
  struct Missing *missing = &build->missing[index];
  TRY(nvrtc_fetch(&missing->compiled, build->nvrtc, &missing->wanted, build->folder,
                  build->urgency == COMPILE_NOW));
  if (missing->compiled.cubin || build->urgency == COMPILE_NOTHING) return STATUS_OK;
  return background_order(&missing->wanted, build->nvrtc, build->folder);
}

static Status load_missing(Build *build, const Device *device) {
  TRY(choose_for(&build->nvrtc, device));
  const Status located = locator(build->folder, sizeof build->folder, "cache_folder");
  if (located == STATUS_RAISED) return located;
  if (located != STATUS_OK) build->folder[0] = 0;
  TRY(threads_run(fetch_missing, build, build->count,
                  build->urgency == COMPILE_NOW ? threads_available() : 1));
  for (int i = 0; i < build->count; i++)
    TRY(load_compiled(device, build->missing[i].kernel, &build->missing[i].compiled));
  return STATUS_OK;
}

// Loads what needs no NVRTC, and lists the rest.
static Status load_or_list(Build *build, const Device *device, Specialization *kernel) {
  kernel->function = find_loaded(device, kernel);
  if (!kernel->function && kernel->general) TRY(load_installed(device, kernel));
  if (kernel->function) return STATUS_OK;
  for (int i = 0; i < build->count; i++)  // A plan may launch one kernel several times.
    if (same_source(build->missing[i].kernel, kernel->name, kernel->definitions)) return STATUS_OK;
  struct Missing missing = {.kernel = kernel,
                            .wanted = {device->architecture, kernel->name, kernel->definitions}};
  const bool ordered = background_take(&missing.compiled, &missing.wanted);
  if (missing.compiled.cubin) return load_compiled(device, kernel, &missing.compiled);
  if (!ordered || build->urgency == COMPILE_NOW) build->missing[build->count++] = missing;
  return STATUS_OK;
}

Status compiler_load(const Device *device, Specialization *kernels, int count, Urgency urgency) {
  Build *build = malloc(sizeof *build + count * sizeof build->missing[0]);
  if (!build) return fail(STATUS_MEMORY_ERROR, "out of memory while compiling a kernel");
  build->urgency = urgency, build->count = 0;
  Status status = STATUS_OK;
  for (int i = 0; i < count && status == STATUS_OK; i++) status = load_or_list(build, device, &kernels[i]);
  if (status == STATUS_OK && build->count) status = load_missing(build, device);
  for (int i = 0; i < build->count; i++) compiled_free(&build->missing[i].compiled);
  free(build);
  for (int i = 0; i < count; i++)
    if (!kernels[i].function) kernels[i].function = find_loaded(device, &kernels[i]);
  return status;
}

Status compiler_check(const char **description, const Device *device) {
  const Nvrtc *nvrtc;
  TRY(choose_for(&nvrtc, device));
  if (description) *description = nvrtc_description(nvrtc);
  return STATUS_OK;
}
