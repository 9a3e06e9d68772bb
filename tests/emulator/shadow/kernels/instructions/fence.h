// The host's version of kernels/instructions/fence.h.
#pragma once
#include "kernels/instructions/thread.h"

INLINE void schedule_fence(const float values[4], int never, int number) {
  (void)values;
  if (never == number) __builtin_trap();
}
