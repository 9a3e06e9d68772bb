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
  Kind scalars;         // The highest among the scalars that count.
  bool double_scalars;  // Whether float32 would lose one of those.
  bool has_program;
  // Of the program, once it has been traced.
  ElementType value;    // Its last instruction's.
  ElementType integer;  // What NumPy would give that value, if it is an integer that sets the result's type.
  bool has_doubles;
} GivenTypes;

typedef struct {
  ElementType sum;       // As in a Problem.
  ElementType epilogue;  // As in an Epilogue, and what a program receives.
  ElementType floats;    // float32 or float64: the least that a program computes floats in.
  ElementType linear;    // What the result would be with no program, if no type were asked for.
  ElementType result;
} ProductTypes;

// Whether NumPy computes in float64 or complex128 where the type meets float32.
bool type_needs_double(ElementType type);

// A program's value can change the types that it is traced with: choose, trace, and choose again.
ProductTypes types_choose(const GivenTypes *given);

// Whether `out` and `out_dtype` agree, and can take the value.
Status types_check(const GivenTypes *given);
