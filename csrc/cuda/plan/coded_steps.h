// The steps that read and make quantised arrays.
#pragma once
#include "cuda/plan/plan.h"

// The name by which `kernel=` chooses the decode step.
#define DECODE_KERNEL "decode"

void add_expand_step(Plan *plan, const MatrixView *to, const MatrixView *from, const Batch *batch,
                     const Coding *coding);

// Reserves room for each quantised factor, expands it there, and puts that in its place.
void add_factor_expansions(Plan *plan, Problem *problem);

// Whether the decode step can make the product, and is the better way.
bool decode_step_suits(const Problem *problem);

void add_decode_step(Plan *plan, const Problem *problem);

void add_quantize_step(Plan *plan, const Coding *coding, const MatrixView *x);
