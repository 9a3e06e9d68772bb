// GPU memory of cgemm's own, as a Python object that frees it.
//
// It is allocated and freed in the order of the default stream, which outlives every other. A call that uses
// it on another stream makes the default one follow.
#include "python/allocation.h"

#include "cuda/held_memory.h"
#include "cuda/memory.h"

static const char CAPSULE_NAME[] = "cgemm.gpu_memory";

typedef struct {
  Device *device;
  char *address;
  int64_t bytes;
  Users users;
} GpuMemory;

static void destroy(PyObject *capsule) {
  GpuMemory *memory = PyCapsule_GetPointer(capsule, CAPSULE_NAME);
  PyThreadState *thread = PyEval_SaveThread();
  held_memory_drop(memory->device, memory->address, memory->bytes, memory->users);
  PyEval_RestoreThread(thread);
  free(memory);
}

Status gpu_memory_allocate(Operand *operand, int64_t bytes, bool capturing) {
  Device *device = NULL;
  TRY(device_open(&device, operand->device));
  GpuMemory *memory = malloc(sizeof *memory);
  if (!memory) return fail(STATUS_MEMORY_ERROR, "the host is out of memory");
  *memory = (GpuMemory){
      .device = device, .bytes = bytes, .users = capturing ? USED_BY_A_GRAPH : USED_ON_DEFAULT_STREAM};
  operand->memory = PyCapsule_New(memory, CAPSULE_NAME, destroy);
  if (!operand->memory) {
    free(memory);
    return STATUS_RAISED;
  }
  TRY(WITHOUT_GIL(memory_allocate_held(&memory->address, device, bytes, capturing)));
  operand->view.data = memory->address;
  operand->stream = CU_STREAM_LEGACY;
  return STATUS_OK;
}

void gpu_memory_mark_shared(PyObject *memory) {
  if (!PyCapsule_IsValid(memory, CAPSULE_NAME)) return;
  GpuMemory *own = PyCapsule_GetPointer(memory, CAPSULE_NAME);
  if (own->users == USED_ON_DEFAULT_STREAM) own->users = USED_ON_ANY_STREAM;
}
