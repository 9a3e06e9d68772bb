// Reads any library's array into an Operand, by the protocol that suits it.
#pragma once
#include "python/operand.h"

// Ends with operand_release, whatever its status.
Status operand_read(Operand *operand, PyObject *object, const char *name);

// The same in full, for an array by itself that must have memory and must not need gradients.
Status operand_read_alone(Operand *operand, PyObject *object, const char *name);
