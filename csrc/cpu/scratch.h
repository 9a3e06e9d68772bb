// Scratch memory: SCRATCH_BYTES for each thread, kept until it ends, so that it stays mapped and in cache.
#pragma once
#include "core/status.h"

// `cycles` is the work that it is wanted for.
Status scratch_take(char **scratch, double cycles);
void scratch_give_back(char *scratch);
