// The epilogue's part of a step: its macros, its parameters and its cost.
#pragma once
#include "cuda/plan/plan.h"

void epilogue_attach(Step *step, EpilogueParameters *parameters, const Problem *problem, Form out_form);

// About how many instructions it spends on one result, beyond rounding and storing it.
double epilogue_instructions(const Problem *problem);

// The bytes that it reads and writes.
double epilogue_bytes(const Problem *problem);
