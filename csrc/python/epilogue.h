// From the `epilogue` argument to a Program, through cgemm._epilogue.tracing.
#pragma once
#include "python/arguments.h"

#include "core/product.h"

// Builds the program for the product's present types and arguments, and tells `given` about it.
Status epilogue_trace(Program *program, GivenTypes *given, const Arguments *arguments,
                      const Product *product);

// Whether the program that was built for one choice of types serves the other.
bool epilogue_traces_alike(const ProductTypes *x, const ProductTypes *y);
