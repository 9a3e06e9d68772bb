#define _GNU_SOURCE
#include "cuda/nvrtc_library.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <limits.h>
#include <nvrtc.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "cuda/embedded.h"
#include "cuda/locator.h"

#define NVRTC_FUNCTIONS(ROW)                          \
  ROW(version, nvrtcVersion)                          \
  ROW(error_text, nvrtcGetErrorString)                \
  ROW(count_architectures, nvrtcGetNumSupportedArchs) \
  ROW(list_architectures, nvrtcGetSupportedArchs)     \
  ROW(create, nvrtcCreateProgram)                     \
  ROW(compile, nvrtcCompileProgram)                   \
  ROW(log_size, nvrtcGetProgramLogSize)               \
  ROW(get_log, nvrtcGetProgramLog)                    \
  ROW(cubin_size, nvrtcGetCUBINSize)                  \
  ROW(get_cubin, nvrtcGetCUBIN)                       \
  ROW(destroy, nvrtcDestroyProgram)

enum { MOST_ARCHITECTURES = 128, OLDEST_VERSION = 1206 };

struct Nvrtc {
#define DECLARE(name, symbol) __typeof__(symbol) *(name);
  NVRTC_FUNCTIONS(DECLARE)
#undef DECLARE
  int major, minor;
  long long file_bytes;  // Tells patch releases apart, which report one version.
  int architecture_count, architectures[MOST_ARCHITECTURES];
  char path[PATH_MAX], description[PATH_MAX + 64];
};

Locator locator;
static _Atomic int64_t runs;

