#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "core/cores.h"

#include <dirent.h>
#include <dlfcn.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "core/platform.h"

enum { MOST_CORES = 8192 };  // That Linux can have.

typedef struct {
  cpu_set_t sets[MOST_CORES / CPU_SETSIZE];
} Cores;

static void add_cores(Cores *cores, const Cores *more) {
  CPU_OR_S(sizeof *cores, cores->sets, cores->sets, more->sets);
}

// OpenMP divides the process's cores into places, and may bind the main thread to one, even as it is loaded.
// A mask that is none of the places is the program's own choice, and stands.
static void add_places(Cores *cores, const Cores *bound, void *openmp) {
  int (*const binds)(void) = dlsym(openmp, "omp_get_proc_bind");
  int (*const count_places)(void) = dlsym(openmp, "omp_get_num_places");
  int (*const count_cores)(int) = dlsym(openmp, "omp_get_place_num_procs");
  void (*const list_cores)(int, int *) = dlsym(openmp, "omp_get_place_proc_ids");
  if (!binds || !count_places || !count_cores || !list_cores || !binds()) return;
  Cores all = {0};
  bool is_a_place = false;
  for (int place = 0; place < count_places(); place++) {
    const int count = count_cores(place);
    if (count < 1 || count > MOST_CORES) continue;
    int numbers[count];
    list_cores(place, numbers);
    Cores one = {0};
    for (int i = 0; i < count; i++) CPU_SET_S(numbers[i], sizeof one, one.sets);
    if (CPU_EQUAL_S(sizeof one, one.sets, bound->sets)) is_a_place = true;
    add_cores(&all, &one);
  }
  if (is_a_place) add_cores(cores, &all);
}

static bool binding_is_asked_for(void) {
  static const char *const names[] = {"OMP_PROC_BIND", "OMP_PLACES", "KMP_AFFINITY", "GOMP_CPU_AFFINITY"};
  for (int i = 0; i < COUNT_OF(names); i++) {
    const char *value = getenv(names[i]);
    if (value && *value && !strcasestr(value, "false") && !strcasestr(value, "none") &&
        !strcasestr(value, "disabled"))
      return true;
  }
  return false;
}

static void add_cores_of_threads(Cores *cores) {
  DIR *tasks = opendir("/proc/self/task");
  if (!tasks) return;
  for (const struct dirent *task; (task = readdir(tasks));) {
    const pid_t thread = (pid_t)strtol(task->d_name, NULL, 10);
    Cores one;
    if (thread > 0 && sched_getaffinity(thread, sizeof one, one.sets) == 0) add_cores(cores, &one);
  }
  (void)closedir(tasks);
}

// GNU's runtime starts as it is loaded, so it can be asked. Any question would start LLVM's or Intel's, which
// fixes its settings, and aborts if another has started. Their threads show where they were bound.
// Wheels bring their own copies of OpenMP, under names such as libgomp-a34b3233.so.1.
static void undo_binding(Cores *cores) {
  FILE *maps = fopen("/proc/self/maps", "re");
  if (!maps) return;
  const Cores bound = *cores;
  char *line = NULL;
  for (size_t capacity = 0; getline(&line, &capacity, maps) > 0;) {
    if (!strstr(line, " r-xp ") ||
        !(strstr(line, "/libgomp") || strstr(line, "/libomp") || strstr(line, "/libiomp")))
      continue;
    line[strcspn(line, "\n")] = 0;
    void *openmp = dlopen(strchr(line, '/'), RTLD_LAZY | RTLD_NOLOAD);
    if (!openmp) continue;
    if (!dlsym(openmp, "__kmpc_fork_call"))
      add_places(cores, &bound, openmp);
    else if (binding_is_asked_for())
      add_cores_of_threads(cores);
    dlclose(openmp);
  }
  free(line);
  (void)fclose(maps);
}

// Affinity belongs to threads. The main thread's stands for the process's, as it does for taskset.
static bool find_cores(Cores *cores) {
  Cores own;
  if (sched_getaffinity(getpid(), sizeof *cores, cores->sets) || sched_getaffinity(0, sizeof own, own.sets))
    return false;
  if (CPU_COUNT_S(sizeof *cores, cores->sets) < sysconf(_SC_NPROCESSORS_CONF)) undo_binding(cores);
  add_cores(cores, &own);
  return true;
}

// The number in a field of a group's file, or 0 if there is none.
static long read_number(const char *mount, const char *group, const char *name, int field) {
  char path[PATH_MAX], text[64];
  if (snprintf(path, sizeof path, "%s%s/%s", mount, group, name) >= (int)sizeof path) return 0;
  FILE *file = fopen(path, "re");
  if (!file) return 0;
  const char *start = fgets(text, sizeof text, file);
  (void)fclose(file);
  if (start && field) start = strchr(start, ' ');
  return start ? strtol(start, NULL, 10) : 0;
}

// Every group above this one limits it too. A container may see its own group alone, as the root.
static long within_quotas(long count, char *group, bool is_version_2) {
  const char *const mount = is_version_2 ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu";
  for (;;) {
    const long quota = read_number(mount, group, is_version_2 ? "cpu.max" : "cpu.cfs_quota_us", 0);
    const long period =
        read_number(mount, group, is_version_2 ? "cpu.max" : "cpu.cfs_period_us", is_version_2);
    if (quota > 0 && period > 0) count = MINIMUM(count, DIVIDE_UP(quota, period));
    char *slash = strrchr(group, '/');
    if (!slash) return count;
    *slash = 0;
  }
}

int cores_count(void) {
  Cores cores;
  long count = find_cores(&cores) ? CPU_COUNT_S(sizeof cores, cores.sets) : 1;
  FILE *groups = fopen("/proc/self/cgroup", "re");
  if (!groups) return (int)count;
  // Each line is "number:controllers:group", and version 2 names no controllers.
  for (char line[PATH_MAX]; fgets(line, sizeof line, groups);) {
    char *group = line;
    line[strcspn(line, "\n")] = 0;
    (void)strsep(&group, ":");
    char *controllers = strsep(&group, ":");
    for (const bool is_version_2 = group && !*controllers; group && controllers;)
      if (strcmp(strsep(&controllers, ","), "cpu") == 0 || is_version_2)
        count = within_quotas(count, group, is_version_2);
  }
  (void)fclose(groups);
  return (int)count;
}

// Where the system refuses, a thread stays where its creator is.
void cores_open_to(const pthread_t *threads, int count) {
  Cores cores;
  if (count == 0 || !find_cores(&cores)) return;
  for (int i = 0; i < count; i++) (void)pthread_setaffinity_np(threads[i], sizeof cores, cores.sets);
}
