// The planner: weighs every method that suits a problem. It is a pure function of the problem and the
// hardware.
#pragma once
#include "core/status.h"
#include "cuda/plan/candidate.h"

// Turns the problem so that the result is row-major, as the kernels prefer. Everything below expects this.
void planner_orient(Problem *problem);

// The fastest candidates within the workspace limit, in order. There is always one.
int planner_candidates(Candidate *candidates, int most, const Hardware *hardware, const Problem *problem,
                       int64_t workspace_limit);

// The fastest candidate, or the one that the options name.
Status planner_choose(Candidate *chosen, const Hardware *hardware, const Problem *problem,
                      const PlanOptions *options);

// Whether a source takes the problem's quantised factors as they are, and `kernel` is NULL or names its tile.
bool planner_reads_codes(const Hardware *hardware, const Problem *problem, const char *kernel);

// The best with the same bits as a candidate whose tile is fitted to its shape, among the few tiles that many
// shapes share. False if there is none, or the tile is not fitted.
bool planner_choose_common(Candidate *common, const Candidate *fitted, const Hardware *hardware,
                           const Problem *problem, int64_t workspace_limit);
