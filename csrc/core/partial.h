// A Partial: what a reduction knows of some of a line's elements; and how two merge. Host and GPU.
#pragma once
#include "core/convert.h"
#include "core/single_functions.h"

// How a reducer folds elements. The last three choose among them. Macros, for the kernels' #if.
#define FOLD_SUM 0
#define FOLD_LOGSUMEXP 1
#define FOLD_LARGEST 2   // NaN is the largest value.
#define FOLD_SMALLEST 3  // The same, so it is chosen last.
#define FOLD_MINIMUM 4   // The smallest, but NaN first.
#define FOLD_CHOOSES(fold) ((fold) >= FOLD_LARGEST)

// It has no padding, so that it can be compared as bytes.
typedef struct {
  int fold;
  ElementType type;  // Of its elements, which are the values of the epilogue's instruction `position`.
  int64_t position;
  // Its Partials in a line. A complex sum has two. A choice of k has k, of which the first is the worst.
  int64_t width, offset;
} Reducer;

// All zero stands for no elements.
typedef union ALIGNED(16) {
  uint64_t words[2];  // The first is a sum of integers.
  struct {
    double value, error;
  } sum;
  struct {
    double largest, terms;  // The sum of exp(x - largest).
  } exponentials;
  struct {
    uint64_t rank, priority;  // The higher wins. The second is the index, inverted.
  } choice;
} Partial;

INLINE Partial partial_of_words(uint64_t first, uint64_t second) {
  const Partial partial = {{first, second}};
  return partial;
}

INLINE Partial partial_empty(void) {
  return partial_of_words(0, 0);
}

INLINE Partial partial_of_sum(double sum) {
  return partial_of_words(double_bits(sum), 0);
}

INLINE bool is_finite(double x) {
  return x - x == 0;
}

// One of the terms of a logsumexp.
INLINE Scalar exponential_term(Scalar x, Scalar largest, ElementType type) {
  return type == TYPE_FLOAT32 ? scalar_single(single_exp(x.real32 - largest.real32), 0)
                              : scalar_double(exp(x.real64 - largest.real64), 0);
}

// Where the largest is not finite it is the result, and the terms mean nothing.
INLINE Partial partial_of_exponentials(double largest, double terms) {
  return partial_of_words(double_bits(largest), double_bits(is_finite(largest) ? terms : 1));
}

INLINE Partial partial_of_choice(uint64_t rank, int64_t index) {
  return partial_of_words(rank, ~(uint64_t)index);
}

// A rank orders values as an unsigned integer. Zeros of both signs have the same, and so have all NaNs. Masks
// stand for branches, so that loops vectorise.
INLINE uint32_t single_rank(float x, int fold) {
  const uint32_t bits = float_bits(x + 0.0f), nan = x != x ? ~0u : 0;
  const uint32_t rising = bits ^ ((uint32_t)((int32_t)bits >> 31) | FLOAT_SIGN);
  return fold == FOLD_LARGEST ? rising | nan : fold == FOLD_SMALLEST ? ~(rising | nan) : ~rising | nan;
}

#define WORD_SIGN (1ull << 63)

INLINE uint64_t scalar_rank(Scalar x, ElementType type, int fold) {
  if (type == TYPE_FLOAT32) return single_rank(x.real32, fold);
  const bool is_float = type == TYPE_FLOAT64;
  const uint64_t bits = is_float ? double_bits(x.real64 + 0.0) : (uint64_t)x.integer;
  const uint64_t nan = is_float && x.real64 != x.real64 ? ~0ull : 0;
  const uint64_t flipped = is_float             ? (uint64_t)((int64_t)bits >> 63) | WORD_SIGN
                           : type == TYPE_INT64 ? WORD_SIGN
                                                : 0;
  const uint64_t rising = bits ^ flipped;
  return fold == FOLD_LARGEST ? rising | nan : fold == FOLD_SMALLEST ? ~(rising | nan) : ~rising | nan;
}

INLINE Scalar scalar_of_rank(uint64_t rank, ElementType type, int fold) {
  const uint64_t rising = fold == FOLD_LARGEST ? rank : ~rank;
  const uint64_t sign = type == TYPE_FLOAT32 ? FLOAT_SIGN : TYPE_IS_UNSIGNED(type) ? 0 : WORD_SIGN;
  return scalar_decode(bits_of(TYPE_IS_INTEGER(type) || rising & sign ? rising ^ sign : ~rising, 0), type);
}

