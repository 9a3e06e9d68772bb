// The table through which a loaded shared library calls the functions of others.
#pragma once
#include "core/status.h"

// Returns where calls of `name`, which now go to `current`, should go instead: NULL for no change.
typedef void *(*Redirection)(void *context, const char *name, void *current);

// Asks about every import of the library that was loaded from `path`. Other threads may be calling them.
Status imports_redirect(const char *path, Redirection redirect, void *context);
