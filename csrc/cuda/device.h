// A GPU, used through its primary context.
#pragma once
#include "cuda/driver.h"
#include "cuda/hardware.h"

typedef struct {
  int ordinal;
  int architecture;  // The real compute capability times ten, which cubins target.
  CUdevice handle;
  CUcontext context;
  Hardware hardware;
  char name[128];
} Device;

// Starts CUDA on first use. Devices stay open until the process ends.
Status device_open(Device **device, int ordinal);

// Makes the device's context current on this thread, and puts back the one that was.
Status device_enter(const Device *device, CUcontext *previous);
Status device_leave(const Device *device, CUcontext previous);
