// GPU and pinned memory. Each allocation is the C library's, of its exact size, so ASan guards its ends.
#include <stdlib.h>

#include "driver/driver.h"
#include "gpu/threads.h"

typedef struct Allocation {
  struct Allocation *next;
  char *start;
  size_t bytes;
  CUcontext owner;  // NULL for pinned memory.
  bool is_pooled, is_in_use;
} Allocation;

static Allocation *allocations;

int64_t memory_capacity(void) {
  return setting("EMULATOR_MEMORY_BYTES", 4LL << 30);
}

// What is found moves to the front, since a kernel asks about the same few again and again.
static Allocation *find(const void *address) {
  for (Allocation **link = &allocations; *link; link = &(*link)->next) {
    Allocation *found = *link;
    if ((uintptr_t)address - (uintptr_t)found->start >= found->bytes) continue;
    *link = found->next, found->next = allocations, allocations = found;
    return found;
  }
  return NULL;
}

bool memory_holds(const void *address, size_t bytes) {
  const Allocation *found = find(address);
  return found && bytes <= found->bytes - ((const char *)address - found->start);
}

// Stands for work on a stream that cgemm knows nothing of.
CUresult emulator_use(const void *address) {
  CALL(NEEDS_DRIVER);
  Allocation *found = find(address);
  REQUIRE(found);
  found->is_in_use = true;
  return CUDA_SUCCESS;
}

// A pool only counts what it would keep, and that never makes the GPU full.
static void resize_pool(CUcontext pool, int64_t used_change, int64_t most_bytes) {
  usage.unused_pool_bytes -= pool->pool_bytes - pool->pool_used_bytes;
  pool->pool_used_bytes += used_change;
  pool->pool_bytes = MAXIMUM(pool->pool_used_bytes, MINIMUM(pool->pool_bytes, most_bytes));
  usage.unused_pool_bytes += pool->pool_bytes - pool->pool_used_bytes;
}

void memory_after_wait(bool for_device) {
  if (!current) return;
  resize_pool(current, 0, current->pool_threshold);
  for (Allocation *each = allocations; each && for_device; each = each->next)
    if (each->owner == current) each->is_in_use = false;
}

static void count(const Allocation *allocation, int64_t bytes) {
  if (allocation->is_pooled) resize_pool(allocation->owner, bytes, INT64_MAX);
  if (allocation->owner) allocation->owner->allocated_bytes += bytes;
  *(allocation->owner ? &usage.device_bytes : &usage.pinned_bytes) += bytes;
}

static CUresult allocate(void *result, size_t bytes, CUcontext owner, bool is_pooled) {
  REQUIRE(bytes > 0);
  void *start = NULL;
  Allocation *allocation = malloc(sizeof *allocation);
  if (!allocation || (owner && bytes > (size_t)(memory_capacity() - owner->allocated_bytes)) ||
      posix_memalign(&start, 256, bytes)) {
    free(allocation);
    return refuse(CUDA_ERROR_OUT_OF_MEMORY, "out of memory");
  }
  *allocation = (Allocation){allocations, memset(start, POISON, bytes), bytes, owner, is_pooled, false};
  allocations = allocation;
  count(allocation, (int64_t)bytes);
  memcpy(result, (const void *)&start, sizeof start);
  return CUDA_SUCCESS;
}

static CUresult release(void *address, bool is_pinned) {
  Allocation *found = find(address);
  if (!found || found->start != address || is_pinned != !found->owner) abort();  // Callers cannot report it.
  if (!found->is_pooled) memory_after_wait(true);
  usage.early_frees += found->is_in_use;
  allocations = found->next;
  count(found, -(int64_t)found->bytes);
  free(found->start);
  free(found);
  return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes) {
  CALL(NEEDS_CONTEXT);
  return allocate(address, bytes, current, false);
}

CUresult cuMemFree(CUdeviceptr address) {
  CALL(NEEDS_CONTEXT);
  return release((void *)address, false);
}

