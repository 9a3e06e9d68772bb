// Copies between TensorViews of one shape, converting and applying flags.
#pragma once
#include "core/monitor.h"
#include "core/tensor_view.h"
#include "run/queue.h"

typedef enum { COPY_ON_HOST, COPY_UPLOAD, COPY_DOWNLOAD, COPY_ON_GPU } CopyKind;

// All but the last kind are complete on return, and ask the monitor only whether to go on. The first needs no
// queue.
Status run_copy(const TensorView *to, const TensorView *from, CopyKind kind, const Queue *queue,
                const Monitor *monitor);
