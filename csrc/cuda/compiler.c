#include "cuda/compiler.h"

#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/threads.h"
#include "cuda/cache.h"
#include "cuda/locator.h"
#include "cuda/nvrtc_library.h"

enum { OLDEST_NVRTC = 12, NEWEST_NVRTC = 13, BUCKETS = 1024, LONGEST_NAME = 64 };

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

// The kernels of one call that are not yet on the GPU.
typedef struct {
  const Nvrtc *nvrtc;
  int architecture;
  const Specialization *kernels;
  Compiled *compiled;
  char folder[PATH_MAX];
} Build;

// A plan may launch one kernel several times.
static int first_alike(const Specialization *kernels, int index) {
  int first = 0;
  while (!same_source(&kernels[first], kernels[index].name, kernels[index].definitions)) first++;
  return first;
}

static Status build_kernel(void *context, int64_t index, int worker) {
  (void)worker;
  const Build *build = context;
  const Specialization *kernel = &build->kernels[index];
  const int first = first_alike(build->kernels, (int)index);
  if (kernel->function || (first < index && !build->kernels[first].function)) return STATUS_OK;
  char *recipe = nvrtc_recipe(build->nvrtc, build->architecture, kernel->name, kernel->definitions);
  if (!recipe) return fail(STATUS_MEMORY_ERROR, "out of memory while compiling a kernel");
  Compiled *compiled = &build->compiled[index];
  Status status = STATUS_OK;
  if (!cache_read(compiled, build->folder, recipe)) {
    status = nvrtc_compile(compiled, build->nvrtc, build->architecture, kernel->name, kernel->definitions);
    if (status == STATUS_OK) cache_write(build->folder, recipe, compiled);
  }
  free(recipe);
  return status;
}

static Status load_built(const Device *device, Specialization *kernels, const Compiled *compiled, int count) {
  Status status = STATUS_OK;
  pthread_mutex_lock(&loading);
  const CUstreamCaptureMode mode = driver_relax_capture();
  for (int i = 0; i < count && status == STATUS_OK; i++)
    if (!kernels[i].function)
      status =
          add_loaded(device, &kernels[i], compiled[compiled[i].cubin ? i : first_alike(kernels, i)].cubin);
  driver_restore_capture(mode);
  pthread_mutex_unlock(&loading);
  return status;
}

// A driver runs the cubins of any NVRTC up to its own major version.
static Status choose_for(const Nvrtc **nvrtc, const Device *device) {
  return nvrtc_choose(nvrtc, device->architecture, OLDEST_NVRTC,
                      MINIMUM(NEWEST_NVRTC, driver.version / 1000));
}

static Status build_and_load(const Device *device, Specialization *kernels, int count) {
  Build build = {.architecture = device->architecture, .kernels = kernels};
  TRY(choose_for(&build.nvrtc, device));
  const Status located = locator(build.folder, sizeof build.folder, "cache_folder");
  if (located == STATUS_RAISED) return located;
  if (located != STATUS_OK) build.folder[0] = 0;
  build.compiled = calloc((size_t)count, sizeof *build.compiled);
  if (!build.compiled) return fail(STATUS_MEMORY_ERROR, "out of memory while compiling a kernel");
  Status status = threads_run(build_kernel, &build, count, MINIMUM(count, threads_available()));
  if (status == STATUS_OK) status = load_built(device, kernels, build.compiled, count);
  for (int i = 0; i < count; i++) compiled_free(&build.compiled[i]);
  free(build.compiled);
  return status;
}

Status compiler_load(const Device *device, Specialization *kernels, int count) {
  bool complete = true;
  for (int i = 0; i < count; i++) {
    kernels[i].function = find_loaded(device, &kernels[i]);
    if (!kernels[i].function) complete = false;
  }
  return complete ? STATUS_OK : build_and_load(device, kernels, count);
}

Status compiler_check(const char **description, const Device *device) {
  const Nvrtc *nvrtc;
  TRY(choose_for(&nvrtc, device));
  if (description) *description = nvrtc_description(nvrtc);
  return STATUS_OK;
}

Status compiler_compile(Compiled *compiled, int architecture, const char *name, const char *definitions,
                        int nvrtc_major) {
  *compiled = (Compiled){0};
  const Nvrtc *nvrtc;
  TRY(nvrtc_choose(&nvrtc, architecture, nvrtc_major ? nvrtc_major : OLDEST_NVRTC,
                   nvrtc_major ? nvrtc_major : NEWEST_NVRTC));
  return nvrtc_compile(compiled, nvrtc, architecture, name, definitions);
}