CUresult cuMemHostAlloc(void **address, size_t bytes, unsigned flags) {
  CALL(NEEDS_CONTEXT);
  return allocate((void *)address, bytes, NULL, false);
}

CUresult cuMemFreeHost(void *address) {
  CALL(NEEDS_DRIVER);
  return release(address, true);
}

CUresult cuMemGetInfo(size_t *available, size_t *total) {
  CALL(NEEDS_CONTEXT);
  *total = memory_capacity(), *available = *total - current->allocated_bytes;
  return CUDA_SUCCESS;
}

// A pool is no more than its context.
CUresult cuMemPoolCreate(CUmemoryPool *pool, const CUmemPoolProps *properties) {
  CALL(NEEDS_CONTEXT);
  *pool = (CUmemoryPool)current;
  return CUDA_SUCCESS;
}

CUresult cuMemPoolGetAttribute(CUmemoryPool pool, CUmemPool_attribute attribute, void *value) {
  CALL(NEEDS_DRIVER);
  *(cuuint64_t *)value = ((CUcontext)pool)->allocated_bytes;
  return CUDA_SUCCESS;
}

CUresult cuMemPoolSetAttribute(CUmemoryPool pool, CUmemPool_attribute attribute, void *value) {
  CALL(NEEDS_DRIVER);
  REQUIRE(attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD);
  ((CUcontext)pool)->pool_threshold = *(const int64_t *)value;
  return CUDA_SUCCESS;
}

CUresult cuMemPoolTrimTo(CUmemoryPool pool, size_t kept_bytes) {
  CALL(NEEDS_DRIVER);
  resize_pool((CUcontext)pool, 0, (int64_t)kept_bytes);
  return CUDA_SUCCESS;
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr *address, size_t bytes, CUmemoryPool pool, CUstream stream) {
  CALL(NEEDS_CONTEXT);
  REQUIRE_STREAM(stream);
  return allocate(address, bytes, (CUcontext)pool, true);
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) {
  CALL(NEEDS_CONTEXT);
  REQUIRE_STREAM(stream);
  return release((void *)address, false);
}

CUresult cuMemsetD32Async(CUdeviceptr address, unsigned word, size_t words, CUstream stream) {
  CALL(NEEDS_CONTEXT);
  REQUIRE_STREAM(stream);
  REQUIRE(address % 4 == 0 && memory_holds((void *)address, 4 * words));
  for (size_t i = 0; i < words; i++) ((unsigned *)address)[i] = word;
  return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t bytes, CUstream stream) {
  CALL(NEEDS_CONTEXT);
  REQUIRE_STREAM(stream);
  REQUIRE(!bytes || memory_holds((void *)to, bytes));
  usage.uploaded_bytes += (int64_t)bytes;
  memcpy((void *)to, from, bytes);
  return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t bytes, CUstream stream) {
  CALL(NEEDS_CONTEXT);
  REQUIRE_STREAM(stream);
  REQUIRE(!bytes || memory_holds((void *)from, bytes));
  memcpy(to, (void *)from, bytes);
  return CUDA_SUCCESS;
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *attributes, void **values,
                                CUdeviceptr address) {
  CALL(NEEDS_DRIVER);
  const Allocation *found = find((void *)address);
  for (unsigned i = 0; i < count; i++) switch (attributes[i]) {
      case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        *(unsigned *)values[i] = !found ? 0 : found->owner ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST;
        break;
      case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE:
        *(bool *)values[i] = found && found->owner && !found->is_pooled;
        break;
      case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
        *(int *)values[i] = !found ? CU_DEVICE_INVALID : found->owner ? found->owner->ordinal : 0;
        break;
      case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR: *(char **)values[i] = found ? found->start : NULL; break;
      case CU_POINTER_ATTRIBUTE_RANGE_SIZE: *(size_t *)values[i] = found ? found->bytes : 0; break;
      default: return refuse(CUDA_ERROR_INVALID_VALUE, "the attribute %d is not emulated", attributes[i]);
    }
  return CUDA_SUCCESS;
}
