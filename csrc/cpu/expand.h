// From quantised arrays to plain ones.
#pragma once
#include "core/coding.h"

// cpu_copy_matrix, from a view of a quantised array.
void cpu_expand_matrix(const MatrixView *to, const MatrixView *from, const Coding *coding);

// The scales, or the stored zeros, of `count` of a row's blocks from `first`, in a working type.
void cpu_expand_factors(char *to, ElementType type, const Coding *coding, const CodedRow *row, bool of_zeros,
                        int64_t first, int64_t count);
