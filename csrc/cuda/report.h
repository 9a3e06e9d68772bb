// What `python -m cgemm info` says about GPUs.
#pragma once
#include <stddef.h>

#include "core/status.h"

// Lines of "label: text" on the driver, each GPU and its NVRTC, or on why one is missing or unusable.
// `usable` counts the GPUs that can run products. No context is started. Only STATUS_RAISED fails it.
Status report_gpus(char *text, size_t capacity, int *usable);
