// Holds objects until the GPU has finished with their memory, for libraries that would otherwise
// reuse it on a stream that cannot be made to wait.
#pragma once
#include "python/operand.h"

// Follows work that ended in `status`, which comes first. Holds those of the operands that their library
// would reuse at will until the queue has finished with them.
Status hold_operands(Queue *queue, const Operand *operands, int count, Status status);

// Lets go of those whose work is done. Python's main thread also does this by itself, soon after.
void keep_alive_release(void);
