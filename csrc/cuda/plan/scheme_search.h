// The planner's search within a scheme: the size of its panels, and the methods that it builds on.
#pragma once
#include "cuda/plan/scheme.h"

enum { MOST_PROPOSALS = 3 };

// Methods that are worth weighing, each with another tile. None if the scheme does not suit.
int scheme_propose(Method proposals[MOST_PROPOSALS], const Scheme *scheme, const Hardware *hardware,
                   const Problem *problem, int64_t workspace_limit);
