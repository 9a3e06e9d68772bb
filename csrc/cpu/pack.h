// The tile iterators: each hands one block of an operand to the microkernel, in place or packed and
// converted.
#pragma once
#include "cpu/plan.h"

// Copies `from` to contiguous rows of `type`, and pads each with zeros to a whole group.
MatrixView pack_rows(char *to, const MatrixView *from, ElementType type, int group);

// Both fill in their operand's part of `strip`. `a_type` is that of the problem's a.
void fetch_a(Strip *strip, const CpuPlan *plan, const MatrixView *band, char *scratch);
void fetch_b(Strip *strip, const CpuPlan *plan, const MatrixView *block, ElementType a_type, char *scratch);
