// Order between streams. The device's context must be current.
#pragma once
#include "cuda/device.h"

// Work queued on `waiter` from now on runs after the work now on `producer`. The host does not wait.
Status stream_follow(CUstream waiter, CUstream producer);

// Waits on the host for the work now on the stream.
Status stream_finish(CUstream stream);

Status stream_is_capturing(bool *capturing, CUstream stream);

// The graph that the stream is being captured into, or NULL.
Status stream_graph(CUgraph *graph, CUstream stream);

// Silent, and false on a failure. Using the default stream spoils the capture of any stream that synchronises
// with it. Asking does not.
bool stream_is_outside_capture(CUstream stream);

// A stream of another GPU is a STATUS_VALUE_ERROR.
Status stream_check(const Device *device, CUstream stream);
