// float32 and complex64 on the float16 tensor cores: split, multiply under the guard, and make natively
// whatever the guard gave up.
#pragma once
#include "cuda/plan/method.h"

bool add_split_multiply(Plan *plan, const Method *method, const Multiply *multiply);
