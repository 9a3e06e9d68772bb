// Split-K, around any source, schedule and sink: each part of the depth stores its plain sums in the
// workspace, and a finish step adds them, in order, and runs the epilogue.
#pragma once
#include "cuda/plan/multiply.h"

bool partial_add_steps(Plan *plan, const Multiply *multiply, const Method *method, const Method *fallback);
