// The disk cache of cubins. It never fails: what cannot be read is a miss, and what cannot be written is
// lost. Past 256 MiB, the entries that have gone longest unused are removed.
#pragma once
#include "core/platform.h"

// Both are from malloc, and NULL where there is none.
typedef struct {
  char *cubin, *log;
  size_t cubin_bytes;
} Compiled;

// `recipe` is the text of everything that the cubin depends on.
bool cache_read(Compiled *compiled, const char *folder, const char *recipe);
bool cache_write(const char *folder, const char *recipe, const Compiled *compiled);

// A quick hash, which `seed` chains. It finds and checks entries, and is not proof against malice.
uint64_t hash_bytes(uint64_t seed, const char *bytes, size_t count);
