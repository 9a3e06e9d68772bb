// Convert's loops, in the vectors that every processor of the architecture has.
#define TARGET
#define CONVERTERS portable_converters
#include "cpu/convert_loops.h"
