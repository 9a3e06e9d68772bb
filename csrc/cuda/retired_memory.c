#include "cuda/retired_memory.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

enum {
  LEAST_COUNTED_BYTES = 1 << 16,  // Of a retired block, which bounds their number.
  MOST_RETIRED_BYTES = 64 << 20,
  THRESHOLD_STEP_BYTES = 32 << 20,
};

typedef struct {
  Block *_Atomic retired;
  _Atomic int64_t retired_bytes;
  atomic_bool has_collector;
  int64_t held_bytes, allowed_bytes;  // Under `counting`.
} Account;

static Account accounts[MOST_DEVICES];
static pthread_mutex_t counting = PTHREAD_MUTEX_INITIALIZER, collecting = PTHREAD_MUTEX_INITIALIZER;

cuuint64_t retired_memory_count_held(const Device *device, int64_t change) {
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
CUresult retired_memory_await_users(void) {
  enum { PAGE_BYTES = 2 << 20 };  // A smaller block would share its mapping.
  CUdeviceptr block;
  if (driver.allocate(&block, PAGE_BYTES) == CUDA_SUCCESS) return driver.deallocate(block);
  void *pinned;  // A full GPU can still map the host's memory.
  const CUresult result = driver.allocate_pinned(&pinned, PAGE_BYTES, CU_MEMHOSTALLOC_DEVICEMAP);
  return result == CUDA_SUCCESS ? driver.free_pinned(pinned) : result;
}

static void add_retired(Account *account, Block *first) {
  Block *last = first;
  while (last->next) last = last->next;
  while (!atomic_compare_exchange_weak(&account->retired, &last->next, first)) continue;
}

// What is retired during the wait stays for the next one.
static bool free_retired(const Device *device) {
  Account *account = &accounts[device->ordinal];
  Block *block = atomic_exchange(&account->retired, NULL);
  if (!block) return true;
  // A pool counts what cuMemFree gives it as still in use, and the default stream could spoil a capture.
  CUstream stream = NULL;
  if (retired_memory_await_users() != CUDA_SUCCESS ||
      (device->pool && driver.create_stream(&stream, CU_STREAM_NON_BLOCKING) != CUDA_SUCCESS)) {
    add_retired(account, block);
    return false;
  }
  int64_t bytes = 0;
  for (Block *next; block; block = next) {
    next = block->next;
    const CUdeviceptr address = (CUdeviceptr)block->address;
    (void)(stream ? driver.free_to_pool(address, stream) : driver.deallocate(address));
    bytes += block->bytes;
    account->retired_bytes -= MAXIMUM(block->bytes, LEAST_COUNTED_BYTES);
    free(block);
  }
  if (stream) (void)driver.finish_stream(stream), (void)driver.destroy_stream(stream);
  const cuuint64_t threshold = retired_memory_count_held(device, -bytes);
  if (threshold) (void)driver.trim_pool(device->pool, threshold);
  return true;
}

int64_t retired_memory_bytes(const Device *device) {
  return accounts[device->ordinal].retired_bytes;
}

bool retired_memory_collect(const Device *device) {
  pthread_mutex_lock(&collecting);
  const CUstreamCaptureMode mode = driver_relax_capture();
  const bool freed = free_retired(device);
  driver_restore_capture(mode);
  pthread_mutex_unlock(&collecting);
  return freed;
}

static bool needs_collector(const Device *device) {
  Account *account = &accounts[device->ordinal];
  const int64_t most = MINIMUM(MOST_RETIRED_BYTES, device->hardware.memory_bytes / SHARE_WORTH_A_WAIT);
  return account->retired_bytes > most && !atomic_exchange(&account->has_collector, true);
}

static void *collect_in_background(void *context) {
  const Device *device = context;
  bool freed;
  do {
    CUcontext previous;
    freed = device_enter_silently(device, &previous) && retired_memory_collect(device);
    accounts[device->ordinal].has_collector = false;
  } while (freed && needs_collector(device));
  return NULL;
}

// No collection may be under way, or begin, once the driver's own handler has run.
static void stop_collecting(void) {
  if (driver_is_open()) pthread_mutex_lock(&collecting);
}

static void register_for_exit(void) {
  (void)atexit(stop_collecting);
}

void retired_memory_watch_for_exit(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, register_for_exit);
}

// Without a thread, the memory waits for an allocation to collect it.
void retired_memory_add(Block *memory) {
  const Device *device = memory->device;
  Account *account = &accounts[device->ordinal];
  account->retired_bytes += MAXIMUM(memory->bytes, LEAST_COUNTED_BYTES);
  add_retired(account, memory);
  if (!needs_collector(device)) return;
  retired_memory_watch_for_exit();
  pthread_t thread;
  if (pthread_create(&thread, NULL, collect_in_background, (void *)device) == 0)
    pthread_detach(thread);
  else
    account->has_collector = false;
}