// No two elements tie, so a choice does not depend on the order in which they are met.
INLINE bool partial_beats(Partial x, Partial y) {
  return x.choice.rank != y.choice.rank ? x.choice.rank > y.choice.rank
                                        : x.choice.priority > y.choice.priority;
}

INLINE Partial partial_better(Partial x, Partial y) {
  return partial_beats(y, x) ? y : x;
}

// Knuth's two-sum keeps what the addition loses, so a long sum errs no more than its short runs do.
INLINE Partial merge_sums(Partial x, Partial y) {
  const double sum = x.sum.value + y.sum.value, of_y = sum - x.sum.value;
  x.sum.error += y.sum.error + ((x.sum.value - (sum - of_y)) + (y.sum.value - of_y));
  x.sum.value = sum;
  return x;
}

INLINE Partial merge_exponentials(Partial x, Partial y) {
  if (x.exponentials.terms == 0) return y;
  if (y.exponentials.terms == 0) return x;
  const double largest = y.exponentials.largest;
  const bool rises = largest > x.exponentials.largest || largest != largest;
  const Partial high = rises ? y : x, low = rises ? x : y;
  const double scale = exp(low.exponentials.largest - high.exponentials.largest);
  return partial_of_exponentials(high.exponentials.largest,
                                 high.exponentials.terms + low.exponentials.terms * scale);
}

INLINE Partial partial_merge(Partial x, Partial y, int fold, ElementType type) {
  if (FOLD_CHOOSES(fold)) return partial_better(x, y);
  if (fold == FOLD_LOGSUMEXP) return merge_exponentials(x, y);
  return TYPE_IS_INTEGER(type) ? partial_of_words(x.words[0] + y.words[0], 0) : merge_sums(x, y);
}

// Whether it keeps several elements, which merge as sets and not one by one.
INLINE bool reducer_selects(const Reducer *reducer) {
  return FOLD_CHOOSES(reducer->fold) && reducer->width > 1;
}

enum { MOST_REDUCERS = 4, MOST_REDUCED = 2 * MOST_REDUCERS };

// What a result takes from its reducer. A truth is a choice among bools, which needs no element.
enum { GIVES_VALUE, GIVES_INDEX, GIVES_MEAN, GIVES_TRUTH };

// One result, which is compact: the values chosen from a line lie `spacing` elements apart.
typedef struct {
  Reducer reducer;
  int gives;
  ElementType type;
  char *data;
  int64_t spacing, length;  // The second is of a line.
} Reduced;

// Stores the line's Partial number `slot`, once it stands for the whole line. The chosen count from the
// worst.
INLINE void reduced_store(const Reduced *result, int64_t line, int64_t slot, Partial x) {
  const Reducer *reducer = &result->reducer;
  ElementType type = reducer->type, stored = result->type;
  Scalar value = scalar_integer((int64_t)x.words[0]);
  if (result->gives == GIVES_INDEX) {
    value.integer = (int64_t)~x.choice.priority, type = TYPE_INT64;
  } else if (FOLD_CHOOSES(reducer->fold)) {
    value = scalar_of_rank(x.choice.rank, type, reducer->fold);
  } else if (!TYPE_IS_INTEGER(type)) {
    const double real = reducer->fold == FOLD_LOGSUMEXP ? x.exponentials.largest + log(x.exponentials.terms)
                        : is_finite(x.sum.value)        ? x.sum.value + x.sum.error
                                                        : x.sum.value;
    value = scalar_double(result->gives == GIVES_MEAN ? real / (double)result->length : real, 0);
    type = TYPE_FLOAT64;
  }
  int64_t element = line * reducer->width + slot;
  if (TYPE_IS_COMPLEX(reducer->type)) stored = TYPE_REAL_PART(stored);
  if (reducer_selects(reducer)) {
    const int64_t beside = line % result->spacing;
    element = (line - beside) * reducer->width + (reducer->width - 1 - slot) * result->spacing + beside;
  }
  scalar_store(result->data + element * TYPE_BYTES(stored), stored, 0, value, type);
}
