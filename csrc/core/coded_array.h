// A quantised array as its owner describes it, in TensorViews, and the Coding that it comes to.
#pragma once
#include "core/coding.h"
#include "core/tensor_view.h"

enum { CODED_MOST_AXES = 2 + BATCH_RANK };

typedef struct {
  int format;
  int64_t block[2];
  const TensorView *values, *scales, *zeros, *places;  // The last two may be NULL.
  int rank, axes[CODED_MOST_AXES];                     // The stored axis that each of its own is.
  ElementType type;                                    // That its elements count as.
} CodedArray;

const char *format_name(int format);

// Whether the parts fit each other. The other functions count on it.
Status coded_check(const CodedArray *array);

// The view that stands for it, as a product's factor 0 or 1.
void coded_view(TensorView *view, const CodedArray *array, int factor);

// From where its parts are now.
Coding coding_of(const CodedArray *array);

// Sets the types and shapes of the values and scales that quantising `x` makes.
Status coded_layouts(TensorView *values, TensorView *scales, const CodedArray *array, const TensorView *x);

// The last two axes as matrices, and those before them as a Coding's batch.
MatrixView coded_matrices(const TensorView *view);

// The type that it counts as beside a factor of type `other`.
ElementType coded_type_beside(ElementType other);
