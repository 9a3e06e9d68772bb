// Whether elements of TensorViews share bytes. Exact, but for strides so tangled that the search gives up
// and says that they do.
#pragma once
#include "core/tensor_view.h"

// Two blocks of one matrix do not, although each lies within the other's span.
bool tensors_overlap(const TensorView *x, const TensorView *y);

bool tensor_overlaps_itself(const TensorView *view);
