// Copies lines that the thread will not read again, from memory that is in no cache.
#pragma once
#include "core/matrix_view.h"

// As cpu_copy_matrix, which it calls unless the views have long contiguous rows of the same bits.
void bulk_copy(const MatrixView *to, const MatrixView *from);
