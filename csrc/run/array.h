// An Array: a TensorView, and where its memory is.
#pragma once
#include "core/tensor_view.h"
#include "cuda/driver.h"

// Besides the GPUs' ordinals. An empty array need not tell its GPU.
enum { ON_ANY_GPU = -2, ON_HOST = -1 };

// As a macro, so that a caller's own kind of array can have them as its members.
#define ARRAY_MEMBERS                                                                                        \
  const char *name; /* For messages. */                                                                      \
  int device;                                                                                                \
  CUstream                                                                                                   \
      stream; /* On which its owner works and frees, or NULL if unknown. The default is CU_STREAM_LEGACY. */ \
  bool read_only;                                                                                            \
  bool is_number; /* One value on the host, which a graph may keep. */                                       \
  bool is_whole;  /* Part of a quantised factor, or the groups' sizes: it is not broadcast or streamed. */   \
  TensorView view;

typedef struct {
  ARRAY_MEMBERS
} Array;
