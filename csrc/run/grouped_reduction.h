// A reduction of groups whose sizes are on the GPU. A few rows or groups at a time, their sums are stored,
// and then reduced as any finished sums are.
#pragma once
#include "run/job.h"

// `reduce` gets the bands, and may take half of the job's memory.
Status reduce_groups(Job *job, const Problem *problem, ProblemVisitor reduce, void *context);

// The first product of groups.
Status explain_reduced_groups(Explanation *explanation, const Hardware *hardware, const Problem *problem,
                              const PlanOptions *options);
