// Compiles kernels while the program goes on, in processes of low priority that run csrc/compiler/.
//
// NVRTC cannot be interrupted, and does not survive its process's exit handlers or a fork. In a process of
// its own it holds nothing up, and a kernel that outlives the program still reaches the cache. The threads
// here only start those processes and wait for them: they call neither CUDA nor the locator.
#pragma once
#include "cuda/nvrtc_library.h"

// The file on which the process answers, and the byte with which it ends a cubin.
enum { BACKGROUND_ANSWER = 3, BACKGROUND_SUCCESS = 1 };

// `folder` is the cache's, or empty. The newest order is compiled first.
Status background_order(const Wanted *kernel, const Nvrtc *nvrtc, const char *folder);

// Whether it was ordered. If so it counts as the newest again, and its cubin, once that is made, is handed
// over.
bool background_take(Compiled *compiled, const Wanted *kernel);

// How many orders have ended. Until this changes, there is nothing new to take.
int64_t background_ended(void);

// How many have not.
int background_pending(void);

// The first time that it is asked after a compile has failed, what went wrong. Otherwise NULL.
const char *background_failure(void);

// The folder beside this module that the build fills with that program and the general kernels.
const char *installed_folder(void);
