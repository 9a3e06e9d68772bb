// A lane is a stream with room for two pieces of work in flight. One for copies has a pinned buffer for each,
// so that its thread fills or empties one while the link has the other. Lanes are slow to make, and are kept.
#pragma once
#include "cuda/device.h"

enum { LANE_DEPTH = 2, LANE_BUFFER_BYTES = 1 << 20, MOST_PINNED_BYTES = 128 << 20 };

typedef enum { LANE_FOR_KERNELS, LANE_FOR_COPIES } LanePurpose;

typedef struct Lane {
  struct Lane *next;
  const Device *device;
  LanePurpose purpose;
  CUstream stream;
  CUevent events[LANE_DEPTH];
  char *pinned;  // The buffers, side by side.
} Lane;

// A lane for copies is NULL when other threads hold all the memory that may be pinned.
// The device's context must be current.
Status lane_take(Lane **lane, const Device *device, LanePurpose purpose);

// Its stream must be idle.
void lane_return(Lane *lane);

// Frees the lanes that no thread holds. The driver must be open, and capture relaxed.
Status lanes_release(void);
