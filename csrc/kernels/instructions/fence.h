// Holds the compiler to an order of work, where its own would be slower.
#pragma once
#include "kernels/instructions/thread.h"

// The values are made before this point, and what follows is not begun before it. The compiler sees them
// stored and the thread exit, if `never` is `number`. It must not know that they differ, and each fence of a
// loop needs a number of its own.
INLINE void schedule_fence(const float values[4], int never, int number) {
  asm volatile(
      "{ .reg .pred p; setp.eq.b32 p, %0, %1; @p st.volatile.shared.v4.f32 [%2], {%3, %4, %5, %6}; @p exit; "
      "}" ::"r"(never),
      "r"(number), "r"(shared_address(shared_memory())), "f"(values[0]), "f"(values[1]), "f"(values[2]),
      "f"(values[3])
      : "memory");
}
