// Holds objects until the GPU, or a library that has borrowed their memory, has finished with it.
#pragma once
#include "python/operand.h"

typedef struct Held Held;

Status keep_alive_start(void);

// Any thread may end the hold, even after Python has ended.
Status keep_alive_begin(Held **held, PyObject *object);
void keep_alive_end(Held *held);

// Follows work that ended in `status`, which comes first. Holds those of the operands that their library
// would reuse at will, on a stream that cannot be made to wait, until the queue has finished with them.
Status hold_operands(Queue *queue, const Operand *operands, int count, Status status);

// Lets go of those whose work is done. So does each new hold, and Python's main thread when it next
// takes its pending calls.
void keep_alive_release(void);
