// The NVRTC libraries: which one serves a GPU, and one run of it.
#pragma once
#include "core/status.h"
#include "cuda/cache.h"

typedef struct Nvrtc Nvrtc;

typedef struct {
  int architecture;
  const char *name, *definitions;
} Wanted;

// cuda-pathfinder's choice if it fits, else the CUDA 12 wheel's, else 13's. It must be 12.6 or later and
// target `architecture`, and its major version be at most `newest_major`. This may call the locator; what
// follows does not.
Status nvrtc_choose(const Nvrtc **nvrtc, int architecture, int newest_major);

const char *nvrtc_path(const Nvrtc *nvrtc);

// Its version and path.
const char *nvrtc_description(const Nvrtc *nvrtc);

// Everything that the kernel's cubin depends on, as text from malloc; NULL when out of memory. An
// installed kernel serves beside any NVRTC, and has the recipe of none.
char *nvrtc_recipe(const Nvrtc *nvrtc, int architecture, const char *name, const char *definitions);

// From the cache in `folder`. What is not there is compiled and kept, or unless it `compiles` has no cubin.
Status nvrtc_fetch(Compiled *compiled, const Nvrtc *nvrtc, const Wanted *kernel, const char *folder,
                   bool compiles);
void compiled_free(Compiled *compiled);

// How many times this process has run NVRTC.
int64_t nvrtc_runs(void);
