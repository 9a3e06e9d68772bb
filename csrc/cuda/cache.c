// An entry is the cubin, the recipe, and a hash of both. Its name is the recipe's hash; the recipe inside it
// settles collisions.
#define _GNU_SOURCE
#include "cuda/cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

enum { MOST_BYTES = 256 << 20 };

static uint64_t mix(uint64_t hash, uint64_t word) {
  hash = (hash ^ word) * 0x9E3779B97F4A7C15U;
  return hash ^ hash >> 29;
}

uint64_t hash_bytes(uint64_t seed, const char *bytes, size_t count) {
  uint64_t hash = mix(seed, count), word;
  for (; count >= sizeof word; bytes += sizeof word, count -= sizeof word) {
    memcpy(&word, bytes, sizeof word);
    hash = mix(hash, word);
  }
  word = 0;
  memcpy(&word, bytes, count);
  return mix(hash, word);
}

static uint64_t hash_recipe(const char *recipe) {
  return hash_bytes(0, recipe, strlen(recipe));
}

static bool entry_path(char path[PATH_MAX], const char *folder, const char *recipe, const char *suffix) {
  return *folder &&
         snprintf(path, PATH_MAX, "%s/%016" PRIx64 "%s", folder, hash_recipe(recipe), suffix) < PATH_MAX;
}

static char *read_file(size_t *bytes, const char *path) {
  const int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) return NULL;
  struct stat state;
  char *data = NULL;
  if (fstat(file, &state) == 0 && state.st_size > 0 && state.st_size <= MOST_BYTES) {
    *bytes = (size_t)state.st_size;
    data = malloc(*bytes);
    if (data && read(file, data, *bytes) != state.st_size) {
      free(data);
      data = NULL;
    }
  }
  (void)futimens(file, NULL);  // Marks it as used, if it is ours.
  close(file);
  return data;
}

bool cache_read(Compiled *compiled, const char *folder, const char *recipe) {
  char path[PATH_MAX];
  size_t bytes = 0;
  char *entry = entry_path(path, folder, recipe, ".kernel") ? read_file(&bytes, path) : NULL;
  const size_t recipe_bytes = strlen(recipe);
  if (entry && bytes > recipe_bytes + sizeof(uint64_t)) {
    const size_t cubin_bytes = bytes - recipe_bytes - sizeof(uint64_t);
    const uint64_t checksum = hash_bytes(hash_recipe(recipe), entry, cubin_bytes);
    if (memcmp(entry + cubin_bytes, recipe, recipe_bytes) == 0 &&
        memcmp(entry + cubin_bytes + recipe_bytes, &checksum, sizeof checksum) == 0) {
      *compiled = (Compiled){.cubin = entry, .cubin_bytes = cubin_bytes};
      return true;
    }
  }
  free(entry);
  return false;
}

typedef struct {
  char name[32];
  int64_t bytes, used_at;
} CacheEntry;

// An entry or its draft. The folder may hold other things.
static int is_entry(const struct dirent *file) {
  return strspn(file->d_name, "0123456789abcdef") == 16 &&
         (!strcmp(file->d_name + 16, ".kernel") || !fnmatch(".draft??????", file->d_name + 16, 0));
}

static int newest_first(const void *first, const void *second) {
  const CacheEntry *x = first, *y = second;
  return (x->used_at < y->used_at) - (x->used_at > y->used_at);
}

static void prune(const char *folder) {
  DIR *listing = opendir(folder);
  if (!listing) return;
  const int descriptor = dirfd(listing);
  CacheEntry *entries = NULL;
  size_t count = 0;
  struct stat state;
  for (const struct dirent *file; descriptor >= 0 && (file = readdir(listing));) {
    if (!is_entry(file) || fstatat(descriptor, file->d_name, &state, 0) != 0) continue;
    CacheEntry *more = reallocarray(entries, count + 1, sizeof *entries);
    if (!more) break;
    entries = more;
    entries[count] = (CacheEntry){.bytes = state.st_size, .used_at = state.st_mtime};
    memcpy(entries[count++].name, file->d_name, strlen(file->d_name));
  }
  if (entries) qsort(entries, count, sizeof *entries, newest_first);
  for (size_t i = 0, bytes = 0; i < count; i++)
    if ((bytes += entries[i].bytes) > MOST_BYTES) (void)unlinkat(descriptor, entries[i].name, 0);
  free(entries);
  closedir(listing);
}

bool cache_write(const char *folder, const char *recipe, const Compiled *compiled) {
  char path[PATH_MAX], draft[PATH_MAX];
  if (!entry_path(path, folder, recipe, ".kernel") || !entry_path(draft, folder, recipe, ".draftXXXXXX"))
    return false;
  const int file = mkostemp(draft, O_CLOEXEC);
  if (file < 0) return false;
  // A draft is private. Whoever may read the folder should have its kernels; without them they compile.
  struct stat state;
  if (stat(folder, &state) == 0)
    (void)fchmod(file, S_IRUSR | S_IWUSR | (state.st_mode & (S_IRGRP | S_IROTH)));
  uint64_t checksum = hash_bytes(hash_recipe(recipe), compiled->cubin, compiled->cubin_bytes);
  const struct iovec parts[] = {{compiled->cubin, compiled->cubin_bytes},
                                {(char *)recipe, strlen(recipe)},
                                {&checksum, sizeof checksum}};
  const size_t bytes = parts[0].iov_len + parts[1].iov_len + parts[2].iov_len;
  const bool written = writev(file, parts, COUNT_OF(parts)) == (ssize_t)bytes;
  // Renaming publishes it whole, so other processes see the old entry or the new one.
  const bool published = close(file) == 0 && written && rename(draft, path) == 0;
  if (!published) unlink(draft);
  prune(folder);
  return published;
}
