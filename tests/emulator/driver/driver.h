// What the parts of the emulated driver share. Every call runs to its end under one lock.
#pragma once
#include <cuda.h>

#include "core/platform.h"

typedef struct {
  const char *name;
  int architecture, multiprocessors, block_shared_kib, multiprocessor_shared_kib, float64_slowdown;
  int l2_mib, megahertz, memory_megahertz, bus_bits;
} Model;

struct CUctx_st {
  int ordinal;
  int64_t allocated_bytes;
  int64_t pool_bytes, pool_used_bytes, pool_threshold;
};

// Python reads this.
typedef struct {
  int64_t device_bytes, pinned_bytes, streams, events, launches, uploaded_bytes;
  int64_t unused_pool_bytes, early_frees;
} Usage;

extern const Model *model;
extern Usage usage;
extern _Thread_local CUcontext current;
extern _Thread_local bool is_in_destructor;  // Of a user object, which may call nothing.

int64_t setting(const char *name, int64_t otherwise);
int64_t memory_capacity(void);
CUresult stream_check(CUstream stream);

// What a wait does to memory. One for the whole device also ends the work of emulator_use.
void memory_after_wait(bool for_device);

// Another thread's capture. A call that would spoil it does so, and is refused.
CUresult capture_check_call(const char *function);
CUresult capture_check_stream(CUstream stream);
bool capture_blocks(CUstream stream);

// Returns `result`, whose text becomes this explanation.
CUresult refuse(CUresult result, const char *format, ...) __attribute__((format(printf, 2, 3)));

typedef enum { NEEDS_DRIVER, NEEDS_CONTEXT } Needs;
CUresult call_begin(const char *function, Needs needs);
void call_end(const CUresult *begun);

// Opens each function: takes the lock until it returns, and returns an injected failure if one is due.
#define CALL(needs)                                                                      \
  __attribute__((cleanup(call_end))) const CUresult begun = call_begin(__func__, needs); \
  if (begun != CUDA_SUCCESS) return begun

#define REQUIRE(condition) \
  if (!(condition)) return refuse(CUDA_ERROR_INVALID_VALUE, "%s needs %s", __func__, #condition)

#define REQUIRE_STREAM(stream)                                                \
  if (stream_check(stream) != CUDA_SUCCESS) return CUDA_ERROR_INVALID_HANDLE; \
  if (capture_check_stream(stream) != CUDA_SUCCESS) return CUDA_ERROR_STREAM_CAPTURE_IMPLICIT
