// What a caller's library does for work on a GPU: it lends memory, and its arrays are kept for as long as
// needed.
#pragma once
#include "python/operand.h"

// That of `model`'s library.
Lender lender_of(const Operand *model);

// Follows work that ended in `status`, which comes first. Holds those of the operands that their library
// would reuse at will until the queue has finished with them.
Status hold_operands(Queue *queue, const Operand *operands, int count, Status status);
