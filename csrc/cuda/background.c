#define _GNU_SOURCE
#include "cuda/background.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/cores.h"
#include "core/threads.h"
#include "cuda/embedded.h"

enum { CORES_FOR_EACH = 4, MOST_AT_ONCE = 4 };

// One that failed stays listed, with no cubin, and so is not tried again.
typedef struct Order {
  struct Order *next;
  const Nvrtc *nvrtc;
  int architecture;
  bool begun;
  Compiled compiled;
  char name[64], folder[PATH_MAX], definitions[];
} Order;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Order *orders;
static int thread_count;
static _Atomic int64_t made, ended;
static char failure[2048];
static const char *_Atomic unreported;

static char installed[PATH_MAX];

// When the module is loaded, since its path may be relative.
__attribute__((constructor)) static void find_installed_folder(void) {
  Dl_info module;
  char path[PATH_MAX];
  if (!dladdr(installed, &module) || !realpath(module.dli_fname, path)) return;
  (void)snprintf(installed, sizeof installed, "%.*s/_cgemm_kernels", (int)(strrchr(path, '/') - path), path);
}

const char *installed_folder(void) {
  return installed;
}

// In a group of its own, out of Ctrl-C's reach, and with none of the program's streams, whose readers would
// wait for it. Gives an errno.
static int start_compiler(pid_t *process, const Order *order, int output) {
  char program[PATH_MAX + 16], architecture[16];
  (void)snprintf(program, sizeof program, "%s/compiler", installed);
  (void)snprintf(architecture, sizeof architecture, "%d", order->architecture);
  const char *arguments[] = {
      program,     nvrtc_path(order->nvrtc), order->folder, embedded_hash, architecture,
      order->name, order->definitions,       NULL};
  posix_spawn_file_actions_t files;
  posix_spawnattr_t attributes = {0};
  int error = posix_spawn_file_actions_init(&files);
  if (error) return error;
  error = posix_spawn_file_actions_adddup2(&files, output, BACKGROUND_ANSWER);
  if (!error) error = posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
  if (!error) error = posix_spawnattr_init(&attributes);
  if (!error) error = posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  if (!error) error = posix_spawn(process, program, &files, &attributes, (char *const *)arguments, environ);
  posix_spawn_file_actions_destroy(&files);
  posix_spawnattr_destroy(&attributes);
  return error;
}

// It is a message, or a cubin and one more byte. The program may have reaped the process,
// and so taken its exit status.
static Status read_answer(Compiled *compiled, int output) {
  const off_t bytes = lseek(output, 0, SEEK_END);
  char *answer = bytes > 0 ? malloc((size_t)bytes) : NULL;
  const bool whole = answer && pread(output, answer, (size_t)bytes, 0) == bytes;
  if (whole && answer[bytes - 1] == BACKGROUND_SUCCESS) {
    *compiled = (Compiled){.cubin = answer, .cubin_bytes = (size_t)bytes - 1};
    return STATUS_OK;
  }
  const Status status = whole ? fail(STATUS_CUDA_ERROR, "%.*s", (int)bytes, answer)
                              : fail(STATUS_CUDA_ERROR, "the compiler's process ended without an answer");
  free(answer);
  return status;
}

static Status compile(Compiled *compiled, const Order *order) {
  pid_t process;
  const int output = memfd_create("cubin", MFD_CLOEXEC),
            error = output < 0 ? errno : start_compiler(&process, order, output);
  while (!error && waitpid(process, NULL, 0) < 0 && errno == EINTR) continue;
  const Status status =
      error ? fail(STATUS_CUDA_ERROR, "%s/compiler cannot be started: %s", installed, strerror(error))
            : read_answer(compiled, output);
  if (output >= 0) close(output);
  return status;
}

// It ends when no order is left.
static void *serve_orders(void *unused) {
  pthread_mutex_lock(&lock);
  for (;;) {
    Order *order = orders;
    while (order && order->begun) order = order->next;
    if (!order) break;
    order->begun = true;
    pthread_mutex_unlock(&lock);
    Compiled compiled = {0};
    const Status status = compile(&compiled, order);
    pthread_mutex_lock(&lock);
    order->compiled = compiled;
    if (status != STATUS_OK && !*failure) {
      (void)snprintf(failure, sizeof failure,
                     "cgemm goes on with a general kernel, which is slower and gives the same results. With "
                     "CGEMM_BACKGROUND_COMPILE=0 it would compile in this process. The cause: %s",
                     status_message());
      unreported = failure;
    }
    ended++;
  }
  thread_count--;
  pthread_mutex_unlock(&lock);
  return unused;
}

// With the lock held. Where the system refuses a thread, the next order tries again.
static void add_thread(void) {
  if (thread_count >= MINIMUM(MAXIMUM(threads_allowed() / CORES_FOR_EACH, 1), MOST_AT_ONCE)) return;
  sigset_t all, previous;  // Signals are for the program's own threads.
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  pthread_t thread;
  if (pthread_create(&thread, NULL, serve_orders, NULL) == 0) {
    thread_count++;
    cores_open_to(&thread, 1);
    pthread_detach(thread);
  }
  pthread_sigmask(SIG_SETMASK, &previous, NULL);
}

// With the lock held.
static Order **link_to(const Wanted *kernel) {
  Order **link = &orders;
  while (*link &&
         ((*link)->architecture != kernel->architecture || strcmp((*link)->name, kernel->name) != 0 ||
          strcmp((*link)->definitions, kernel->definitions) != 0))
    link = &(*link)->next;
  return link;
}

Status background_order(const Wanted *kernel, const Nvrtc *nvrtc, const char *folder) {
  const size_t bytes = strlen(kernel->definitions) + 1;
  Order *order = calloc(1, sizeof *order + bytes);
  if (!order) return fail(STATUS_MEMORY_ERROR, "out of memory while compiling a kernel");
  order->nvrtc = nvrtc, order->architecture = kernel->architecture;
  (void)snprintf(order->name, sizeof order->name, "%s", kernel->name);
  (void)snprintf(order->folder, sizeof order->folder, "%s", folder);
  memcpy(order->definitions, kernel->definitions, bytes);
  pthread_mutex_lock(&lock);
  if (*link_to(kernel)) {  // Another thread was quicker.
    free(order);
  } else {
    order->next = orders, orders = order, made++;
    add_thread();
  }
  pthread_mutex_unlock(&lock);
  return STATUS_OK;
}

bool background_take(Compiled *compiled, const Wanted *kernel) {
  pthread_mutex_lock(&lock);
  Order **link = link_to(kernel), *order = *link;
  const bool found = order != NULL;
  if (found) {
    *link = order->next, *compiled = order->compiled;
    if (compiled->cubin)
      free(order);
    else
      order->next = orders, orders = order;
  }
  pthread_mutex_unlock(&lock);
  return found;
}

int64_t background_ended(void) {
  return ended;
}

int background_pending(void) {
  const int64_t before = ended;
  return (int)(made - before);
}

const char *background_failure(void) {
  return unreported ? atomic_exchange(&unreported, NULL) : NULL;
}
