// The epilogue's part of a step: its macros, its parameters and its cost.
#pragma once
#include "cuda/plan/plan.h"

// `in_pairs` tells that each thread's results are pairs of neighbours, from even columns.
void epilogue_attach(Step *step, EpilogueParameters *parameters, const Problem *problem, bool in_pairs);

// The same for the general finish kernel, which has macros only for the program.
void epilogue_attach_general(Step *step, EpilogueParameters *parameters, const Problem *problem);

// Whether alpha is applied.
bool epilogue_is_scaled(const Problem *problem);

// About how many instructions it spends on one result, beyond rounding and storing it.
double epilogue_instructions(const Problem *problem);

// The bytes that it reads and writes.
double epilogue_bytes(const Problem *problem);
