// The steps of a product of groups whose sizes are on the GPU.
#pragma once
#include "core/groups.h"
#include "cuda/plan/candidate.h"

// Reserves the groups' starts, and fills them in.
const int64_t *add_starts_step(Plan *plan, const Groups *groups);

// The portable kernel's fastest method for a piece whose factors are plain. False if none fits the GPU.
bool groups_choose_method(Method *method, const Hardware *hardware, const Problem *piece, int axis);

// The most that its sums take, with any method.
int64_t groups_sums_bytes(const Problem *piece, int axis);

// Multiplies the piece into the workspace, unless it has no depth, and gathers the results from there.
void add_group_steps(Plan *plan, const Problem *piece, const Method *method, int axis, const GroupCuts *cuts);
