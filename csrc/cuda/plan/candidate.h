// A candidate: one way to compute a problem, as the steps that it adds to a plan.
#pragma once
#include "cuda/plan/multiply.h"

typedef struct Scheme Scheme;

typedef struct {
  Method method;
  Method fallback;       // For what the guard of its source or scheme refuses.
  const Scheme *scheme;  // NULL, or the scheme whose 8-bit products the method makes,
  int64_t panel[AXES];   // in panels of this size.
  bool general;          // Whether it is the stand-in for the candidate that the rest describes.
  // Once it has been weighed:
  double seconds;
  int64_t workspace_bytes;
  int step_count;
} Candidate;

// A scheme puts a wide type on the 8-bit tensor cores: it cuts the operands into planes of bytes, has an
// ordinary method multiply those, and puts the sums together. It works in panels, which bound its workspace.
struct Scheme {
  const char *name;
  int most_panels;     // So that their steps fit a plan.
  int64_t most_depth;  // Of a panel.
  bool guarded;        // Whether it needs a fallback.
  bool (*serves)(const Problem *problem);
  // Reserves what a panel needs, and gives the 8-bit product for which a method is to be chosen.
  Problem (*typical_product)(Plan *plan, const Problem *problem, const Candidate *candidate);
  bool (*add_steps)(Plan *plan, const Problem *problem, const Candidate *candidate);
};

// The method of a stand-in. It keeps what decides the bits: the multiply-add, the source and the cut of the
// depth.
Method method_generalized(const Method *method, const Problem *problem);

// Both give false for what does not suit the problem; the plan is then of no use.
bool method_add_steps(Plan *plan, const Problem *problem, const Method *method, const Method *fallback);
bool candidate_add_steps(Plan *plan, const Problem *problem, const Candidate *candidate);

// Sets its time, workspace and steps. False if it does not suit the problem, or has too many steps.
bool candidate_weigh(Candidate *candidate, const Hardware *hardware, const Problem *problem);

static const double COMPILE_SECONDS = 1;

// The stand-in gives the same bits as `best` with general kernels: operands are packed, one tile adds in the
// same order and leaves its sums in the workspace, and one kernel for all types and layouts runs the
// epilogue. False if it would take more than `limit` bytes, much of the GPU, or longer than compiling does.
bool candidate_stand_in(Candidate *stand_in, const Candidate *best, const Hardware *hardware,
                        const Problem *problem, int64_t limit);

// The steps of a weighed candidate, from malloc, with their kernels' definitions and made-up addresses.
Status candidate_define(Step **steps, const Hardware *hardware, const Problem *problem,
                        const Candidate *candidate);

void candidate_name(char name[GPU_NAME_BYTES], const Problem *problem, const Candidate *candidate);
int64_t candidate_parts_in_name(const char *name);
