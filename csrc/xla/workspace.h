// Workspace from XLA's own pool, which holds most of the GPU.
#pragma once
#include "run/run.h"
#include "xla/interface.h"

// It serves until the handler returns. `stream` is the frame's.
Lender workspace_lender(const XlaFrame *frame, CUstream stream);

// Destroys the error, if there is one, and tells whether there was none.
INLINE bool xla_succeeded(const XlaFrame *frame, XlaError *error) {
  if (error) frame->functions->destroy_error(&(XlaDestroyError){{.bytes = sizeof(XlaDestroyError)}, error});
  return !error;
}
