// Quantised arrays on a GPU. Work is queued on `stream`, without waiting, and the device's context must be
// current.
#pragma once
#include "cuda/gpu.h"

// gpu_multiply for any factors. Quantised ones go to the planner where a source reads them. Else a few rows
// meet them in the decode kernel, or they are expanded a panel at a time, for any method to multiply. Unless
// it `is_first`, a kernel that does not suit is left out, as for gpu_multiply_panel.
Status gpu_multiply_any(const Device *device, CUstream stream, const Problem *problem,
                        const PlanOptions *options, const Allocator *allocator, bool is_first);

// Of the first panel, with the steps and the memory that expand it.
Status gpu_explain_any(Explanation *explanation, const Hardware *hardware, const Problem *problem,
                       const PlanOptions *options);

Status gpu_expand(const Device *device, CUstream stream, const MatrixView *to, const MatrixView *from,
                  const Batch *batch, const Coding *coding);

// Fills the coding's values and scales from `x`, which has its batch.
Status gpu_quantize(const Device *device, CUstream stream, const Coding *coding, const MatrixView *x);
