// GPU memory of cgemm's own, as a Python object that frees it.
//
// It is allocated and freed in the order of the default stream, which outlives every other. A call that uses
// it on another stream makes the default one follow.
#include "python/allocation.h"

#include "cuda/held_memory.h"

static const char CAPSULE_NAME[] = "cgemm.gpu_memory";

static void drop(HeldMemory *memory) {
  PyThreadState *thread = PyEval_SaveThread();
  held_memory_drop(memory);
  PyEval_RestoreThread(thread);
}

static void destroy(PyObject *capsule) {
  drop(PyCapsule_GetPointer(capsule, CAPSULE_NAME));
}

Status gpu_memory_allocate(Operand *operand, int64_t bytes, CUgraph graph) {
  Device *device = NULL;
  TRY(device_open(&device, operand->device));
  HeldMemory *memory = NULL;
  TRY(WITHOUT_GIL(held_memory_allocate(&memory, device, bytes, graph)));
  operand->memory = PyCapsule_New(memory, CAPSULE_NAME, destroy);
  if (!operand->memory) {
    drop(memory);
    return STATUS_RAISED;
  }
  operand->view.data = memory->block.address;
  operand->stream = CU_STREAM_LEGACY;
  return STATUS_OK;
}

void gpu_memory_mark_shared(PyObject *memory) {
  if (!PyCapsule_IsValid(memory, CAPSULE_NAME)) return;
  HeldMemory *own = PyCapsule_GetPointer(memory, CAPSULE_NAME);
  own->is_shared = true;
}
