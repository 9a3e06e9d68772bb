#include "cuda/held_memory.h"

#include <stdlib.h>

#include "cuda/memory.h"
#include "cuda/stream.h"

// A pool shrinks only at a wait. If the stream is busy, that is left to whoever waits for its work.
static void give_back(const Device *device, char *address, int64_t bytes) {
  const CUstreamCaptureMode mode = driver_relax_capture();
  const bool shrinks =
      retired_memory_count_held(device, -bytes) && driver.query_stream(CU_STREAM_LEGACY) == CUDA_SUCCESS;
  (void)driver.free_to_pool((CUdeviceptr)address, CU_STREAM_LEGACY);
  if (shrinks) (void)driver.finish_stream(CU_STREAM_LEGACY);
  driver_restore_capture(mode);
}

void held_memory_drop(HeldMemory *memory) {
  if (--memory->owners > 0) return;
  const Device *device = memory->block.device;
  CUcontext previous;
  if (!memory->block.address || !device_enter_silently(device, &previous)) {
    free(memory);
    return;
  }
  if (!memory->is_shared && device->pool && stream_is_outside_capture(CU_STREAM_LEGACY)) {
    give_back(device, memory->block.address, memory->block.bytes);
    free(memory);
  } else {
    retired_memory_add(&memory->block);
  }
  device_leave_silently(device, previous);
}

// Runs on a thread of the driver's, which may not call CUDA.
static void drop_for_graph(void *context) {
  HeldMemory *memory = context;
  if (--memory->owners == 0) retired_memory_add(&memory->block);
}

static Status share_with_graph(HeldMemory *memory, CUgraph graph) {
  const char *const doing = "giving a result to a graph";
  retired_memory_watch_for_exit();  // The graph may end with the process.
  CUuserObject object;
  TRY(driver_check(
      driver.create_user_object(&object, memory, drop_for_graph, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC),
      doing));
  memory->is_shared = true, memory->owners++;
  const CUresult result = driver.give_to_graph(graph, object, 1, CU_GRAPH_USER_OBJECT_MOVE);
  if (result != CUDA_SUCCESS) (void)driver.release_user_object(object, 1);
  return driver_check(result, doing);
}

// The default stream cannot be used during a capture, and what the captured one allocates would exist only
// while the graph runs. So this takes a stream of its own.
static Status allocate_beside_capture(char **address, const Device *device, int64_t bytes) {
  const char *const doing = "allocating a result during capture";
  CUstream stream = NULL;
  const CUstreamCaptureMode mode = driver_relax_capture();
  Status status = driver_check(driver.create_stream(&stream, CU_STREAM_NON_BLOCKING), doing);
  if (status == STATUS_OK) status = memory_allocate(address, device, stream, bytes);
  if (status == STATUS_OK) status = stream_finish(stream);
  const CUresult destroyed = stream ? driver.destroy_stream(stream) : CUDA_SUCCESS;
  driver_restore_capture(mode);
  return status == STATUS_OK ? driver_check(destroyed, doing) : status;
}

Status held_memory_allocate(HeldMemory **memory, const Device *device, int64_t bytes, CUgraph graph) {
  if (retired_memory_bytes(device) > device->hardware.memory_bytes / SHARE_WORTH_A_WAIT)
    (void)retired_memory_collect(device);
  HeldMemory *made = malloc(sizeof *made);
  if (!made) return fail(STATUS_MEMORY_ERROR, "the host is out of memory");
  *made = (HeldMemory){.block = {.device = device, .bytes = bytes}, .owners = 1};
  char **address = &made->block.address;
  Status status = graph ? allocate_beside_capture(address, device, bytes)
                        : memory_allocate(address, device, CU_STREAM_LEGACY, bytes);
  if (*address) (void)retired_memory_count_held(device, bytes);
  if (status == STATUS_OK && *address && graph) status = share_with_graph(made, graph);
  if (status == STATUS_OK)
    *memory = made;
  else
    held_memory_drop(made);
  return status;  // NOLINT(clang-analyzer-unix.Malloc): a drop that frees nothing leaves it to the graph.
}
