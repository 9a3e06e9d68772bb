// Staging: a crew of threads moves queued transfers through their lanes, while the caller conducts.
#pragma once
#include <stdatomic.h>

#include "core/monitor.h"
#include "cuda/device.h"
#include "run/transfer/chunks.h"

typedef enum { UPWARD, DOWNWARD, DIRECTIONS } Direction;

// All zero is a complete transfer.
typedef struct Transfer {
  Chunks chunks;
  int64_t room_at;  // An upload is gathered at once, but is sent only when so much progress is done.
  Direction direction;
  struct Transfer *next;
  int64_t claimed;
  _Atomic int64_t unfinished;  // Chunks that have not reached their destination.
} Transfer;

typedef struct Staging Staging;

// Queues a transfer whose chunks are described. It must stay where it is until it is complete, or the run
// ends.
void staging_submit(Staging *staging, Transfer *transfer, Direction direction);

// The system clears a new result's pages at first touch. This has some threads do that ahead of the
// downloads.
void staging_prefault(Staging *staging, const MatrixView *result, const Batch *batch);

typedef struct {
  int64_t done, total;  // The run ends when they are equal.
  bool moved;           // Set when something was started or seen to finish.
} Headway;

// Starts whatever can be started, without waiting. It is called again and again, on the caller's thread.
typedef Status (*Conductor)(void *context, Staging *staging, Headway *headway);

// `bytes` is about how much will be moved. Whatever the status, no copy is in flight on return.
// The device's context must be current, and capture relaxed.
Status staging_run(const Device *device, double bytes, Conductor conduct, void *context,
                   const Monitor *monitor);
