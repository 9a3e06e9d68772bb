// The program that compiles kernels outside the process that runs them.
//
//   compiler NVRTC CACHE ARCHITECTURE NAME DEFINITIONS   One kernel, for cuda/background.c.
//   compiler NVRTC CACHE FOLDER                          The general kernels, for the build.
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "compiler/general_kernels.h"
#include "cuda/background.h"
#include "cuda/locator.h"

static const char *library;

static Status locate_library(char *path, size_t capacity, const char *what) {
  (void)what, (void)snprintf(path, capacity, "%s", library);
  return STATUS_OK;
}

// It may outlive the program, and must then hold nothing of that program's: no pipe, socket or lock.
static void step_aside(void) {
  enum { MOST_FILES = 1 << 16, LOWEST_PRIORITY = 19 };
  if (!freopen("/dev/null", "r", stdin)) close(STDIN_FILENO);
  if (!freopen("/dev/null", "w", stderr)) close(STDERR_FILENO);
  for (long file = MINIMUM(sysconf(_SC_OPEN_MAX), MOST_FILES) - 1; file > STDERR_FILENO; file--)
    close((int)file);
  (void)setpriority(PRIO_PROCESS, 0, LOWEST_PRIORITY);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, NULL);
}

static Status compile_one(const char *cache, const Wanted *kernel) {
  step_aside();
  const Nvrtc *nvrtc;
  Compiled compiled = {0};
  TRY(nvrtc_choose(&nvrtc, kernel->architecture, 0, INT32_MAX));
  TRY(nvrtc_fetch(&compiled, nvrtc, kernel, cache, true));
  if (fwrite(compiled.cubin, compiled.cubin_bytes, 1, stdout) == 1) (void)putchar(BACKGROUND_SUCCESS);
  return STATUS_OK;
}

int main(int count, char **arguments) {
  if (count != 4 && count != 6) return EXIT_FAILURE;
  library = arguments[1], locator = locate_library;
  const Status status = count == 4 ? general_kernels_install(arguments[3], arguments[2])
                                   : compile_one(arguments[2], &(Wanted){(int)strtol(arguments[3], NULL, 10),
                                                                         arguments[4], arguments[5]});
  if (status != STATUS_OK) (void)puts(status_message());
  _exit(fflush(stdout) != 0 || status != STATUS_OK);  // NVRTC's own clean-up only takes time.
}
