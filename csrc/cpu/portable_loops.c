// The elementwise loops, in the vectors that every processor of the architecture has.
#define TARGET
#define TRANSPOSE NULL
#define LOOPS portable_loops
#include "cpu/operation_loops.h"
