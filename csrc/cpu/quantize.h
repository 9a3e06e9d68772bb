// From plain arrays to quantised ones.
#pragma once
#include "core/coding.h"
#include "core/status.h"

// Fills the coding's values and scales, which are compact, from `x`, which has its batch.
Status cpu_quantize(const Coding *coding, const MatrixView *x);
