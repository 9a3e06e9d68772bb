// What an object's class says of it. Python looks at each class once, and raises for those that are refused.
#pragma once
#include "python/operand.h"

Status class_library(Library *library, PyObject *object, const char *name);
