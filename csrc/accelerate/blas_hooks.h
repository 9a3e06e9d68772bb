// The functions that stand in for BLAS's, with the C interface that NumPy uses and SciPy's Fortran one.
#pragma once
#include "core/platform.h"
#include "core/status.h"

typedef enum { INTERFACE_NUMPY, INTERFACE_FORTRAN } Interface;

// Points a loaded library's imports of gemm and syrk at the hooks, or back. `count` is how many it has.
Status blas_hook(int *count, const char *path, Interface interface, bool is_on);