static Status load(Nvrtc *nvrtc, const char *path) {
  void *library = dlopen(path, RTLD_NOW);
  if (!library) return fail(STATUS_CUDA_ERROR, "%s", dlerror());
#define LOCATE(name, symbol)             \
  nvrtc->name = dlsym(library, #symbol); \
  if (!nvrtc->name) return fail(STATUS_CUDA_ERROR, "%s lacks %s", path, #symbol);
  NVRTC_FUNCTIONS(LOCATE)
#undef LOCATE
  struct stat file;
  if (stat(path, &file) != 0 || nvrtc->version(&nvrtc->major, &nvrtc->minor) != NVRTC_SUCCESS ||
      nvrtc->count_architectures(&nvrtc->architecture_count) != NVRTC_SUCCESS ||
      nvrtc->architecture_count > MOST_ARCHITECTURES ||
      nvrtc->list_architectures(nvrtc->architectures) != NVRTC_SUCCESS)
    return fail(STATUS_CUDA_ERROR, "%s does not report its version and targets", path);
  nvrtc->file_bytes = file.st_size;
  if (!realpath(path, nvrtc->path)) return fail(STATUS_CUDA_ERROR, "%s has no absolute path", path);
  // It opens this by name, and NVRTC 13's wheel does not say where. If it is elsewhere, the loader knows
  // that.
  char builtins[PATH_MAX + 64];
  (void)snprintf(builtins, sizeof builtins, "%.*s/libnvrtc-builtins.so.%d.%d",
                 (int)(strrchr(nvrtc->path, '/') - nvrtc->path), nvrtc->path, nvrtc->major, nvrtc->minor);
  (void)dlopen(builtins, RTLD_LAZY);
  (void)snprintf(nvrtc->description, sizeof nvrtc->description, "NVRTC %d.%d at %s", nvrtc->major,
                 nvrtc->minor, path);
  return STATUS_OK;
}

// The locator takes the GIL, so no lock is held around it: threads that race each load, and one is kept.
static Status open_once(const Nvrtc *_Atomic *slot, const char *what) {
  if (*slot) return STATUS_OK;
  char path[PATH_MAX];
  TRY(locator(path, sizeof path, what));
  Nvrtc *nvrtc = malloc(sizeof *nvrtc);
  if (!nvrtc) return fail(STATUS_MEMORY_ERROR, "out of memory while opening NVRTC");
  const Status status = load(nvrtc, path);
  const Nvrtc *none = NULL;
  if (status != STATUS_OK || !atomic_compare_exchange_strong(slot, &none, nvrtc)) free(nvrtc);
  return status;
}

static int version_of(const Nvrtc *nvrtc) {
  return 100 * nvrtc->major + nvrtc->minor;
}

static Status check_fit(const Nvrtc *nvrtc, int architecture, int newest_major) {
  if (version_of(nvrtc) < OLDEST_VERSION)
    return fail(STATUS_CUDA_ERROR, "%s is too old: cgemm needs %d.%d or later", nvrtc->description,
                OLDEST_VERSION / 100, OLDEST_VERSION % 100);
  if (nvrtc->major > newest_major)
    return fail(STATUS_CUDA_ERROR, "%s is too new for CUDA %d", nvrtc->description, newest_major);
  for (int i = 0; i < nvrtc->architecture_count; i++)
    if (nvrtc->architectures[i] == architecture) return STATUS_OK;
  return fail(STATUS_CUDA_ERROR, "%s cannot compile for sm_%d", nvrtc->description, architecture);
}

// NVRTC 12 ended without these targets.
static const char *wheel_for(int architecture) {
  const bool needs_13 = architecture == 88 || architecture == 110 || architecture > 121;
  return needs_13 ? "nvidia-cuda-nvrtc" : "nvidia-cuda-nvrtc-cu12";
}

Status nvrtc_choose(const Nvrtc **nvrtc, int architecture, int newest_major) {
  static const char *const sources[] = {"preferred_nvrtc", "nvrtc_12", "nvrtc_13"};
  static const Nvrtc *_Atomic libraries[COUNT_OF(sources)];
  char reasons[COUNT_OF(sources)][512];
  for (int i = 0; i < COUNT_OF(sources); i++) {
    Status status = open_once(&libraries[i], sources[i]);
    *nvrtc = libraries[i];
    if (status == STATUS_OK) status = check_fit(*nvrtc, architecture, newest_major);
    if (status != STATUS_CUDA_ERROR) return status;
    (void)snprintf(reasons[i], sizeof reasons[i], "%s", status_message());
  }
  return fail(STATUS_CUDA_ERROR,
              "no usable NVRTC, which compiles the GPU kernels: run `pip install -U %s` (%s; %s; %s)",
              wheel_for(architecture), reasons[0], reasons[1], reasons[2]);
}

const char *nvrtc_path(const Nvrtc *nvrtc) {
  return nvrtc->path;
}

const char *nvrtc_description(const Nvrtc *nvrtc) {
  return nvrtc->description;
}

// Kernels write their own multiply-adds, so that the compiler's choices change no result.
static const char *const OPTIONS[] = {"--std=c++17", "--fmad=false", "--ptxas-options=-v"};

// `wgmma` is in Hopper's own target, sm_90a, and not in the one that later GPUs inherit.
#define TARGET_FORMAT "--gpu-architecture=sm_%d%s"
#define TARGET_VALUES(architecture) (architecture), (architecture) == 90 ? "a" : ""

// The definitions, which name the parts' headers, and then the kernel's own file. From malloc.
static char *source_of(const char *name, const char *definitions) {
  char file[96], *source;
  (void)snprintf(file, sizeof file, "/%s.cu", name);
  const char *path = file;
  for (int i = 0; i < embedded_file_count; i++)
    if (strstr(embedded_files[i].path, file)) path = embedded_files[i].path;
  return asprintf(&source, "%s\n#include \"%s\"\n", definitions, path) < 0 ? NULL : source;
}

char *nvrtc_recipe(const Nvrtc *nvrtc, int architecture, const char *name, const char *definitions) {
  static const Nvrtc any;
  if (!nvrtc) nvrtc = &any;
  char *source = source_of(name, definitions), *recipe;
  if (!source) return NULL;
  uint64_t hash = 0;
  for (int i = 0; i < COUNT_OF(OPTIONS); i++) hash = hash_bytes(hash, OPTIONS[i], strlen(OPTIONS[i]));
  for (const EmbeddedFile *file = embedded_files; file < embedded_files + embedded_file_count; file++)
    if (strstr(source, file->path)) hash = hash_bytes(hash, file->hash, strlen(file->hash));
  const int length =
      asprintf(&recipe, "NVRTC %d.%d of %lld bytes, sources %016" PRIx64 ", " TARGET_FORMAT "\n%s",
               nvrtc->major, nvrtc->minor, nvrtc->file_bytes, hash, TARGET_VALUES(architecture), source);
  free(source);
  return length < 0 ? NULL : recipe;
}

static nvrtcResult create_program(nvrtcProgram *program, const Nvrtc *nvrtc, const char *name,
                                  const char *definitions) {
  const char *paths[embedded_file_count], *texts[embedded_file_count];
  for (int i = 0; i < embedded_file_count; i++)
    paths[i] = embedded_files[i].path, texts[i] = embedded_files[i].text;
  char *source = source_of(name, definitions);
  if (!source) return NVRTC_ERROR_OUT_OF_MEMORY;
  const nvrtcResult result =
      nvrtc->create(program, source, "specialization.cu", embedded_file_count, texts, paths);
  free(source);
  return result;
}

// A log or a cubin, in memory from malloc.
static nvrtcResult fetch(char **data, size_t *bytes, nvrtcProgram program,
                         nvrtcResult (*size)(nvrtcProgram, size_t *),
                         nvrtcResult (*get)(nvrtcProgram, char *)) {
  const nvrtcResult result = size(program, bytes);
  if (result != NVRTC_SUCCESS) return result;
  *data = calloc(*bytes + 1, 1);
  return *data ? get(program, *data) : NVRTC_ERROR_OUT_OF_MEMORY;
}

static nvrtcResult run(Compiled *compiled, const Nvrtc *nvrtc, nvrtcProgram program, int architecture) {
  char target[48];
  (void)snprintf(target, sizeof target, TARGET_FORMAT, TARGET_VALUES(architecture));
  const char *options[COUNT_OF(OPTIONS) + 2] = {target};
  int count = 1;
  for (int i = 0; i < COUNT_OF(OPTIONS); i++) options[count++] = OPTIONS[i];
  // From 12.9 on NVRTC keeps a cache of its own, for which it would start the driver.
  if (version_of(nvrtc) >= 1209) options[count++] = "--no-cache";
  runs++;
  const nvrtcResult result = nvrtc->compile(program, count, options);
  size_t log_bytes;
  const nvrtcResult logged = fetch(&compiled->log, &log_bytes, program, nvrtc->log_size, nvrtc->get_log);
  if (result != NVRTC_SUCCESS) return result;
  if (logged != NVRTC_SUCCESS) return logged;
  return fetch(&compiled->cubin, &compiled->cubin_bytes, program, nvrtc->cubin_size, nvrtc->get_cubin);
}

static Status compile(Compiled *compiled, const Nvrtc *nvrtc, int architecture, const char *name,
                      const char *definitions) {
  *compiled = (Compiled){0};
  nvrtcProgram program;
  nvrtcResult result = create_program(&program, nvrtc, name, definitions);
  if (result == NVRTC_SUCCESS) {
    result = run(compiled, nvrtc, program, architecture);
    (void)nvrtc->destroy(&program);  // Fails only for a null program.
  }
  if (result == NVRTC_SUCCESS) return STATUS_OK;
  return fail(
      result == NVRTC_ERROR_OUT_OF_MEMORY ? STATUS_MEMORY_ERROR : STATUS_CUDA_ERROR,
      "%s failed to compile the kernel '%s' for sm_%d (%s). Try another `kernel`, and report this:\n%s",
      nvrtc->description, name, architecture, nvrtc->error_text(result), compiled->log ? compiled->log : "");
}

Status nvrtc_fetch(Compiled *compiled, const Nvrtc *nvrtc, const Wanted *kernel, const char *folder,
                   bool compiles) {
  char *recipe = nvrtc_recipe(nvrtc, kernel->architecture, kernel->name, kernel->definitions);
  if (!recipe) return fail(STATUS_MEMORY_ERROR, "out of memory while compiling a kernel");
  Status status = STATUS_OK;
  if (!cache_read(compiled, folder, recipe) && compiles) {
    status = compile(compiled, nvrtc, kernel->architecture, kernel->name, kernel->definitions);
    if (status == STATUS_OK) cache_write(folder, recipe, compiled);
  }
  free(recipe);
  return status;
}

void compiled_free(Compiled *compiled) {
  free(compiled->cubin);
  free(compiled->log);
  *compiled = (Compiled){0};
}

int64_t nvrtc_runs(void) {
  return runs;
}
