// The planner's side of the coded source's decoder: which weights it reads, how, and at what cost. Weights
// are lines by depth, and a Multiply has them as its a.
#pragma once
#include "cuda/plan/multiply.h"

// The bytes that hold the weights. `coding` is NULL for plain ones.
MatrixView decoding_codes(const MatrixView *weights, const Coding *coding);

bool decoding_suits(const MatrixView *weights, const Coding *coding);

// Whether such quantised weights, over this depth, may also have their sums scaled in their place.
bool decoding_has_levels(const Coding *coding, int64_t depth);

// That a multiprocessor spends on each weight.
double decoding_cycles(const Multiply *multiply);

// Sets the macros of kernels/source/coded.h, and its parameters.
void decoding_attach(Step *step, void *parameters, const Hardware *hardware, const Multiply *multiply);
