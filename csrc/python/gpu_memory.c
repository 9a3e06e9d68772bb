#include "python/gpu_memory.h"

#include "cuda/memory.h"
#include "cuda/stream.h"

static const char CAPSULE_NAME[] = "cgemm.gpu_memory";

typedef struct {
  Device *device;
  char *address;
  int64_t bytes;
  bool shared;
} GpuMemory;

static void destroy(PyObject *capsule) {
  GpuMemory *memory = PyCapsule_GetPointer(capsule, CAPSULE_NAME);
  PyThreadState *thread = PyEval_SaveThread();
  memory_drop(memory->device, memory->address, memory->bytes, memory->shared);
  PyEval_RestoreThread(thread);
  free(memory);
}

// The default stream cannot be used during a capture, and what the captured one allocates would exist only
// while the graph runs. So this takes a stream of its own.
static Status allocate_beside_capture(GpuMemory *memory) {
  const char *const doing = "allocating a result during capture";
  CUstream stream = NULL;
  const CUstreamCaptureMode mode = driver_relax_capture();
  Status status = driver_check(driver.create_stream(&stream, CU_STREAM_NON_BLOCKING), doing);
  if (status == STATUS_OK)
    status = memory_allocate_beside_capture(&memory->address, memory->device, stream, memory->bytes);
  if (status == STATUS_OK) status = stream_finish(stream);
  const CUresult destroyed = stream ? driver.destroy_stream(stream) : CUDA_SUCCESS;
  driver_restore_capture(mode);
  return status == STATUS_OK ? driver_check(destroyed, doing) : status;
}

static Status allocate(GpuMemory *memory) {
  memory_collect(memory->device);
  return memory_allocate(&memory->address, memory->device, CU_STREAM_LEGACY, memory->bytes);
}

Status gpu_memory_allocate(Operand *operand, int64_t bytes, bool capturing) {
  Device *device = NULL;
  TRY(device_open(&device, operand->device));
  GpuMemory *memory = malloc(sizeof *memory);
  if (!memory) return fail(STATUS_MEMORY_ERROR, "the host is out of memory");
  *memory = (GpuMemory){.device = device, .bytes = bytes, .shared = capturing};
  operand->memory = PyCapsule_New(memory, CAPSULE_NAME, destroy);
  if (!operand->memory) {
    free(memory);
    return STATUS_RAISED;
  }
  TRY(WITHOUT_GIL(capturing ? allocate_beside_capture(memory) : allocate(memory)));
  operand->view.data = memory->address;
  operand->stream = CU_STREAM_LEGACY;
  return STATUS_OK;
}

void gpu_memory_mark_shared(PyObject *memory) {
  if (PyCapsule_IsValid(memory, CAPSULE_NAME))
    ((GpuMemory *)PyCapsule_GetPointer(memory, CAPSULE_NAME))->shared = true;
}
