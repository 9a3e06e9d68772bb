// The program that compiles kernels outside the process that runs them.
//
//   compiler NVRTC CACHE FOLDER                                 The general kernels, for the build.
//   compiler NVRTC CACHE SOURCES ARCHITECTURE NAME DEFINITIONS  One kernel, for cuda/background.c.
//
// SOURCES is the caller's hash of them. That kernel goes to BACKGROUND_ANSWER, and NVRTC's log, with its
// counts of registers and spills, to the standard output.
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "compiler/general_kernels.h"
#include "cuda/background.h"
#include "cuda/embedded.h"
#include "cuda/locator.h"

static const char *library;

static Status locate_library(char *path, size_t capacity, const char *what) {
  (void)what, (void)snprintf(path, capacity, "%s", library);
  return STATUS_OK;
}

// It may outlive the program, and must then hold nothing of that program's: no pipe, socket or lock.
static void step_aside(void) {
  enum { MOST_FILES = 1 << 16, LOW_PRIORITY = 10 };  // At 19 it would starve beside a busy thread.
  if (!freopen("/dev/null", "r", stdin)) close(STDIN_FILENO);
  if (!freopen("/dev/null", "w", stderr)) close(STDERR_FILENO);
  for (long file = MINIMUM(sysconf(_SC_OPEN_MAX), MOST_FILES) - 1; file > BACKGROUND_ANSWER; file--)
    close((int)file);
  (void)setpriority(PRIO_PROCESS, 0, LOW_PRIORITY);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, NULL);
}

static Status compile_one(Compiled *compiled, const char *cache, const char *sources, const Wanted *kernel) {
  if (strcmp(sources, embedded_hash) != 0)
    return fail(STATUS_CUDA_ERROR, "another version has been installed since this process began: restart it");
  const Nvrtc *nvrtc;
  TRY(nvrtc_choose(&nvrtc, kernel->architecture, INT32_MAX));
  return nvrtc_fetch(compiled, nvrtc, kernel, cache, true);
}

static bool answer(const char *cache, const char *sources, const Wanted *kernel) {
  step_aside();
  FILE *file = fdopen(BACKGROUND_ANSWER, "w");
  if (!file) return false;
  Compiled compiled = {0};
  const bool made = compile_one(&compiled, cache, sources, kernel) == STATUS_OK;
  if (!made)
    (void)fputs(status_message(), file);
  else if (fwrite(compiled.cubin, compiled.cubin_bytes, 1, file) == 1)
    (void)fputc(BACKGROUND_SUCCESS, file);
  if (compiled.log) (void)puts(compiled.log);
  return fclose(file) == 0 && made;
}

int main(int count, char **arguments) {
  if (count != 4 && count != 7) return EXIT_FAILURE;
  library = arguments[1], locator = locate_library;
  const bool done = count == 4
                        ? general_kernels_install(arguments[3], arguments[2]) == STATUS_OK
                        : answer(arguments[2], arguments[3],
                                 &(Wanted){(int)strtol(arguments[4], NULL, 10), arguments[5], arguments[6]});
  if (!done) (void)puts(status_message());
  _exit(fflush(stdout) != 0 || !done);  // NVRTC's own clean-up only takes time.
}
