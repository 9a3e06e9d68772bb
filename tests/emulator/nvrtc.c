// NVRTC's interface over the host's C compiler. A "cubin" is the path of the shared object that it built.
#define _GNU_SOURCE
#include <inttypes.h>
#include <limits.h>
#include <nvrtc.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { LONGEST_NAME = 64 };

struct _nvrtcProgram {
  char folder[PATH_MAX / 2];  // Of the headers and the kernels built from them.
  char stem[PATH_MAX - 32], cubin[PATH_MAX], log[1 << 16];
};

static uint64_t hash_text(uint64_t hash, const char *text) {
  while (*text) hash = (hash ^ (uint8_t)*text++) * 0x100000001B3U;
  return hash;
}

// Others may be writing the same file, so it appears whole, by renaming.
static bool publish(const char *path, const char *text) {
  if (access(path, F_OK) == 0) return true;
  char draft[PATH_MAX + 16];
  (void)snprintf(draft, sizeof draft, "%s.%d", path, gettid());
  for (char *slash = strchr(draft + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
    *slash = 0;
    (void)mkdir(draft, 0700);
    *slash = '/';
  }
  FILE *file = fopen(draft, "w");
  if (!file) return false;
  const bool written = fputs(text, file) >= 0;
  return fclose(file) == 0 && written && rename(draft, path) == 0;
}

// C cannot call a function whose parameter's type it does not know, so that is read from the source.
static char *with_entry(const char *source, int count, const char *const *texts, const char *const *paths) {
  char name[LONGEST_NAME] = "", type[LONGEST_NAME] = "", signature[2 * LONGEST_NAME], *whole;
  const char *include = strstr(source, "#include \"kernels/");
  if (!include || sscanf(strrchr(include, '/'), "/%63[^.]", name) != 1) return NULL;
  (void)snprintf(signature, sizeof signature, "cgemm_%s(", name);
  for (int i = 0; i < count && !*type; i++) {
    const char *found = strstr(paths[i], ".cu") ? strstr(texts[i], signature) : NULL;
    if (found) (void)sscanf(found + strlen(signature), " PARAMETERS %63s", type);
  }
  const char *const format = "#include \"gpu/prelude.h\"\n%s\nDEFINE_ENTRY(cgemm_%s, %s)\n";
  return *type && asprintf(&whole, format, source, name, type) >= 0 ? whole : NULL;
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram *created, const char *source, const char *name, int count,
                               const char *const *texts, const char *const *paths) {
  nvrtcProgram program = calloc(1, sizeof *program);
  if (!program) return NVRTC_ERROR_OUT_OF_MEMORY;
  uint64_t hash = 1;
  for (int i = 0; i < count; i++) hash = hash_text(hash_text(hash, paths[i]), texts[i]);
  (void)snprintf(program->folder, sizeof program->folder, "%s/%016" PRIx64, getenv("EMULATOR_KERNELS"), hash);
  (void)snprintf(program->stem, sizeof program->stem, "%s/built/%016" PRIx64, program->folder,
                 hash_text(1, source));
  (void)snprintf(program->cubin, sizeof program->cubin, "%s.so", program->stem);

  char path[PATH_MAX], *whole = with_entry(source, count, texts, paths);
  (void)snprintf(path, sizeof path, "%s.c", program->stem);
  bool published = whole && publish(path, whole);
  free(whole);
  for (int i = 0; i < count && published; i++) {
    (void)snprintf(path, sizeof path, "%s/%s", program->folder, paths[i]);
    published = publish(path, texts[i]);
  }
  if (!published) free(program);
  *created = published ? program : NULL;
  return published ? NVRTC_SUCCESS : NVRTC_ERROR_PROGRAM_CREATION_FAILURE;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int count, const char *const *options) {
  if (access(program->cubin, F_OK) == 0) return NVRTC_SUCCESS;
  char *command;
  if (asprintf(&command,
               "unset LD_PRELOAD; stem='%s'; %s -I'%s' \"$stem.c\" -lm -o \"$stem.$$\" 2>&1 && "
               "mv \"$stem.$$\" \"$stem.so\"",
               program->stem, getenv("EMULATOR_COMPILE"), program->folder) < 0)
    return NVRTC_ERROR_OUT_OF_MEMORY;
  // NOLINTNEXTLINE(cert-env33-c,bugprone-command-processor): the command is the tests' own.
  FILE *output = popen(command, "re");
  free(command);
  if (!output) return NVRTC_ERROR_INTERNAL_ERROR;
  size_t length = 0;
  for (int next; (next = fgetc(output)) != EOF;)
    if (length < sizeof program->log - 1) program->log[length++] = (char)next;
  return pclose(output) == 0 ? NVRTC_SUCCESS : NVRTC_ERROR_COMPILATION;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, size_t *bytes) {
  *bytes = strlen(program->log) + 1;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char *log) {
  memcpy(log, program->log, strlen(program->log) + 1);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t *bytes) {
  *bytes = strlen(program->cubin) + 1;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char *cubin) {
  memcpy(cubin, program->cubin, strlen(program->cubin) + 1);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram *program) {
  free(*program);
  *program = NULL;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcVersion(int *major, int *minor) {
  const char *setting = getenv("EMULATOR_NVRTC_MINOR");
  *major = 12, *minor = setting ? (int)strtol(setting, NULL, 10) : 6;
  return NVRTC_SUCCESS;
}

const char *nvrtcGetErrorString(nvrtcResult result) {
  return result == NVRTC_ERROR_COMPILATION ? "the host compiler refused it"
                                           : "the emulator could not compile";
}

static const int ARCHITECTURES[] = {75, 80, 86, 89, 90};

nvrtcResult nvrtcGetNumSupportedArchs(int *count) {
  *count = sizeof ARCHITECTURES / sizeof *ARCHITECTURES;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetSupportedArchs(int *architectures) {
  memcpy(architectures, ARCHITECTURES, sizeof ARCHITECTURES);
  return NVRTC_SUCCESS;
}
