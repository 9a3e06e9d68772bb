// cp.async: copies from global to shared memory that pass through no register. Ampere and later.
#pragma once
#include "kernels/instructions/thread.h"

// Fills 4, 8 or 16 aligned bytes: the first `valid_bytes` from `source`, the rest with zeros.
INLINE void async_copy(char *destination, const char *source, int bytes, int valid_bytes) {
  const uint32_t to = shared_address(destination);
  if (bytes == 4)
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(to), "l"(source), "r"(valid_bytes));
  if (bytes == 8)
    asm volatile("cp.async.ca.shared.global [%0], [%1], 8, %2;" ::"r"(to), "l"(source), "r"(valid_bytes));
  if (bytes == 16)
    asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(to), "l"(source),
                 "r"(valid_bytes));
}

// Closes a group of this thread's copies, which may be empty.
INLINE void async_copy_commit(void) {
  asm volatile("cp.async.commit_group;" ::: "memory");
}

// Waits until at most `groups`, a constant, of this thread's latest groups are unfinished.
#define ASYNC_COPY_WAIT(groups) asm volatile("cp.async.wait_group %0;" ::"n"(groups) : "memory")
