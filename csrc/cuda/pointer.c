#include "cuda/pointer.h"

#include <inttypes.h>

#include "cuda/driver.h"

// The driver writes some flags as one byte and some as four, so all start as zero.
typedef struct {
  unsigned
      memory_type;  // 0 for memory that CUDA does not know, and for reserved addresses with none behind them.
  unsigned is_plain;  // From cuMemAlloc, and so backed from end to end.
  int ordinal;
  CUdeviceptr start;
  size_t bytes;
} Allocation;

static Status find_allocation(Allocation *allocation, const char *address) {
  *allocation = (Allocation){0};
  CUpointer_attribute attributes[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                      CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE,
                                      CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                                      CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, CU_POINTER_ATTRIBUTE_RANGE_SIZE};
  void *values[] = {&allocation->memory_type, &allocation->is_plain, &allocation->ordinal, &allocation->start,
                    &allocation->bytes};
  const CUresult result =
      driver.pointer_attributes(COUNT_OF(attributes), attributes, values, (CUdeviceptr)address);
  if (result != CUDA_ERROR_INVALID_VALUE && result != CUDA_ERROR_INVALID_CONTEXT)
    return driver_check(result, "asking about an address");
  allocation->memory_type = 0;
  return STATUS_OK;
}

Status pointer_locate(int *ordinal, const char *begin, const char *end, const char *argument) {
  TRY(driver_open());
  Allocation first, last;
  TRY(find_allocation(&first, begin));
  if (!first.memory_type)
    return fail(
        STATUS_VALUE_ERROR,
        "%s claims to be on a GPU, but its address %p is not in GPU memory: it is a host pointer, was "
        "freed, or lies outside its allocation",
        argument, (const void *)begin);
  *ordinal = MAXIMUM(first.ordinal, 0);
  // For memory that grows by mapping, such as PyTorch's expandable segments, the range is the whole
  // reservation, of which only a part may be backed.
  bool inside = (CUdeviceptr)end - first.start <= first.bytes;
  if (inside && !first.is_plain) {
    TRY(find_allocation(&last, end - 1));
    inside = last.memory_type != 0;
  }
  if (inside) return STATUS_OK;
  return fail(STATUS_VALUE_ERROR,
              "%s reaches past the end of its GPU allocation: its shape and strides span %" PRIuPTR
              " bytes from %p",
              argument, (uintptr_t)end - (uintptr_t)begin, (const void *)begin);
}
