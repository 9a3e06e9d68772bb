// How the compiler learns the paths that only Python's libraries know.
#pragma once
#include <stddef.h>

#include "core/status.h"

// Calls the function of cgemm._machine.locate that is named `what`, without arguments, and writes the path
// that it returns. An Exception is a STATUS_CUDA_ERROR with its text; KeyboardInterrupt is STATUS_RAISED. It
// is called only on a thread that called cgemm, and with no lock held, so it may take the GIL. Nor does any
// lock of this folder ever wait for the GIL: its functions may be called with or without it.
typedef Status (*Locator)(char *path, size_t capacity, const char *what);

// Set once, when the module is imported.
extern Locator locator;
