#include "cuda/report.h"

#include <stdarg.h>
#include <stdio.h>

#include "cuda/compiler.h"

__attribute__((format(printf, 3, 4))) static void append(char *text, size_t capacity, const char *format,
                                                         ...) {
  const size_t length = strlen(text);
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(text + length, capacity - length, format, arguments);
  va_end(arguments);
}

static Status report_gpu(char *text, size_t capacity, int ordinal) {
  const Device *device;
  const char *nvrtc;
  TRY(device_describe(&device, ordinal));
  const Hardware *hardware = &device->hardware;
  append(text, capacity, "cuda:%d: %s, sm_%d, %d multiprocessors, %.1f GiB at %.0f GB/s, float64 at 1/%d",
         ordinal, device->name, device->architecture, hardware->multiprocessors,
         (double)hardware->memory_bytes / (1 << 30), hardware->memory_bandwidth / 1e9,
         hardware->float64_slowdown);
  if (hardware->generation != device->architecture)
    append(text, capacity, "; planned as sm_%d (CGEMM_GPU_ARCH)", hardware->generation);
  append(text, capacity, "\n");
  TRY(compiler_check(&nvrtc, device));
  append(text, capacity, "cuda:%d compiler: %s\n", ordinal, nvrtc);
  return STATUS_OK;
}

Status report_gpus(char *text, size_t capacity, int *usable) {
  int count;
  *text = 0;
  *usable = 0;
  if (device_count(&count) != STATUS_OK) {
    append(text, capacity, "GPU: %s, since %s\n", driver_finds_no_gpu() ? "none" : "unusable",
           status_message());
    return STATUS_OK;
  }
  append(text, capacity, "driver: CUDA %d.%d\n", driver.version / 1000, driver.version % 1000 / 10);
  for (int ordinal = 0; ordinal < count; ordinal++) {
    const Status status = report_gpu(text, capacity, ordinal);
    if (status == STATUS_RAISED) return status;
    if (status == STATUS_OK)
      ++*usable;
    else
      append(text, capacity, "cuda:%d unusable: %s\n", ordinal, status_message());
  }
  return STATUS_OK;
}
