// Scratch memory: SCRATCH_BYTES for each thread, kept until it ends, so that it stays mapped and in cache.
#pragma once
#include "core/status.h"

Status scratch_take(char **scratch);
void scratch_give_back(char *scratch);
