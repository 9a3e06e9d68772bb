// The loops of numpy.matmul: the types that BLAS lacks, and stacks of matrices too small for it.
#pragma once
#include "core/element_type.h"

// Takes the arguments of a loop of signature (m,k),(k,n)->(m,n). False leaves the product to NumPy's own.
bool matmul_offer(ElementType type, char **arrays, const intptr_t *sizes, const intptr_t *strides);
