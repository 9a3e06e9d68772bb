// Small matrices, many at a time: neighbours along the first batch axis are stacked into one tall matrix,
// which is converted and finished at once. Only the microkernel sees them singly.
#pragma once
#include "cpu/plan.h"

// Sets the strides of axes of size 1, so that vectors stack too.
void stack_align(Problem *problem, const CpuPlan *plan);

// The most matrices in a stack, or 0 if this problem's cannot be stacked.
int64_t stack_limit(const Problem *problem, const CpuPlan *plan);

void stack_multiply(const Problem *problem, const CpuPlan *plan, BatchCoordinate first, int64_t count,
                    char *scratch);
