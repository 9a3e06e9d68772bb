// The host's version of kernels/instructions/async_copy.h.
#pragma once
#include "kernels/instructions/thread.h"

#define async_copy(destination, source, bytes, valid_bytes, cached) \
  emulator_async_copy(destination, source, bytes, valid_bytes)
#define async_copy_or_clear(destination, source, bytes, valid, cached) \
  emulator_async_copy(destination, source, bytes, (valid) ? (bytes) : 0)
#define async_copy_commit emulator_async_copy_commit
#define ASYNC_COPY_WAIT emulator_async_copy_wait
