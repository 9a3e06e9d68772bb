#include "core/overlap.h"

#include <stdlib.h>

// Both questions are this one: can a sum of steps, each taken from 0 to `most` times, land in an interval?
typedef __int128 Wide;  // Sums of two views' spans pass 63 bits.
typedef struct {
  int64_t step;
  Wide most;
} Term;

typedef struct {
  Term terms[2 * TENSOR_MOST_AXES];  // The longest step first.
  int count;
  int64_t tries_left;
} Search;

static void add_axes(Search *search, const TensorView *view) {
  for (int axis = 0; axis < view->rank; axis++) {
    if (view->sizes[axis] <= 1) continue;
    const Term term = {llabs(view->strides[axis]), view->sizes[axis] - 1};
    int place = search->count++;
    for (; place > 0 && search->terms[place - 1].step < term.step; place--)
      search->terms[place] = search->terms[place - 1];
    search->terms[place] = term;
  }
}

static Wide reach_from(const Search *search, int first) {
  Wide reach = 0;
  for (int i = first; i < search->count; i++) reach += search->terms[i].step * search->terms[i].most;
  return reach;
}

// Whether the terms from `first` on can sum to a value in [low, high].
// NOLINTNEXTLINE(misc-no-recursion): one level for each axis.
static bool lands(Search *search, int first, Wide low, Wide high) {
  if (high < 0 || low > reach_from(search, first)) return false;
  if (low <= 0) return true;
  const int64_t step = search->terms[first].step;
  Wide most = search->terms[first].most;
  for (first++; first < search->count && search->terms[first].step == step; first++)
    most += search->terms[first].most;
  const Wide rest = reach_from(search, first);
  for (Wide times = MINIMUM(most, high / step); times >= 0 && times * step + rest >= low; times--)
    if (search->tries_left-- <= 0 || lands(search, first, low - times * step, high - times * step))
      return true;
  return false;
}

bool tensors_overlap(const TensorView *x, const TensorView *y) {
  if (tensor_is_empty(x) || tensor_is_empty(y)) return false;
  const Span x_span = tensor_span(x), y_span = tensor_span(y);
  if ((uintptr_t)x_span.end <= (uintptr_t)y_span.begin || (uintptr_t)y_span.end <= (uintptr_t)x_span.begin)
    return false;
  // Walk up from x's first byte and down from y's last. Giving up costs only a temporary, so it comes soon.
  Search search = {.tries_left = 1 << 10};
  add_axes(&search, x);
  add_axes(&search, y);
  const Wide distance = y_span.end - 1 - x_span.begin;
  return lands(&search, 0, distance - (TYPE_BYTES(x->type) - 1) - (TYPE_BYTES(y->type) - 1), distance);
}

bool tensor_overlaps_itself(const TensorView *view) {
  if (tensor_is_empty(view)) return false;
  Search search;
  search.count = 0, search.tries_left = 1 << 22;
  add_axes(&search, view);
  // Two coordinates first differ along some axis, by 1 or more, and along later ones by any amount, up or
  // down.
  const int slack = TYPE_BYTES(view->type) - 1;
  Wide later = 0;
  for (int axis = search.count - 1; axis >= 0; axis--) {
    Term *term = &search.terms[axis];
    const Wide most = term->most, target = later - term->step;
    term->most = most - 1;
    if (lands(&search, axis, target - slack, target + slack)) return true;
    term->most = 2 * most;
    later += most * term->step;
  }
  return false;
}
