// What an object's class says of it. Python looks at each class once, and raises for those that are refused.
#pragma once
#include "python/operand.h"

Status class_library(Library *library, PyObject *object, const char *name);

// Sets `*found` if the object is one for cgemm._containers to open, such as a frame or an array in a file, or
// is a list that holds one. Otherwise it is left as it was.
Status class_find_container(bool *found, PyObject *object, const char *name);
