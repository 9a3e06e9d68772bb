// From the `epilogue` argument to a Program, through cgemm._epilogue.tracing.
#pragma once
#include "python/support.h"

#include "core/product.h"

// Builds the program for the product's present types and arguments, and gives the type of its value.
Status epilogue_trace(Program *program, ElementType *value, PyObject *epilogue, const Product *product);
