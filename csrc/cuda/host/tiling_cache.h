// Remembers each thread's latest tilings: choosing one can take a good part of a middling product's time.
#pragma once
#include "cuda/host/tiling_choice.h"

// As tiling_choose, for a GPU that is present.
Status tiling_recall(Tiling *tiling, Nest *nest, const Device *device, const Problem *problem,
                     const char *kernel, int64_t limit);
