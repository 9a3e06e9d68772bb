// Between quantised arrays and plain ones.
#pragma once
#include "core/coding.h"
#include "core/status.h"

// cpu_copy_matrix, from a view of a quantised array.
void cpu_expand_matrix(const MatrixView *to, const MatrixView *from, const Coding *coding);

// Fills the coding's values and scales from `x`, which has its batch.
Status cpu_quantize(const Coding *coding, const MatrixView *x);
