// Holds objects until the GPU has finished with their memory, for libraries that would otherwise
// reuse it on a stream that cannot be made to wait.
#pragma once
#include "python/support.h"

#include "cuda/driver.h"

// Holds `object` until the work now on `stream` is done. The device's context must be current.
Status keep_alive(PyObject *object, CUstream stream);

// Lets go of those whose work is done. Python's main thread also does this by itself, soon after.
void keep_alive_release(void);
