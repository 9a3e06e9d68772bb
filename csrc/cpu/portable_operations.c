// The epilogue's loops, in the vectors that every processor of the architecture has.
#define TARGET
#define OPERATIONS portable_operations
#include "cpu/operation_loops.h"
