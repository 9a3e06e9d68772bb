// What the driver knows about an address that a caller handed over.
#pragma once
#include "core/platform.h"
#include "core/status.h"

// The GPU that holds the bytes [begin, end), which must not be empty. Starts the driver, needs no current
// context, and is safe during capture. Memory that no GPU can reach, and an extent that leaves its
// allocation, are STATUS_VALUE_ERRORs whose message begins with `argument`.
Status pointer_locate(int *ordinal, const char *begin, const char *end, const char *argument);
