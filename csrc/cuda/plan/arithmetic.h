// Which multiply-adds may serve a problem on a GPU, and in which types.
#pragma once
#include "cuda/plan/multiply.h"

bool arithmetic_serves(int arithmetic, const Hardware *hardware, const Problem *problem);

// Sets the multiply's arithmetic, its operands and their types, and the type of its sums.
void arithmetic_choose(Multiply *multiply, int arithmetic, const Problem *problem);

// The most depth that its sums can take in one part.
int64_t arithmetic_deepest_part(int arithmetic, const Problem *problem);

const char *arithmetic_name(int arithmetic);
