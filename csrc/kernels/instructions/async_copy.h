// cp.async: copies from global to shared memory that pass through no register. Ampere and later.
#pragma once
#include "kernels/instructions/thread.h"

#define COPY(preamble, last, value)                                                                      \
  if (bytes == 16)                                                                                       \
    asm volatile("{" preamble "cp.async.cg.shared.global.L2::128B [%0], [%1], 16, " last                 \
                 "; }" ::OPERANDS(value));                                                               \
  if (bytes == 8)                                                                                        \
    asm volatile("{" preamble "cp.async.ca.shared.global [%0], [%1], 8, " last "; }" ::OPERANDS(value)); \
  if (bytes == 4)                                                                                        \
  asm volatile("{" preamble "cp.async.ca.shared.global [%0], [%1], 4, " last "; }" ::OPERANDS(value))
#define OPERANDS(value) "r"(shared_address(destination)), "l"(source), "r"(value)

// Fills 4, 8 or 16 aligned bytes: the first `valid_bytes` from `source`, the rest with zeros.
INLINE void async_copy(char *destination, const char *source, int bytes, int valid_bytes) {
  COPY("", "%2", valid_bytes);
}

// The same for all or none of the bytes, in a fifth of the instructions.
INLINE void async_copy_or_clear(char *destination, const char *source, int bytes, bool valid) {
  COPY(".reg .pred clear; setp.eq.b32 clear, %2, 0;", "clear", (int)valid);
}

#undef COPY
#undef OPERANDS

// Closes a group of this thread's copies, which may be empty.
INLINE void async_copy_commit(void) {
  asm volatile("cp.async.commit_group;" ::: "memory");
}

// Waits until at most `groups`, a constant, of this thread's latest groups are unfinished.
#define ASYNC_COPY_WAIT(groups) asm volatile("cp.async.wait_group %0;" ::"n"(groups) : "memory")
