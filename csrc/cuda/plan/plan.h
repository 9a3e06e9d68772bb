// A Plan: a list of kernel launches over one workspace, with an estimate of their time.
//
// Methods only add steps. The same code weighs a method, with nothing recorded, and later makes its
// launches, so an estimate cannot drift from what runs.
#pragma once
#include "core/reduction.h"
#include "cuda/hardware.h"
#include "cuda/plan/options.h"
#include "cuda/plan/tensor_map_shape.h"
#include "kernels/parameters.h"

enum { PLAN_MOST_STEPS = 256, WORKSPACE_ALIGNMENT = 256 };

typedef struct {
  const char *name;  // Of the kernel.
  int64_t blocks;
  int threads, shared_bytes, cluster;
  TensorMapShape maps[MAP_COUNT];  // The executor encodes those that have a rank into HopperParameters.
  ALIGNED(64) char parameters[3328];
  bool general;
  bool starts_late;        // Once the previous kernel has ended.
  int definitions_length;  // Negative when the kernel is known already, and needs no definitions.
  char definitions[GPU_DEFINITIONS_BYTES];
} Step;

#define STEP_PARAMETERS(step, Type)                                        \
  ({                                                                       \
    static_assert(sizeof(Type) <= sizeof((step)->parameters), "they fit"); \
    (Type *)(step)->parameters;                                            \
  })

typedef struct {
  const Hardware *hardware;
  Step *steps;  // NULL while weighing; else with room for as many as weighing counted.
  bool defines;
  bool general;  // Whether it is a stand-in, of kernels that serve every shape and layout.
  bool reduces;  // Whether its multiply does, or stands in for one that does.
  int step_count;
  double seconds;
  char *workspace;
  int64_t workspace_used, workspace_bytes;  // Now, and at most. A method may wind the first back.
  Condition condition;                      // Which new steps take.
  Condition refusal;                        // Under which the last guard's fallback runs.
  const Tally *tally;                       // Of a problem with a reduction, when it is run.
  GroupCuts cuts;                           // Of a problem of groups, once its starts step has been added.
} Plan;

// A plan that records nothing.
Plan plan_for_weighing(const Hardware *hardware);

// Counts a launch whose work takes `seconds`. Returns the step to fill in, or NULL while weighing.
Step *plan_add_step(Plan *plan, const char *name, double seconds);

char *plan_reserve(Plan *plan, int64_t bytes);

// Reserves matrices whose rows suit vectors and TMA. They share the broadcast axes of `like`, if given.
MatrixView plan_reserve_matrices(Plan *plan, ElementType type, int64_t rows, int64_t columns,
                                 const Batch *batch, const MatrixView *like);

void step_define(Step *step, const char *name, int value);
// The form of a view that the kernel could also read through any strides, as a general one does.
void step_define_form(Step *step, const char *name, const MatrixView *view);
void step_include(Step *step, const char *name, const char *header);
void step_write(Step *step, const char *format, ...) __attribute__((format(printf, 2, 3)));

Divisor divisor_of(int64_t divisor);
