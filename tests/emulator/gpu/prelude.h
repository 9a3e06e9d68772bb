// What comes before each kernel's source, and what the driver finds in the result.
#pragma once
#include "core/platform.h"

// Forcing every call inline would make the host compiler many times slower.
#undef INLINE
#define INLINE static inline

#define DEFINE_ENTRY(kernel, Parameters)                      \
  const size_t kernel##_parameter_bytes = sizeof(Parameters); \
  void kernel##_entry(const void *parameters) {               \
    kernel(*(const Parameters *)parameters);                  \
  }
