// A lane is what one thread needs to move chunks: a stream, and two pinned buffers, so that it fills or
// empties one while the link has the other. Pinning is slow, so lanes are kept between calls.
#pragma once
#include "cuda/device.h"

enum { LANE_BUFFERS = 2, LANE_BUFFER_BYTES = 1 << 20, MOST_PINNED_BYTES = 128 << 20 };

typedef struct Lane {
  struct Lane *next;
  const Device *device;
  CUstream stream;
  CUevent copied[LANE_BUFFERS];
  char *pinned;  // The buffers, side by side.
} Lane;

// NULL when other threads hold all the memory that may be pinned. The device's context must be current.
Status lane_take(Lane **lane, const Device *device);

// Its stream must be idle.
void lane_return(Lane *lane);

// Frees the lanes that no thread holds.
Status lanes_release(void);
