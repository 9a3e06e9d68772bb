// Copies of a batch of matrices between host and GPU, by threads, through pinned chunks.
#pragma once
#include "run/transfer/staging.h"

// Both views have the same shape, which is not empty, and any strides, types and flags: elements are
// converted on the way. `to` must not overlap itself, and on the GPU it owns any padding that rounds its
// strides up to 16 bytes. It waits for the work now on `stream`, and returns when the copy is complete. The
// context must be current. A stream that is being captured is a STATUS_VALUE_ERROR.
Status transfer_run(const Device *device, CUstream stream, Direction direction, const MatrixView *to,
                    const MatrixView *from, const Batch *batch, const Monitor *monitor);

// Lays out a GPU copy of a host view as fast kernels like it, and returns its bytes; the caller sets `data`.
// It has the view's type, major order and broadcast axes, and no flags. Upload to it with that same batch:
// what is broadcast on both sides is sent once.
int64_t transfer_layout(MatrixView *copy, const MatrixView *view, const Batch *batch);
