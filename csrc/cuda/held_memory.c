#include "cuda/held_memory.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "cuda/stream.h"

enum {
  LEAST_COUNTED_BYTES = 1 << 16,  // Of a retired block, which bounds their number.
  MOST_RETIRED_BYTES = 64 << 20,
  THRESHOLD_STEP_BYTES = 32 << 20,
};

// Memory that its owner has dropped, and that cannot be freed until the whole device has been waited for.
typedef struct Retired {
  char *address;
  int64_t bytes;
  struct Retired *next;
} Retired;

typedef struct {
  Retired *_Atomic first;
  _Atomic int64_t bytes;
} Pile;

typedef struct {
  Pile retired, of_graphs;
  atomic_bool has_collector;
  int64_t held_bytes, allowed_bytes;  // Under `counting`.
} Account;

static Account accounts[MOST_DEVICES];
static pthread_mutex_t counting = PTHREAD_MUTEX_INITIALIZER, collecting = PTHREAD_MUTEX_INITIALIZER;

// A pool's threshold covers the memory in use too, so it follows what is held. Gives the new one, or 0.
cuuint64_t held_memory_count(const Device *device, int64_t change) {
  Account *account = &accounts[device->ordinal];
  cuuint64_t threshold = 0;
  pthread_mutex_lock(&counting);
  account->held_bytes += change;
  if (device->pool && llabs(account->held_bytes - account->allowed_bytes) >= THRESHOLD_STEP_BYTES) {
    account->allowed_bytes = account->held_bytes;
    threshold = (cuuint64_t)(account->held_bytes + hardware_kept_bytes(&device->hardware));
    const CUstreamCaptureMode mode = driver_relax_capture();
    // This fails only with the context, which its next use reports.
    (void)driver.set_pool_attribute(device->pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &threshold);
    driver_restore_capture(mode);
  }
  pthread_mutex_unlock(&counting);
  return threshold;
}

// The driver cannot tell which kernels use a block, so it waits for all before it frees one that is not a
// pool's. That wait, unlike cuCtxSynchronize, passes over streams that are being captured.
CUresult held_memory_await_users(void) {
  enum { PAGE_BYTES = 2 << 20 };  // A smaller block would share its mapping.
  CUdeviceptr block;
  if (driver.allocate(&block, PAGE_BYTES) == CUDA_SUCCESS) return driver.deallocate(block);
  void *pinned;  // A full GPU can still map the host's memory.
  const CUresult result = driver.allocate_pinned(&pinned, PAGE_BYTES, CU_MEMHOSTALLOC_DEVICEMAP);
  return result == CUDA_SUCCESS ? driver.free_pinned(pinned) : result;
}

static void add_retired(Pile *pile, Retired *first) {
  Retired *last = first;
  while (last->next) last = last->next;
  while (!atomic_compare_exchange_weak(&pile->first, &last->next, first)) continue;
}

// What is retired during the wait stays for the next one.
static bool free_retired(const Device *device, Pile *pile) {
  Retired *block = atomic_exchange(&pile->first, NULL);
  if (!block) return true;
  if (held_memory_await_users() != CUDA_SUCCESS) {
    add_retired(pile, block);
    return false;
  }
  int64_t bytes = 0;
  for (Retired *next; block; block = next) {
    next = block->next;
    (void)driver.deallocate((CUdeviceptr)block->address);
    bytes += block->bytes;
    pile->bytes -= MAXIMUM(block->bytes, LEAST_COUNTED_BYTES);
    free(block);
  }
  const cuuint64_t threshold = held_memory_count(device, -bytes);
  if (threshold) (void)driver.trim_pool(device->pool, threshold);
  return true;
}

int64_t held_memory_retired_bytes(const Device *device) {
  return accounts[device->ordinal].retired.bytes + accounts[device->ordinal].of_graphs.bytes;
}

bool held_memory_collect(const Device *device, bool of_graphs_too) {
  Account *account = &accounts[device->ordinal];
  pthread_mutex_lock(&collecting);
  const CUstreamCaptureMode mode = driver_relax_capture();
  const bool freed = free_retired(device, &account->retired) &&
                     (!of_graphs_too || free_retired(device, &account->of_graphs));
  driver_restore_capture(mode);
  pthread_mutex_unlock(&collecting);
  return freed;
}

static bool needs_collector(const Device *device) {
  Account *account = &accounts[device->ordinal];
  const int64_t most = MINIMUM(MOST_RETIRED_BYTES, device->hardware.memory_bytes / SHARE_WORTH_A_WAIT);
  return account->retired.bytes > most && !atomic_exchange(&account->has_collector, true);
}

static void *collect_in_background(void *context) {
  const Device *device = context;
  bool freed;
  do {
    CUcontext previous;
    freed = device_enter_silently(device, &previous) && held_memory_collect(device, false);
    accounts[device->ordinal].has_collector = false;
  } while (freed && needs_collector(device));
  return NULL;
}

// No collection may be under way, or begin, once the driver's own handler has run.
static void stop_collecting(void) {
  if (driver_is_open()) pthread_mutex_lock(&collecting);
}

static void watch_for_exit(void) {
  (void)atexit(stop_collecting);
}

// Without room even for the note, the memory is lost: that is better than freeing it under a kernel. Without
// a thread, it waits for an allocation to collect it.
static void retire(const Device *device, char *address, int64_t bytes, Users users) {
  Account *account = &accounts[device->ordinal];
  Pile *pile = users == USED_BY_A_GRAPH ? &account->of_graphs : &account->retired;
  Retired *block = malloc(sizeof *block);
  if (!block) return;
  *block = (Retired){address, bytes, NULL};
  pile->bytes += MAXIMUM(bytes, LEAST_COUNTED_BYTES);
  add_retired(pile, block);
  if (!needs_collector(device)) return;
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, watch_for_exit);
  pthread_t thread;
  if (pthread_create(&thread, NULL, collect_in_background, (void *)device) == 0)
    pthread_detach(thread);
  else
    account->has_collector = false;
}

// A pool shrinks only at a wait. If the stream is busy, that is left to whoever waits for its work.
static void give_back(const Device *device, char *address, int64_t bytes) {
  const CUstreamCaptureMode mode = driver_relax_capture();
  const bool shrinks =
      held_memory_count(device, -bytes) && driver.query_stream(CU_STREAM_LEGACY) == CUDA_SUCCESS;
  (void)driver.free_to_pool((CUdeviceptr)address, CU_STREAM_LEGACY);
  if (shrinks) (void)driver.finish_stream(CU_STREAM_LEGACY);
  driver_restore_capture(mode);
}

void held_memory_drop(const Device *device, char *address, int64_t bytes, Users users) {
  CUcontext previous;
  if (!address || !device_enter_silently(device, &previous)) return;
  if (users == USED_ON_DEFAULT_STREAM && device->pool && stream_is_outside_capture(CU_STREAM_LEGACY))
    give_back(device, address, bytes);
  else
    retire(device, address, bytes, users);
  device_leave_silently(device, previous);
}
