// Copies between TensorViews of one shape, on either side, converting and applying flags. Ctrl-C stops
// those that the host waits for.
#pragma once
#include "python/queue.h"

#include "core/monitor.h"

Status copy_on_host(const TensorView *to, const TensorView *from);

typedef enum { COPY_UPLOAD, COPY_DOWNLOAD, COPY_ON_GPU } Direction;

// An upload or a download is complete on return.
Status copy_on_queue(const Queue *queue, Direction direction, const TensorView *to, const TensorView *from);

// A compact copy in new memory: NumPy's ON_HOST, and cgemm's own on a GPU. It ends with operand_release.
// It is made on `stream`, or for NULL on the source's.
Status copy_operand(Operand *copy, const Operand *source, int device, ElementType type, CUstream stream);
