#include "run/transfer/lane.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

enum { LANE_BYTES = LANE_DEPTH * LANE_BUFFER_BYTES, MOST_PINNED_LANES = MOST_PINNED_BYTES / LANE_BYTES };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Lane *idle_lanes[2];  // By purpose.
static atomic_int pinned_lanes;

// Takes an idle lane of that device, or of any for NULL.
static Lane *pop_idle(const Device *device, LanePurpose purpose) {
  pthread_mutex_lock(&lock);
  Lane **link = &idle_lanes[purpose];
  while (*link && device && (*link)->device != device) link = &(*link)->next;
  Lane *lane = *link;
  if (lane) *link = lane->next;
  pthread_mutex_unlock(&lock);
  return lane;
}

void lane_return(Lane *lane) {
  pthread_mutex_lock(&lock);
  lane->next = idle_lanes[lane->purpose];
  idle_lanes[lane->purpose] = lane;
  pthread_mutex_unlock(&lock);
}

// In its own context. These calls fail only when that context is lost, and all that it held with it.
static void discard(Lane *lane) {
  if (lane->pinned) (void)driver.free_pinned(lane->pinned);
  for (int i = 0; i < LANE_DEPTH; i++)
    if (lane->events[i]) (void)driver.destroy_event(lane->events[i]);
  if (lane->stream) (void)driver.destroy_stream(lane->stream);
  if (lane->purpose == LANE_FOR_COPIES) pinned_lanes--;
  free(lane);
}

static Status release(Lane *lane) {
  const Device *device = lane->device;
  CUcontext previous;
  const Status entered = device_enter(device, &previous);
  discard(lane);
  return entered == STATUS_OK ? device_leave(STATUS_OK, device, previous) : entered;
}

static Status equip(Lane *lane) {
  const char *const doing = "preparing a stream";
  TRY(driver_check(driver.create_stream(&lane->stream, CU_STREAM_NON_BLOCKING), doing));
  for (int i = 0; i < LANE_DEPTH; i++)
    TRY(driver_check(driver.create_event(&lane->events[i], CU_EVENT_DISABLE_TIMING), doing));
  if (lane->purpose == LANE_FOR_KERNELS) return STATUS_OK;
  void *pinned = NULL;
  const CUresult result = driver.allocate_pinned(&pinned, LANE_BYTES, 0);
  if (result == CUDA_ERROR_OUT_OF_MEMORY)
    return fail(STATUS_MEMORY_ERROR, "no host memory could be pinned for copies to and from the GPU");
  if (result == CUDA_SUCCESS) lane->pinned = pinned;
  return driver_check(result, doing);
}

static bool make_room(void) {
  for (int count = pinned_lanes; count < MOST_PINNED_LANES;)
    if (atomic_compare_exchange_weak(&pinned_lanes, &count, count + 1)) return true;
  return false;
}

Status lane_take(Lane **lane, const Device *device, LanePurpose purpose) {
  *lane = pop_idle(device, purpose);
  if (*lane) return STATUS_OK;
  while (purpose == LANE_FOR_COPIES && !make_room()) {
    Lane *foreign = pop_idle(NULL, purpose);
    if (!foreign) return STATUS_OK;
    TRY(release(foreign));
  }
  Lane *fresh = calloc(1, sizeof *fresh);
  if (!fresh) {
    if (purpose == LANE_FOR_COPIES) pinned_lanes--;
    return fail(STATUS_MEMORY_ERROR, "out of memory while preparing a stream");
  }
  fresh->device = device, fresh->purpose = purpose;
  const Status status = equip(fresh);
  if (status == STATUS_OK)
    *lane = fresh;
  else
    discard(fresh);
  return status;
}

Status lanes_release(void) {
  for (LanePurpose purpose = LANE_FOR_KERNELS; purpose <= LANE_FOR_COPIES; purpose++)
    for (Lane *lane = pop_idle(NULL, purpose); lane; lane = pop_idle(NULL, purpose)) TRY(release(lane));
  return STATUS_OK;
}
