// A few rows by quantised weights, which are read once and decoded in registers.
#pragma once
#include "core/monitor.h"
#include "core/problem.h"

bool decode_suits(const Problem *problem);

// For one core, and besides the result.
double decode_cycles(const Problem *problem);
int64_t decode_bytes(const Problem *problem);

// Replaces the factors by their sums, which are in `memory` of decode_bytes.
Status decode_multiply(Problem *problem, char *memory, const Monitor *monitor);
