// How a long host call reports progress and learns that it should stop.
#pragma once
#include "core/platform.h"
#include "core/status.h"

#define POLL_SECONDS 0.05

// `poll` is called on the caller's thread alone, several times a second, and may take the GIL.
// A total of 0 tells nothing of progress. Any status but STATUS_OK ends the call with that status.
typedef struct {
  Status (*poll)(void *context, int64_t done, int64_t total);
  void *context;
} Monitor;

INLINE Status monitor_poll(const Monitor *monitor, int64_t done, int64_t total) {
  return monitor ? monitor->poll(monitor->context, done, total) : STATUS_OK;
}
