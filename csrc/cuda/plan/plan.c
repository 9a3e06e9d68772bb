#include "cuda/plan/plan.h"

#include <stdarg.h>
#include <stdio.h>

#include "cuda/plan/cost/costs.h"
#include "cuda/plan/forms.h"

Plan plan_for_weighing(const Hardware *hardware) {
  // Only the alignment of this address is ever used, but a view with no data would count as absent.
  return (Plan){.hardware = hardware, .workspace = (char *)WORKSPACE_ALIGNMENT};
}

Step *plan_add_step(Plan *plan, const char *name, double seconds) {
  plan->seconds += costs.launch_seconds + seconds;
  const int index = plan->step_count++;
  if (!plan->steps) return NULL;
  Step *step = &plan->steps[index];
  step->name = name;
  step->cluster = 1;
  step->starts_late = false;
  step->shared_bytes = 0;
  for (int i = 0; i < MAP_COUNT; i++) step->maps[i].rank = 0;
  step->definitions_length = plan->defines ? 0 : -1;
  step->general = plan->general;
  const int generation = plan->hardware->generation;  // Kernels tell only these three apart.
  step_define(step, "GENERATION", generation >= 90 ? 90 : MINIMUM(generation, 80));
  return step;
}

char *plan_reserve(Plan *plan, int64_t bytes) {
  // Saturates, so that a method that could never be afforded is still weighed without overflow.
  const int64_t most = INT64_MAX / 4, offset = plan->workspace_used;
  plan->workspace_used = MINIMUM(offset + ROUND_UP(MINIMUM(bytes, most), WORKSPACE_ALIGNMENT), most);
  plan->workspace_bytes = MAXIMUM(plan->workspace_bytes, plan->workspace_used);
  return plan->workspace + offset;
}

static int64_t saturating_product(int64_t x, int64_t y) {
  int64_t product = 0;
  return __builtin_mul_overflow(x, y, &product) ? INT64_MAX / 4 : MINIMUM(product, INT64_MAX / 4);
}

MatrixView plan_reserve_matrices(Plan *plan, ElementType type, int64_t rows, int64_t columns,
                                 const Batch *batch, const MatrixView *like) {
  MatrixView view = {.rows = rows, .columns = columns, .column_stride = TYPE_BYTES(type), .type = type};
  // Long rows start on cache lines. Short ones would only gain padding.
  const int64_t row_bytes = saturating_product(columns, view.column_stride);
  view.row_stride = row_bytes > 128 ? ROUND_UP(row_bytes, 128) : ROUND_UP(row_bytes, 16);
  int64_t bytes = saturating_product(rows, view.row_stride);
  for (int axis = 0; axis < BATCH_RANK; axis++) {
    if (batch->sizes[axis] == 1 || (like && like->batch_strides[axis] == 0)) continue;
    view.batch_strides[axis] = bytes;
    bytes = saturating_product(bytes, batch->sizes[axis]);
  }
  view.data = plan_reserve(plan, bytes);
  return view;
}

void step_write(Step *step, const char *format, ...) {
  if (step->definitions_length < 0) return;
  const int room = GPU_DEFINITIONS_BYTES - step->definitions_length;
  va_list arguments;
  va_start(arguments, format);
  const int length = vsnprintf(step->definitions + step->definitions_length, room, format, arguments);
  va_end(arguments);
  assert(length >= 0 && length < room);  // The longest program fits.
  step->definitions_length += length;
}

void step_define(Step *step, const char *name, int value) {
  if (step->definitions_length >= 0)
    step_write(step, value < 0 ? "#define %s (%d)\n" : "#define %s %d\n", name, value);
}

void step_define_form(Step *step, const char *name, const MatrixView *view) {
  step_define(step, name, step->general ? FORM_OF(view->type, view->flags) : view_form(view));
}

void step_include(Step *step, const char *name, const char *header) {
  step_write(step, "#define %s \"%s\"\n", name, header);
}

// With 2^shift the power of two at or above the divisor, x / divisor is x * multiplier >> (63 + shift) for
// every x under 2^63.
Divisor divisor_of(int64_t divisor) {
  const int shift = divisor > 1 ? 64 - __builtin_clzll(divisor - 1) : 0;
  const uint64_t multiplier = (uint64_t)(((unsigned __int128)1 << (63 + shift)) / (uint64_t)divisor) + 1;
  return (Divisor){.divisor = divisor, .multiplier = multiplier, .shift = shift};
}
