// DLPack: the layout of its version 1 structures, and capsules of them in both directions.
#pragma once
#include "python/operand.h"

enum { DLPACK_CPU = 1, DLPACK_CUDA = 2, DLPACK_PINNED = 3, DLPACK_MANAGED = 13 };

typedef struct {
  void *data;
  int32_t device_type, device_id, rank;
  uint8_t code, bits;
  uint16_t lanes;
  int64_t *sizes, *strides;  // Strides are elements; NULL means C order.
  uint64_t byte_offset;
} DlpackTensor;

// The table behind __dlpack_c_exchange_api__. Its functions return 0, or set an exception.
typedef struct {
  uint32_t major, minor;
  const void *older_table, *allocate, *export_owned, *import_owned;
  int (*borrow)(void *object, DlpackTensor *tensor);
  int (*current_stream)(int32_t device_type, int32_t device_id, void **stream);
} DlpackExchange;

// Sets the operand's device from __dlpack_device__, if it has that.
Status dlpack_find_device(bool *found, Operand *operand);

// Calls __dlpack__, handing a GPU array over to `stream`.
Status dlpack_read(Operand *operand, CUstream stream);

// Sets the operand's view and device.
Status dlpack_describe(Operand *operand, const DlpackTensor *tensor);

// Why a capsule cannot share this memory, or NULL if it can.
const char *dlpack_obstacle(const Operand *operand, bool versioned);

// A capsule that keeps the operand's object alive.
PyObject *dlpack_write(const Operand *operand, bool versioned, bool copied);
