// New copies of operands. Ctrl-C stops those that the host waits for.
#pragma once
#include "python/operand.h"

// A compact copy in new memory: NumPy's ON_HOST, and cgemm's own on a GPU. It ends with operand_release.
// It is made on `stream`, or for NULL on the source's.
Status copy_operand(Operand *copy, const Operand *source, int device, ElementType type, CUstream stream);
