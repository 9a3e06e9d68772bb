// cp.async: copies from global to shared memory that pass through no register. Ampere and later.
#pragma once
#include "kernels/instructions/thread.h"

#define COPY_AS(kind, size, preamble, last, value) \
  asm volatile("{" preamble "cp.async." kind " [%0], [%1], " size ", " last "; }" ::OPERANDS(value))
#define COPY(...)                                                                      \
  if (bytes == 16 && !cached) COPY_AS("cg.shared.global.L2::128B", "16", __VA_ARGS__); \
  if (bytes == 16 && cached) COPY_AS("ca.shared.global.L2::128B", "16", __VA_ARGS__);  \
  if (bytes == 8) COPY_AS("ca.shared.global", "8", __VA_ARGS__);                       \
  if (bytes == 4) COPY_AS("ca.shared.global", "4", __VA_ARGS__)
#define OPERANDS(value) "r"(shared_address(destination)), "l"(source), "r"(value)

// Fills 4, 8 or 16 aligned bytes: the first `valid_bytes` from `source`, the rest with zeros. Only 16 bytes
// that are not `cached` bypass the L1.
INLINE void async_copy(char *destination, const char *source, int bytes, int valid_bytes, bool cached) {
  COPY("", "%2", valid_bytes);
}

// The same for all or none of the bytes, in a fifth of the instructions.
INLINE void async_copy_or_clear(char *destination, const char *source, int bytes, bool valid, bool cached) {
  COPY(".reg .pred clear; setp.eq.b32 clear, %2, 0;", "clear", (int)valid);
}

#undef COPY
#undef COPY_AS
#undef OPERANDS

// Closes a group of this thread's copies, which may be empty.
INLINE void async_copy_commit(void) {
  asm volatile("cp.async.commit_group;" ::: "memory");
}

// Waits until at most `groups`, a constant, of this thread's latest groups are unfinished.
#define ASYNC_COPY_WAIT(groups) asm volatile("cp.async.wait_group %0;" ::"n"(groups) : "memory")
