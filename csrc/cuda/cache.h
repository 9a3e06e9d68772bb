// The disk cache of cubins. It never fails: what cannot be read is a miss, and what cannot be written is
// lost.
#pragma once
#include "cuda/compiler.h"

// `recipe` is the text of everything that the cubin depends on.
bool cache_read(Compiled *compiled, const char *folder, const char *recipe);
void cache_write(const char *folder, const char *recipe, const Compiled *compiled);

// A quick hash, which `seed` chains. It finds and checks entries, and is not proof against malice.
uint64_t hash_bytes(uint64_t seed, const char *bytes, size_t count);
