// The tile iterators: each hands one block of an operand to the microkernel, in place or packed and
// converted.
#pragma once
#include "cpu/plan.h"

// Both fill in their operand's part of `strip`. `a_type` is that of the problem's a.
void fetch_a(Strip *strip, const CpuPlan *plan, const MatrixView *band, char *scratch);
void fetch_b(Strip *strip, const CpuPlan *plan, const MatrixView *block, ElementType a_type, char *scratch);
