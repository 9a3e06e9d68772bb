// The type rules: from the types that a caller gave to those of the sum, the epilogue and the result.
#pragma once
#include "core/element_type.h"
#include "core/status.h"

#define TYPE_NONE (-1)

typedef enum { KIND_BOOL, KIND_INTEGER, KIND_FLOAT, KIND_COMPLEX } Kind;
Kind type_kind(ElementType type);

INLINE Kind kind_higher(Kind x, Kind y) {
  if (x > y) return x;
  return y;
}

// TYPE_NONE stands for what was not given.
typedef struct {
  ElementType a, b, c, out, out_dtype;
  Kind scalars;  // The highest among the scalars that count.
  bool has_program;
  ElementType value;  // Of the program's last instruction, once it has been traced.
} GivenTypes;

typedef struct {
  ElementType sum;       // As in a Problem.
  ElementType epilogue;  // As in an Epilogue, and what a program receives.
  ElementType floats;    // float32 or float64: what the real floats of a program are.
  ElementType result;
} ProductTypes;

// A program's value can change the types that it is traced with: choose, trace, and choose again.
ProductTypes types_choose(const GivenTypes *given);

// Whether `out` and `out_dtype` agree, and can take the value.
Status types_check(const GivenTypes *given);
