// The general kernels that are installed with the package.
#pragma once
#include "core/status.h"

// Compiles the stand-ins of plain products of the common types into `folder`, through the `cache`.
Status general_kernels_install(const char *folder, const char *cache);
